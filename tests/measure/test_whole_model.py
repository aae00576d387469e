"""Faults that are planted in a whole model, whose kernels are each right, must fail its check."""

from dataclasses import replace

import numpy as np
import pytest

from tinysweep.bridge.targets import target_of
from tinysweep.config.devices import DeviceDef
from tinysweep.devices.cpu.launcher import CpuLauncher
from tinysweep.graph.ast import is_float, numpy_dtype
from tinysweep.graph.model import ModelFile
from tinysweep.measure.timing import whole
from tinysweep.measure.verify.buffers import load
from tinysweep.measure.verify.comparison import Wrong
from tinysweep.measure.verify.outputs import ModelOutputs
from tinysweep.measure.workers.process import Worker
from tinysweep.measure.workers.runner import Runner

LAYERS = 8
FLOATS = """
def tensor(*shape, scale=1): return (normal(*shape) * scale).cast(dtypes.{dtype}).contiguous().realize()
def build():
    x = tensor(24, 64)
    for _ in range({layers}):
        x = (x + (x @ tensor(64, 64, scale=1 / 8)).gelu()).contiguous().layernorm().contiguous()
    return {result}
"""
BYTES = """
def build():
    x = given(rng.integers(-128, 128, (24, 64)), "int8")
    for _ in range({layers}):
        sums = x.int() @ given(rng.integers(-128, 128, (64, 64)), "int8").int()
        x = (sums.float() * 0.00171).round().clip(-128, 127).cast(dtypes.int8).contiguous()
    return x
"""
MODELS = {
    **{
        dtype: FLOATS.format(dtype=dtype, layers=LAYERS, result="x")
        for dtype in ("float64", "float32", "float16", "bfloat16")
    },
    "int8": BYTES.format(layers=LAYERS),
    "argmax": FLOATS.format(dtype="float16", layers=LAYERS, result="x.argmax(1)"),
    "bool": FLOATS.format(dtype="float32", layers=LAYERS, result="x > 1"),
}
TWO_PRODUCTS = """
inputs = dict(x=normal(8, 8))
def build(): return (inputs["x"] @ normal(8, 8)).contiguous() @ normal(8, 8)
"""
LOOSEST = {"float64": 1e-12, "float32": 2e-4, "float16": 0.05, "bfloat16": 0.3, "int8": 0.3}


class Model:
    """The default kernels, on the real launcher."""

    def __init__(self, lab):
        programs = {entry.measurement.kernel: entry.program for entry in lab.sweep()["default"].finalists}
        self.file, self.launcher = ModelFile(lab.paths.model("cpu", "w")), CpuLauncher(1)
        self.outputs, self.calls = ModelOutputs.load(lab.paths.cases("cpu", "w")), list(self.file.model.calls)
        target = target_of(lab.plan().settings.device_defs["cpu"])
        built = {k: load(self.launcher, p, target.compile(p, self.launcher.limits)) for k, p in programs.items()}
        self.loaded = {self.calls[kernel].ast: each for kernel, each in built.items()}
        self.products = [kernel.index for kernel in lab.scheduled.kernels if kernel.flops >= 2 * 24 * 64 * 64]

    def run(self, calls):
        storages = [self.launcher.allocate(size) for size in self.file.model.storages]
        for number, memory in enumerate(storages):
            self.launcher.write(memory, self.file.storage(number))

        def memory(view):
            return storages[view.storage].view(view.offset, view.buffer.bytes)

        launches = [each for call in calls for each in self.loaded[call.ast].calls(list(map(memory, call.views)))]
        self.launcher.batch(launches).time()
        [view] = self.file.model.outputs
        return self.launcher.read(memory(view)).view(numpy_dtype(view.buffer.dtype)).copy()

    def rewired(self, changes):
        """The calls, reading other buffers."""
        asts = self.file.model.asts
        return [
            call.model_copy(
                update={
                    "views": tuple(
                        changes.get(view, view) if slot in asts[call.ast].inputs else view
                        for slot, view in enumerate(call.views)
                    )
                }
            )
            for call in self.calls
        ]

    def operand(self, layer, size):
        call = self.calls[self.products[layer]]
        return next(view for view in call.views[1:] if view.buffer.size == size)


@pytest.mark.parametrize("name", MODELS)
def test_an_honest_run_passes_and_each_planted_fault_fails(lab, name):
    model = Model(lab.workload(MODELS[name]))
    assert len(model.products) == LAYERS
    honest = model.run(model.calls)
    accuracy = model.outputs.check([honest])
    assert accuracy.bound < LOOSEST.get(name, 1e-9)
    first, second = (model.operand(layer, 64 * 64) for layer in (3, 4))
    faults = {
        "zeros": np.zeros_like(honest),
        "a layer skipped": model.run(model.rewired({model.operand(4, 24 * 64): model.operand(3, 24 * 64)})),
        "two buffers swapped": model.run(model.rewired({first: second, second: first})),
    }
    if is_float(name):
        faults["one NaN"] = np.where(np.arange(len(honest)) == 7, np.nan, honest).astype(honest.dtype)
    passed = []
    for fault, output in faults.items():
        try:
            model.outputs.check([output])
            passed.append(fault)
        except Wrong:
            pass
    assert passed == []


def test_where_a_loaded_plan_would_slow_the_peers_it_is_loaded_after_their_rounds(lab, monkeypatch):
    lab.workload(TWO_PRODUCTS).sweep()
    events, call, interleave = [], Worker.call, whole.interleave

    def here(worker, method, *arguments):
        if method != "whole":
            return call(worker, method, *arguments)
        orders, *rest = arguments
        noted = replace(orders, calls=lambda binaries: events.append("loaded") or orders.calls(binaries))
        return Runner(DeviceDef(target="CPU", threads=1)).whole(noted, *rest)

    monkeypatch.setattr(Worker, "call", here)
    monkeypatch.setattr(whole, "interleave", lambda *given: events.append(set(given[1])) or interleave(*given))
    monkeypatch.setattr(CpuLauncher, "times_calls_last", True)
    timing = lab.time()
    rounds, loading, calls = events
    assert (timing.peer.config in rounds, loading, calls) == (True, "loaded", {whole.CALL})
    assert timing.call.time_us > 0
