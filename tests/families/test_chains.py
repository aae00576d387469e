"""The fused families, matched from real schedules and held against the kernels' composed references."""

from functools import cache

import numpy as np
import pytest
from tinygrad import Tensor

from harness import CPU, CUDA, use_tinygrad_here
from tinysweep.bridge.targets import target_of
from tinysweep.bridge.tracing import schedule
from tinysweep.config.devices import DeviceDef
from tinysweep.devices.cuda.compiler import find_nvrtc
from tinysweep.graph.match import match
from tinysweep.graph.match.chain import match_chain
from tinysweep.graph.regions import Scheduled, find_regions
from tinysweep.kernels import offers
from tinysweep.measure.verify.buffers import NAN_BYTES, KernelBuffers, load
from tinysweep.measure.verify.cases import REAL, save_case

rng = np.random.default_rng(0)


def normal(*shape, like=None, dtype="float32"):
    return Tensor(rng.standard_normal(shape, np.float32)).cast(like.dtype if like is not None else dtype).realize()


def depthwise(x, down, along=None):
    along, channels = along or down, x.shape[1]
    padding = ((along - 1) // 2, along // 2, (down - 1) // 2, down // 2)
    return x.conv2d(normal(channels, 1, down, along, like=x), normal(channels, like=x), channels, padding=padding)


def pointwise(x, channels):
    return x.conv2d(normal(channels, x.shape[1], 1, 1, like=x), normal(channels, like=x))


def linear(x, channels, stored="by rows"):
    weight = normal(channels, x.shape[-1], like=x).T if stored == "by rows" else normal(x.shape[-1], channels, like=x)
    return x @ weight


def block(x):
    mixed = depthwise(x, 3)
    return [mixed + pointwise(pointwise(depthwise(mixed, 7), 24).gelu(), x.shape[1])]


def held_between(x):
    first = depthwise(x, 3).contiguous()
    return [first, depthwise(first, 7).relu()]


# Each has its input's shape and dtype, and gives outputs whose kernels are one chain.
MODELS = {
    "two depthwise": ((1, 5, 12, 16), "float32", held_between),
    "two odd depthwise": ((2, 3, 9, 13), "float32", lambda x: [depthwise(depthwise(x, 5, 2) + x, 4, 3)]),
    "two half depthwise": ((1, 4, 10, 12), "float16", lambda x: [depthwise(depthwise(x, 3), 3)]),
    "depthwise, pointwise": ((2, 7, 5, 12), "float32", lambda x: [pointwise(depthwise(x, 3).relu(), 10)]),
    "depthwise, two pointwise": ((1, 8, 6, 8), "float32", lambda x: [x + pointwise(pointwise(depthwise(x, 7), 16), 8)]),
    "two pointwise": ((1, 12, 8, 8), "float32", lambda x: [x + pointwise(pointwise(x, 48).gelu(), 12)]),
    "two odd pointwise": ((3, 5, 3, 7), "float32", lambda x: [pointwise(pointwise(x, 18).relu(), 6)]),
    "rows": ((19, 20), "float32", lambda x: [linear(linear(x, 36, "by columns").relu(), 12) * 2]),
    "bfloat rows": ((16, 16), "bfloat16", lambda x: [linear(linear(x, 32).relu(), 8)]),
    "one input": ((2, 12, 16), "float32", lambda x: [linear(x, 24), linear(x, 8), linear(x, 16).relu()]),
    "gate and up": ((12, 16), "float32", lambda x: [linear(linear(x, 32).silu().contiguous() * linear(x, 32), 16)]),
    "block": ((1, 6, 10, 9), "float32", block),
}
ON_CUDA = [name for name in MODELS if name != "block"]


@cache
def region(name):
    """Its chain, its wiring and its real buffers."""
    use_tinygrad_here()
    shape, dtype, forward = MODELS[name]
    trace, outputs = schedule(forward(x := normal(*shape, dtype=dtype)))
    model, start = trace.model(list(outputs.values()), {"x": x}), dict(trace.arrays())
    problems = [match(model.asts[call.ast], model.constant_slots([call.views])) for call in model.calls]
    calls = [Scheduled(model.asts[call.ast], call.views) for call in model.calls]
    held = set(range(len(model.storages))) - model.temporaries
    [whole] = (found for found in find_regions(calls, held, lambda _: True) if len(found.places) == len(calls))
    blank = {f"storage/{number}": np.zeros(size, np.uint8) for number, size in enumerate(model.storages)}
    real = [view.of((blank | start)[f"storage/{view.storage}"]) for view in whole.views]
    return match_chain(problems, whole.wiring.slots), whole.wiring, real


@cache
def target(device, compile_only=False):
    found = target_of(DeviceDef(target=device.upper(), compile_only=compile_only))
    return found, None if compile_only else found.launcher()


def varied(offered):
    """The first, and the first of each kind that takes another path through the source."""
    kinds = {}
    for family, params in offered:
        kind = params.get("PACK"), params.get("SPLIT", 1) > 1, params.get("BAND", 99) < 9, params.get("PLANES", 1) > 1
        kinds.setdefault(kind, (family, params))
    return list(kinds.values())


def check(name, device, folder, **limits):
    (chain, wiring, real), (builder, launcher) = region(name), target(device)
    save_case(folder, wiring.outline, wiring, real, wiring.evaluate(real))
    held, limits = KernelBuffers(launcher, folder), launcher.limits.model_copy(update=limits)
    offered = varied(offers(chain, limits)[0])
    assert offered
    for family, params in offered:
        program = family.build(chain, limits, params, len(wiring.buffers))
        loaded = load(launcher, program, builder.compile(program, limits))
        for data in held.case.data_sets:
            accuracy = held.run(loaded, launcher.batch(loaded.calls(held.buffers)), data, NAN_BYTES, f" {params}")[1]
            assert data != REAL or accuracy.bound < (1e-3 if MODELS[name][1] == "float32" else 0.2)
    return offered


@pytest.mark.parametrize("name", MODELS)
def test_a_chain_is_right_on_the_cpu(name, tmp_path):
    """Any width compiles on any host, and any number of calls runs on its threads."""
    vector_bytes, units = [(32, 2), (64, 3), (16, 1)][list(MODELS).index(name) % 3]
    check(
        name, CPU, tmp_path, vector_bytes=vector_bytes, vector_registers=16 if vector_bytes == 32 else 32, units=units
    )


@pytest.mark.parametrize("device", [CUDA])
@pytest.mark.parametrize("name", ON_CUDA)
def test_a_chain_is_right_on_a_gpu(name, device, tmp_path):
    check(name, device, tmp_path)


@pytest.mark.skipif(find_nvrtc() is None, reason="needs NVRTC")
@pytest.mark.parametrize("name", ["two odd depthwise", "depthwise, two pointwise"])
@pytest.mark.parametrize("arch", ["sm_75", "sm_90"])
def test_a_chain_compiles_for_cuda(name, arch):
    (chain, wiring, _), builder = region(name), target_of(DeviceDef(target="CUDA", compile_only=True, arch=arch))
    family, params = offers(chain, limits := builder.identify().limits)[0][0]
    assert builder.compile(family.build(chain, limits, params, len(wiring.buffers)), limits).startswith(b"\x7fELF")


def test_constant_weights_are_packed_once_and_other_weights_in_every_run():
    (chain, wiring, _), limits = region("rows"), target(CPU)[1].limits
    programs = [family.build(chain, limits, params, len(wiring.buffers)) for family, params in offers(chain, limits)[0]]
    assert {(len(program.setup), len(program.launches)) for program in programs} == {(1, 1), (0, 2)}
    links = [
        link.model_copy(update={"weight": link.weight.model_copy(update={"constant": False})}) for link in chain.links
    ]
    changing = chain.model_copy(update={"links": tuple(links)})
    assert {params["PACK"] for _, params in offers(changing, limits)[0]} == {1}
