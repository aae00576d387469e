"""The OpenCL family against NumPy, with the tilings of both CPUs and GPUs on whichever driver is here."""

from functools import cache
from math import prod

import numpy as np
import pytest

from tinysweep.bridge.targets import target_of
from tinysweep.config.devices import DeviceDef
from tinysweep.core.problem import Conv, Matmul, Operand, Step
from tinysweep.core.program import Limits
from tinysweep.devices.launcher import GUARD, Call
from tinysweep.kernels import families
from tinysweep.kernels.family import Declined

[TILED] = families("opencl")
GPU = Limits(language="opencl", units=2, local_threads=256, local_bytes=32 << 10)
CPU = GPU.model_copy(update={"vector_bytes": 32})
# where(acc + bias < 0, 0, acc + bias) * residual
STEPS = [("add", "acc", "e0"), ("less", "t0", 0.0), ("where", "t1", 0.0, "t0"), ("mul", "t2", "e1")]


def matmul(m, n, k, a="pqmk", b="pqkn", batch=(1, 1), half=(), tail=False, offset=0):
    """`a` and `b` give the order of their axes in memory; the others are broadcast. `half` numbers buffers."""
    size = {"p": batch[0], "q": batch[1], "m": m, "n": n, "k": k}

    def operand(buffer, axes, order):
        strides = [prod(size[inner] for inner in order.partition(axis)[2]) * (axis in order) for axis in axes]
        return Operand(buffer=buffer, dtype="float16" if buffer in half else "float32", strides=strides, offset=offset)

    operands = {"out": operand(0, "pqmn", "pqmn"), "a": operand(1, "pqmk", a), "b": operand(2, "pqkn", b)}
    extras = (operand(3, "pqmn", "m"), operand(4, "pqmn", "pqmn"))
    fused = {"extras": extras, "epilogue": [Step(op=op, args=args) for op, *args in STEPS]} if tail else {}
    return Matmul(batch=batch, m=m, n=n, k=k, **operands, **fused)


PROBLEMS = {
    "aligned": matmul(72, 136, 40),
    "ragged and fused": matmul(37, 21, 67, tail=True, offset=1),
    "transposed halves": matmul(20, 36, 28, a="pqkm", b="pqnk", half=(0, 1, 2, 4), tail=True),
    "batched": matmul(5, 3, 2, b="qkn", batch=(2, 3), half=(0, 2)),
    "one row": matmul(1, 70, 300, b="pqnk"),
}


@cache
def launcher():
    return target_of(DeviceDef(target="CL")).launcher()


def check(problem, limits, params):
    """Small integers make every sum exact, and NaN lies around every operand."""
    rng, device, memory, values = np.random.default_rng(0), launcher(), [], []
    shapes = [problem.out_shape, (*problem.batch, problem.m, problem.k), (*problem.batch, problem.k, problem.n)]
    for operand, shape in zip(
        (problem.out, problem.a, problem.b, *problem.extras), shapes + shapes[:1] * 2, strict=False
    ):
        places = operand.offset + np.tensordot(operand.strides, np.indices(shape), 1)
        data = rng.integers(-2, 3, places.max() + 1).astype(operand.dtype)
        memory.append(device.allocate(data.nbytes))
        device.fill(memory[-1].view(-GUARD, data.nbytes + 2 * GUARD), 0xFF)
        if operand.buffer:
            device.write(memory[-1], data.view(np.uint8))
        values.append(data[places].astype(np.float64))
    program = TILED.build(problem, limits, params, len(memory))
    device.dirty()
    device.batch([Call(device.load(program, program.source.encode()), *program.launches, tuple(memory))]).time()
    expected = values[1] @ values[2]
    if problem.epilogue:
        expected = np.maximum(expected + values[3], 0) * values[4]
    found = device.read(memory[0].view(-GUARD, memory[0].size + 2 * GUARD)).view(problem.out.dtype)
    written = ~np.isnan(found)
    assert written.sum() == expected.size
    assert np.array_equal(found[written], expected.ravel())


@pytest.mark.needs("cl")
@pytest.mark.parametrize(
    ("name", "limits"),
    [pytest.param(name, (GPU, CPU)[place % 2], id=name) for place, name in enumerate(PROBLEMS)],
)
def test_the_first_tiling_matches_numpy(name, limits):
    check(PROBLEMS[name], limits, TILED.space(PROBLEMS[name], limits)[0])


@pytest.mark.parametrize("limits", [GPU, CPU, GPU.model_copy(update={"local_threads": 64, "local_bytes": 8192})])
def test_every_tiling_fits_the_device(limits):
    for problem in (*PROBLEMS.values(), matmul(4096, 4096, 4096)):
        tilings = TILED.space(problem, limits)
        assert tilings
        for params in tilings:
            assert prod(TILED.build(problem, limits, params, 5).launches[0].local_size) <= limits.local_threads
            assert 4 * params["BK"] * (params["BM"] + params["BN"]) <= limits.local_bytes


def test_it_declines_convolutions_and_offsets_beyond_32_bits():
    operands = dict.fromkeys(("out", "image", "weight"), Operand(buffer=0, dtype="float32", strides=(0,) * 5))
    conv = Conv(in_channels=1, out_channels=1, in_size=(3, 3), out_size=(1, 1), window=(3, 3), **operands)
    for problem in (conv, matmul(65536, 65536, 4)):
        with pytest.raises(Declined):
            TILED.space(problem, GPU)
