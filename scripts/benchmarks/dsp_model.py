"""Tunes an ONNX model on the DSP simulator, and then holds each winner's output against the CPU's, byte for byte.

python scripts/benchmarks/dsp_model.py mobilenetv2-7-quantized.onnx
"""

import argparse
import json
import subprocess
import sys
from functools import cache
from pathlib import Path

import numpy as np

from tinysweep.bridge.lowering import Lowerer
from tinysweep.bridge.targets import target_of
from tinysweep.config.devices import DeviceDef
from tinysweep.core.candidate import Tiling
from tinysweep.core.paths import Paths
from tinysweep.core.program import Program
from tinysweep.core.records import Schedule, Timing
from tinysweep.devices.launcher import Bytes
from tinysweep.graph.model import ModelFile
from tinysweep.measure.verify.buffers import Loaded, load

DEVICE, WORKLOAD = "dsp_sim", "model"


class Machine:
    def __init__(self, device: DeviceDef) -> None:
        self.target = target_of(device)
        self.launcher = self.target.launcher()
        self._loaded = cache(self._load)

    def _load(self, program: Program) -> Loaded:
        return load(self.launcher, program, self.target.compile(program, self.launcher.limits))

    def run(self, program: Program, start: list[Bytes]) -> list[Bytes]:
        """Every buffer, after the set-up and one run."""
        buffers = [self.launcher.allocate(len(data)) for data in start]
        for memory, data in zip(buffers, start, strict=True):
            self.launcher.write(memory, data)
        loaded = self._loaded(program)
        self.launcher.batch([*loaded.setup_calls(buffers), *loaded.calls(buffers)]).time()
        return [self.launcher.read(memory).copy() for memory in buffers]


def tune(model: Path, seconds: float, out: Path) -> None:
    config = {
        "out": str(out.absolute()),
        "devices": [DEVICE],
        "workloads": [WORKLOAD],
        "strategies": ["library", "search"] if seconds else ["library"],
        "workload_defs": {WORKLOAD: {"kind": "onnx", "path": str(model.absolute())}},
        "strategy_defs": {
            "search": {"total_seconds": seconds or None},
        },
    }
    out.mkdir(parents=True, exist_ok=True)
    (file := out / "benchmark.json").write_text(json.dumps(config))
    subprocess.run([sys.executable, "-m", "tinysweep", "run", "--configfile", str(file)], check=True)


def differing_kernels(paths: Paths, timing: Timing) -> int:
    """The CPU runs the model with tinygrad's default kernels, and the DSP's winners get the same inputs."""
    file, schedule = ModelFile(paths.model(DEVICE, WORKLOAD)), Schedule.load(paths.schedule(DEVICE, WORKLOAD))
    winners = {each.kernel: each.entries[each.winner].program for each in timing.kernels if each.winner is not None}
    cpu, dsp = Machine(DeviceDef(target="CPU", threads=1)), Machine(DeviceDef(target="DSP", simulate=True))
    lowerer = Lowerer(cpu.target.device, cpu.launcher.limits)
    storages = [file.storage(number).copy() for number in range(len(file.model.storages))]
    differing = compared = 0
    for kernel, call in zip(schedule.kernels, file.model.calls, strict=True):
        ast, start = file.model.asts[call.ast], [view.of(storages[view.storage]).view(np.uint8) for view in call.views]
        expected = cpu.run(lowerer.lower(ast, Tiling(None)).program, start)
        got = dsp.run(winners[kernel.same_as], start)
        if wrong := sum(int((got[slot] != expected[slot]).sum()) for slot in ast.outputs):
            print(f"kernel {kernel.index}, {kernel.name}: {wrong} bytes differ")
            differing += 1
        for slot in ast.outputs:
            start[slot][:] = expected[slot]
            compared += len(expected[slot])
    print(
        f"{len(schedule.kernels) - differing} of {len(schedule.kernels)} kernels equal the CPU's ({compared:,} bytes)"
    )
    return differing


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("--seconds", type=float, default=0, help="also search, with this total_seconds")
    parser.add_argument("--out", type=Path, default=Path("results/dsp_model"))
    arguments = parser.parse_args()
    tune(arguments.model, arguments.seconds, arguments.out)
    paths = Paths(arguments.out)
    timing = Timing.load(paths.timing(DEVICE, WORKLOAD))
    for name, row in {"default": timing.default, **timing.by_strategy, "tuned": timing.tuned}.items():
        print(f"{name}: {row.instructions:,} instructions" if row and row.instructions else f"{name}: failed")
    sys.exit(1 if timing.tuned is None or differing_kernels(paths, timing) else 0)


if __name__ == "__main__":
    main()
