"""A tuned ONNX model on the CPU: its start and memory beside ONNX Runtime's, and its exports' speed beside `load`'s.

.venv/bin/python scripts/benchmarks/shipped.py RESULTS WORKLOAD MODEL.onnx gcc clang
"""

import ctypes
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
from in_turn import medians_us

import tinysweep
from tinysweep.deploy.export import export
from tinysweep.deploy.plans import chosen, find_plan

START = """
import sys, time
start = time.perf_counter()
{}
print(time.perf_counter() - start, open("/proc/self/status").read().partition("VmHWM:")[2].split()[0])
"""
STARTS = {
    "load": "import tinysweep, numpy; tinysweep.load(*sys.argv[1:3])(**numpy.load(sys.argv[4]))",
    "ONNX Runtime": "import onnxruntime, numpy; "
    "onnxruntime.InferenceSession(sys.argv[3]).run(None, {**numpy.load(sys.argv[4])})",
}


def built(folder: Path, compiler: str, arrays: list[np.ndarray], inputs: int) -> Callable[[], object]:
    subprocess.run(["make", "-s", "-j2", f"CC={compiler}", "all", "check"], cwd=folder, check=True)
    library, model = ctypes.CDLL(str(folder / "libmodel.so")), ctypes.c_void_p()
    assert library.m_create(ctypes.byref(model), bytes(folder / "weights.bin"), 0) == 0
    parts = arrays[:inputs], arrays[inputs:]
    return partial(library.m_run, model, *((ctypes.c_void_p * len(p))(*(a.ctypes.data for a in p)) for p in parts))


def main(results: str, workload: str, onnx: str, *compilers: str) -> None:
    (plan, weights), model = find_plan(results, workload, None), tinysweep.load(results, workload)
    inputs = {
        port.name: np.fromfile(weights, "u1", port.span.size, offset=plan.weights.offsets[port.span.storage])
        .view(port.dtype)
        .reshape(port.shape or ())
        for port in plan.inputs
    }
    calls: dict[str, Callable[[], object]] = {"load": lambda: model(**inputs)}
    with tempfile.TemporaryDirectory() as scratch:
        np.savez(given := f"{scratch}/inputs.npz", allow_pickle=False, **inputs)
        for name, code in STARTS.items():
            command = [sys.executable, "-c", START.format(code), results, workload, onnx, given]
            seconds, kilobytes = zip(
                *(map(float, subprocess.check_output(command).split()) for _ in range(5)), strict=True
            )
            print(f"{name}: first result after {statistics.median(seconds):.2f} s, in {max(kilobytes) / 1e3:.0f} MB")
        outputs = {compiler: [slot.new()[0] for slot in model.outputs.values()] for compiler in compilers}
        for number, compiler in enumerate(compilers):
            export(chosen(plan, relaxed=False), weights, folder := Path(scratch, str(number)), prefix="m")
            calls[compiler] = built(folder, compiler, [*inputs.values(), *outputs[compiler]], len(inputs))
        times, own = medians_us(calls), model(**inputs).values()
    print(f"load: {times['load']:.0f} µs")
    for compiler, arrays in outputs.items():
        gap = max(np.abs(a.astype(float) - b).max() for a, b in zip(arrays, own, strict=True))
        print(f"{compiler}: {times[compiler] / times['load']:.3f} of load's time, and off its outputs by {gap:.2g}")


if __name__ == "__main__":
    main(*sys.argv[1:])
