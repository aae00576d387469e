"""Schedules a few Tensor operations as one region, and holds the library's programs for it against its reference."""

from functools import cache

import numpy as np
from tinygrad import Tensor

from harness import use_tinygrad_here
from tinysweep.bridge.lowering import maths_of
from tinysweep.bridge.targets import target_of
from tinysweep.bridge.tracing import schedule
from tinysweep.config.devices import DeviceDef
from tinysweep.graph.match.fused import match_fused, match_rows
from tinysweep.graph.match.kernel import match_kernel
from tinysweep.graph.regions import Found, Scheduled, Wiring, find_regions
from tinysweep.kernels import offers
from tinysweep.measure.verify.buffers import NAN_BYTES, KernelBuffers, load
from tinysweep.measure.verify.cases import REAL, save_case

CPUS = [
    {"vector_bytes": 32, "vector_registers": 16, "units": 2},
    {"vector_bytes": 64, "vector_registers": 32, "units": 3},
    {"vector_bytes": 16, "vector_registers": 32, "units": 1},
]
rng = np.random.default_rng(0)


def given(values, dtype=None):
    tensor = Tensor(np.asarray(values))
    return (tensor.cast(dtype) if dtype else tensor).realize()


def normal(*shape, dtype="float32"):
    return given(rng.standard_normal(shape, np.float32), dtype)


@cache
def region(build):
    """The problem of all the kernels that `build` schedules, their wiring and their real buffers."""
    use_tinygrad_here()
    results = build()
    trace, outputs = schedule(results if isinstance(results, list) else [results])
    model, start = trace.model(list(outputs.values()), {}), dict(trace.arrays())
    calls = [Scheduled(maths_of(model.asts[call.ast]), call.views) for call in model.calls]

    def matched(found):
        asts = found.wiring.asts
        return match_fused(asts, [match_kernel(ast).problem for ast in asts], found.wiring.slots)

    if len(calls) == 1:
        whole = Found((0,), Wiring.of(calls[0].ast), calls[0].views)
        problem = match_rows(whole.wiring.asts, whole.wiring.slots)
    else:
        held = set(range(len(model.storages))) - model.temporaries
        every = find_regions(calls, held, lambda found: matched(found).may_grow)
        whole = next((found for found in every if len(found.places) == len(calls)), None)
        if whole is None:
            return None, None, None
        problem = matched(whole).problem
    blank = {f"storage/{number}": np.zeros(size, np.uint8) for number, size in enumerate(model.storages)}
    return problem, whole.wiring, [view.of((blank | start)[f"storage/{view.storage}"]) for view in whole.views]


@cache
def target(device):
    found = target_of(DeviceDef(target=device.upper()))
    return found, found.launcher()


def check(build, device, folder, kind, changes=(), bound=0.2, **limits):
    """The first candidate of each `kind`, and the very first with each of `changes`."""
    (problem, wiring, real), (builder, launcher) = region(build), target(device)
    save_case(folder, wiring.outline, wiring, real, wiring.evaluate(real))
    held, limits = KernelBuffers(launcher, folder), launcher.limits.model_copy(update=limits)
    offered, reasons = offers(problem, limits)
    assert offered, reasons
    chosen = list({kind(params): (family, params) for family, params in reversed(offered)}.values())
    for family, params in chosen + [(offered[0][0], {**offered[0][1], **change}) for change in changes]:
        program = family.build(problem, limits, params, len(wiring.buffers))
        loaded = load(launcher, program, builder.compile(program, limits))
        for data in held.case.data_sets:
            accuracy = held.run(loaded, launcher.batch(loaded.calls(held.buffers)), data, NAN_BYTES, f" {params}")[1]
            assert data != REAL or accuracy.bound < bound


def compiled(problem, buffers, arch):
    """The first candidate of each CUDA family."""
    builder = target_of(DeviceDef(target="CUDA", compile_only=True, arch=arch))
    firsts = dict(reversed(offers(problem, limits := builder.identify().limits)[0]))
    return [builder.compile(f.build(problem, limits, p, buffers), limits) for f, p in firsts.items()]


def compiled_for(build, arch):
    problem, wiring, _ = region(build)
    return compiled(problem, len(wiring.buffers), arch)
