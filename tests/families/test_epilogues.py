"""From tinygrad's AST, through schedule.json, to each language's kernels: an epilogue computes what the AST says."""

from functools import cache

import numpy as np
import pytest
from tinygrad import Tensor

from harness import CL, CPU, CUDA, use_tinygrad_here
from tinysweep.bridge.targets import target_of
from tinysweep.bridge.tracing import schedule
from tinysweep.config.devices import DeviceDef
from tinysweep.core.problem import Matmul
from tinysweep.core.program import Limits
from tinysweep.devices.cuda.compiler import compile_cuda, find_nvrtc
from tinysweep.devices.launcher import Call
from tinysweep.graph.match import match
from tinysweep.kernels import families
from tinysweep.peers.tail import read_tail

# Every product of these is exact in float16, and every sum in float32. The sums run from -262,144 to 262,144.
LEFT = np.array([[-64] * 8, [64] * 8, [1] * 8, [1, 2**-11] + [0] * 6])
RIGHT = np.array([[512, 1, 0.125, 0]] * 8)
# The dtype, the epilogue, and NumPy's spelling where that differs.
TAILS = {
    "masked": ("float32", lambda y: (y > 0).where(y, -np.inf), lambda y: np.where(y > 0, y, -np.inf)),
    "isinf": ("float32", lambda y: (y * 1e35).isinf().float(), lambda y: np.isinf(y * 1e35)),
    "constant past float32": ("float32", lambda y: y + 1e40),
    "sum past float16": ("float16", lambda y: y * 0.125),
    "step past float16": ("float16", lambda y: y * 128 - 60000),
    "constant past float16": ("float16", lambda y: y * 1e5),
    "rounded sum": ("float16", lambda y: y - 1),
    "rounded constant": ("float16", lambda y: (y < 1.0001).where(y, 0), lambda y: np.where(y < 1.0001, y, 0)),
    "cast and back": ("float32", lambda y: y.half().float(), lambda y: y.astype("float16")),
}


def stored_problem(dtype, tail):
    use_tinygrad_here()
    left, right = (Tensor(values.astype(dtype)).realize() for values in (LEFT, RIGHT))
    trace, outputs = schedule([tail(left @ right)])
    [ast] = trace.model(list(outputs.values()), {}).asts
    return Matmul.model_validate_json(match(ast).model_dump_json())


def first_program(problem, limits):
    [family] = [each for each in families(limits.language) if each.name in ("matmul", "tiled")]
    return family.build(problem, limits, next(iter(family.space(problem, limits))), 3)


@cache
def opened(device):
    target = target_of(DeviceDef(target=device.upper(), threads=1 if device == "cpu" else None))
    return target, target.launcher()


@pytest.mark.parametrize("name", TAILS)
@pytest.mark.parametrize("device", [CPU, CL, CUDA])
def test_an_epilogue_gives_numpys_very_values(device, name):
    dtype, tail, *other = TAILS[name]
    problem, (target, launcher) = stored_problem(dtype, tail), opened(device)
    program = first_program(problem, launcher.limits)
    with np.errstate(all="ignore"):
        expected = (other or [tail])[0]((LEFT @ RIGHT).astype(dtype)).astype(problem.out.dtype)
    arrays = [np.full_like(expected, 7), LEFT.astype(dtype), RIGHT.astype(dtype)]
    memory = tuple(launcher.allocate(size) for size in (*(array.nbytes for array in arrays), *program.scratch))
    for place, array in zip(memory, arrays, strict=False):
        launcher.write(place, array.ravel().view(np.uint8))
    module = launcher.load(program, target.compile(program, launcher.limits))
    launcher.batch([Call(module, launch, memory) for launch in program.launches]).time()
    np.testing.assert_array_equal(launcher.read(memory[0]).view(expected.dtype), expected.ravel())


@pytest.mark.skipif(find_nvrtc() is None, reason="needs NVRTC")
@pytest.mark.parametrize("name", TAILS)
def test_an_epilogue_compiles_for_cuda(name):
    limits = Limits(language="cuda", arch="sm_90", units=132, local_threads=1024, local_bytes=227 << 10)
    program = first_program(stored_problem(*TAILS[name][:2]), limits)
    assert program.launches[0].entry.encode() in compile_cuda(program.source, limits.arch)


def test_a_rounding_that_changes_nothing_is_no_step():
    assert stored_problem("float16", lambda y: y).epilogue == ()
    assert [step.op for step in stored_problem("float16", lambda y: y + 2).epilogue] == ["half", "add"]
    assert [step.op for step in stored_problem("float16", lambda y: y.minimum(6)).epilogue].count("half") == 1


@pytest.mark.parametrize(("method", "name"), [("relu", "relu"), ("silu", "silu"), ("gelu", "gelu_tanh")])
def test_peers_see_through_the_roundings(method, name):
    steps = stored_problem("float16", lambda y: getattr(y, method)() + 0.1).epilogue
    assert read_tail(steps) == [(name, None), ("add", pytest.approx(0.1))]


def test_a_problem_that_was_stored_before_computed_factors_is_plain():
    operand = {"buffer": 0, "dtype": "float16", "strides": [0, 0, 4, 1], "offset": 0}
    steps = [{"op": "half", "args": ["acc"]}, {"op": "add", "args": ["t0", 2.0]}]
    stored = {"m": 4, "n": 4, "k": 4, "a": operand, "b": operand, "out": operand, "epilogue": steps}
    problem = Matmul.model_validate(stored)
    assert problem.is_plain
    assert problem.epilogue == stored_problem("float16", lambda y: y + 2).epilogue
