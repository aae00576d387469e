"""Schedules Tensors, and holds the library's programs for each kernel against that kernel's reference."""

from functools import cache
from typing import NamedTuple

import numpy as np

from harness import use_tinygrad_here
from tinysweep.bridge.lowering import maths_of
from tinysweep.bridge.targets import target_of
from tinysweep.bridge.tracing import schedule
from tinysweep.config.devices import DeviceDef
from tinysweep.graph.match.kernel import match_kernel
from tinysweep.graph.regions import Wiring
from tinysweep.kernels import offers
from tinysweep.measure.verify.buffers import NAN_BYTES, KernelBuffers, load
from tinysweep.measure.verify.cases import save_case


class MatchedKernel(NamedTuple):
    problem: object
    unmatched: str
    wiring: Wiring
    real: list
    outputs: dict


@cache
def kernels_of(build):
    """`build` gives the outputs, and the inputs by name. Each kernel gets what those before it computed."""
    use_tinygrad_here()
    results, inputs = build()
    trace, outputs = schedule(results)
    model, start = trace.model(list(outputs.values()), inputs), dict(trace.arrays())
    storages = [start.get(f"storage/{n}", np.zeros(size, np.uint8)).copy() for n, size in enumerate(model.storages)]
    found = []
    for call in model.calls:
        wiring, views = (
            Wiring.of(maths_of(model.asts[call.ast])),
            [v.of(storages[v.storage]) for v in call.views],
        )
        problem, fused, unmatched = match_kernel(wiring.outline, model.constant_slots([call.views]))
        real = [view.copy() for view in views]
        found.append(MatchedKernel(problem or fused, unmatched, wiring, real, wiring.evaluate(real)))
        for slot, output in found[-1].outputs.items():
            views[slot][:] = output.expected
    return found


@cache
def machine(device):
    found = target_of(DeviceDef(target=device.upper(), simulate=device == "dsp"))
    return found, found.launcher()


def programs(kernel, limits, count=2, changes=()):
    """The first few candidates, and the very first with each of `changes`."""
    offered, reasons = offers(kernel.problem, limits)
    assert offered, reasons
    chosen = [*offered[:count], *((offered[0][0], {**offered[0][1], **change}) for change in changes)]
    return [family.build(kernel.problem, limits, params, len(kernel.real)) for family, params in chosen]


def check(kernel, folder, device="cpu", count=2, changes=(), prefix="", **limits):
    """On every data set, whose names it gives."""
    builder, launcher = machine(device)
    save_case(folder, kernel.wiring.outline, kernel.wiring, kernel.real, kernel.outputs)
    held, limits = KernelBuffers(launcher, folder), launcher.limits.model_copy(update=limits)
    for program in programs(kernel, limits, count, changes):
        program = program.model_copy(update={"source": prefix + program.source})
        loaded = load(launcher, program, builder.compile(program, limits))
        for data in held.case.data_sets:
            held.run(loaded, launcher.batch(loaded.calls(held.buffers)), data, NAN_BYTES)
    return held.case.data_sets
