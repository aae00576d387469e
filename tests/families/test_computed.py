"""From tinygrad's AST to each language's kernels: computed factors, integer loads and bfloat16.

Each program is held to the AST's own reference and bounds, as in a sweep.
"""

from functools import cache

import numpy as np
import pytest
from tinygrad import Tensor

from families.test_cuda import CARDS, needs_nvrtc
from families.test_epilogues import opened
from harness import CL, CPU, CUDA, use_tinygrad_here
from tinysweep.bridge.tracing import schedule
from tinysweep.core.problem import Conv, Matmul
from tinysweep.core.program import Limits
from tinysweep.devices.cuda.compiler import compile_cuda
from tinysweep.devices.launcher import GUARD, Call
from tinysweep.graph.ast import is_float, numpy_dtype
from tinysweep.graph.axes import Unmatched
from tinysweep.graph.evaluate import evaluate
from tinysweep.graph.match import match
from tinysweep.kernels import families
from tinysweep.kernels.computed import ONCE
from tinysweep.kernels.family import Declined

POISON = 0xFF
OPENCL = Limits(language="opencl", local_threads=256, local_bytes=32 << 10)
# f, h, b, i8, ... make an empty tensor of that type. With each kernel go the types of its packed factors.
KERNELS = {
    "norm": ("(f(9, 43) / f(9, 1) * f(43)) @ f(21, 43).T", "float32"),
    "norm of one long row": ("(f(1, 9001) / f(1) * f(9001)) @ f(5, 9001).T", "float32"),
    "norm of halves": ("((h(24, 72).float() / f(24, 1)).half() * h(72)) @ h(40, 72).T", "float16"),
    "norm of bfloats": ("((b(24, 72).float() / f(24, 1)).cast('bfloat16') * b(72)) @ b(40, 72).T", "bfloat16"),
    "softmax": ("((f(3, 9, 20) - f(3, 9, 1)).exp() / f(3, 9, 1)) @ f(20, 3, 7).transpose(0, 1)", "float32"),
    "gelu of an offset transpose": ("f(20, 11)[1:, 2:].T.gelu() @ f(19, 6)", "float32"),
    "both cast": ("f(9, 16).half() @ b(16, 24).half()", "float16 float16"),
    "dropout": ("on(9, 19).where(f(9, 19), 0) @ f(19, 6)", "float32"),
    "bytes": ("f(9, 19) @ i8(19, 22).float()", "float16"),
    "zero points": ("f(9, 40) @ ((u8(13, 40).int() - u8(13, 1).int()) * f(13, 1)).T", "float32"),
    "bytes that wrap": ("f(9, 40) @ ((u8(13, 40) - u8(13, 1)) * f(13, 1)).T", "float32"),
    "signed bytes that wrap": ("f(9, 40) @ ((i8(40, 13) - 100) * 0.02)", "float32"),
    "scales in groups": ("h(1, 64) @ ((i8(13, 4, 16).half() - 3) * h(13, 4, 1)).reshape(13, 64).T", "float16"),
    "padded activation": ("(f(2, 4, 9, 10) * f(4, 1, 1)).sigmoid().conv2d(f(6, 4, 3, 3), padding=1)", "float32"),
    "scaled rows and weights": (
        "(f(1, 4, 9, 12) + f(9, 1)).conv2d(f(6, 2, 3, 2) * f(6, 1, 1, 1), stride=2, padding=(2, 1), groups=2)",
        "float32 float32",
    ),
    "cast after padding": ("f(1, 5, 8, 9).pad((1, 1, 1, 1)).half().conv2d(h(5, 1, 3, 3), groups=5)", "float16"),
    "channels last": ("(u8(1, 9, 8, 3) * f(3)).permute(0, 3, 1, 2).conv2d(f(6, 3, 3, 3), dilation=2)", "float32"),
    "joined heads": ("h(2, 3, 9, 8).transpose(1, 2).reshape(2, 9, 24) @ h(16, 24).T", "float16"),
    "gated joined heads": ("(f(3, 9, 5).transpose(0, 1).reshape(9, 15) * f(9, 15)) @ f(15, 7)", "float32"),
    "constant scale": ("(h(9, 19) * 0.3) @ h(19, 6)", ""),
    "long mask": ("f(9, 19) @ f(19, 21) + (1 - i64(21).float()) * 3", ""),
    "compared mask": ("(i32(9, 1) < 0).where(f(9, 19) @ f(19, 21), i16(9, 21).float())", ""),
    "boolean mask": ("on(21).where(f(9, 19) @ f(19, 21), -1e9)", ""),
    "chosen mask": ("on(9, 1).where(False, on(21) != on(9, 21)).where(f(9, 19) @ f(19, 21), -1e9)", ""),
    "bfloats": ("(b(136, 72) @ b(72, 88) + b(88)).relu()", ""),
    "odd bfloats": ("b(35, 67).T.dot(b(35, 29), dtype='float32')", ""),
    "bfloat vector": ("b(1, 67) @ b(29, 67).T", ""),
    "bfloat conv": ("b(1, 8, 9, 11).conv2d(b(19, 8, 3, 3), padding=1).permute(0, 2, 3, 1)", ""),
    "bfloat depthwise": ("b(1, 5, 9, 21).conv2d(b(5, 1, 3, 3), stride=2, groups=5)", ""),
}
MAKERS = {"f": "float32", "h": "float16", "b": "bfloat16", "on": "bool", "u8": "uint8"}
MAKERS |= {f"i{bits}": f"int{bits}" for bits in (8, 16, 32, 64)}


@cache
def ast_of(text):
    use_tinygrad_here()
    makers = {name: lambda *shape, dtype=dtype: Tensor.empty(*shape, dtype=dtype) for name, dtype in MAKERS.items()}
    trace, outputs = schedule([eval(text, makers).contiguous()])
    [ast] = trace.model(list(outputs.values()), {}).asts
    return ast


def problem_of(text, constants=()):
    """As a sweep gets it, through JSON."""
    found = match(ast_of(text), constants)
    return (Matmul if found.kind == "matmul" else Conv).model_validate_json(found.model_dump_json())


def first_programs(text, limits, constants=()):
    """Of each family that accepts it."""
    problem, programs = problem_of(text, constants), {}
    for family in families(limits.language):
        try:
            params = next(iter(family.space(problem, limits)))
        except Declined:
            continue
        programs[family.name] = family.build(problem, limits, params, len(ast_of(text).buffers))
    return programs


def drawn(ast):
    """Integers cover their whole types."""
    rng = np.random.default_rng(0)
    return [
        rng.standard_normal(size).astype(numpy_dtype(dtype))
        if is_float(dtype)
        else rng.random(size) < 0.5
        if dtype == "bool"
        else rng.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, size, dtype, endpoint=True)
        for size, dtype in ast.buffers
    ]


def run(device, program, arrays):
    """The output, after checking that nothing was written outside the buffers."""
    target, launcher = opened(device)
    memory = tuple(launcher.allocate(size) for size in (*(array.nbytes for array in arrays), *program.scratch))
    for place in memory:
        launcher.fill(place.view(-GUARD, place.size + 2 * GUARD), POISON)
    for place, array in zip(memory[1:], arrays[1:], strict=False):
        launcher.write(place, array.view(np.uint8))
    module = launcher.load(program, target.compile(program, launcher.limits))
    for launches in filter(None, (program.setup, program.launches)):
        launcher.batch([Call(module, launch, memory) for launch in launches]).time()
    assert all((launcher.read(m.view(at, GUARD)) == POISON).all() for m in memory for at in (-GUARD, m.size))
    return launcher.read(memory[0]).view(arrays[0].dtype)


def limits_of(device):
    """Any number of a CPU's calls runs on one thread."""
    limits = opened(device)[1].limits
    return limits.model_copy(update={"units": 3}) if device == "cpu" else limits


def check(device, text, constants=()):
    arrays = drawn(ast_of(text))
    wanted, programs = evaluate(ast_of(text), arrays)[0], first_programs(text, limits_of(device), constants)
    assert programs
    assert np.isfinite(wanted.error).all()
    for name, program in programs.items():
        assert (abs(run(device, program, arrays).astype(np.float64) - wanted.expected) <= wanted.error).all(), name
    return programs


@pytest.mark.parametrize("name", KERNELS)
def test_a_factor_is_packed_in_the_narrowest_exact_type(name):
    text, types = KERNELS[name]
    problem = problem_of(text)
    assert [factor.dtype for factor in problem.factors.values() if factor.computed] == types.split()
    assert problem.is_plain == (not types)


@pytest.mark.parametrize("name", KERNELS)
@pytest.mark.parametrize("device", [CPU, CUDA])
def test_every_family_computes_what_the_ast_says(device, name):
    check(device, KERNELS[name][0])


@pytest.mark.parametrize("name", ["norm of halves", "bytes that wrap", "long mask"])
@pytest.mark.parametrize("device", [CL])
def test_opencl_computes_what_the_ast_says(device, name):
    check(device, KERNELS[name][0])


@pytest.mark.parametrize("device", [CPU, CUDA])
def test_only_factors_of_constants_alone_are_computed_in_the_set_up(device):
    text = "(f(9, 40) * f(40)) @ (i8(13, 40) * f(13, 1)).T"
    for program in check(device, text, constants={2, 3, 4}).values():
        assert [launch.entry for launch in program.setup if launch.entry.startswith("compute")] == ["compute_b"]
        assert program.prepared & {0, 1, 2, 3, 4} == {3, 4}
        assert program.launches[0].entry == "compute_a"


def test_a_constant_factor_is_also_offered_without_a_set_up():
    family, limits = next(each for each in families("c") if each.name == "matmul"), limits_of("cpu")
    for constants, offered in (({2, 3}, {0, 1}), ({2}, {0})):
        problem = problem_of("f(9, 40) @ (i8(13, 40) * f(13, 1)).T", constants)
        assert {params.get(ONCE, 0) for params in family.space(problem, limits)} == offered


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
@pytest.mark.parametrize(
    "text",
    [
        "f(1, 2) @ f(2, 31).cast('{}').float()",  # by the store that packs a factor
        "f(1, 2) @ (f(2, 31).cast('{}').float() + f(1))",  # by a step
        "(f(1, 2) @ f(2, 31)).cast('{}')",  # by the output's store
    ],
)
@pytest.mark.parametrize("device", [CPU, CUDA])
def test_roundings_go_to_the_nearest_even_and_keep_nan(device, text, dtype):
    """Ties of both types either way, their neighbours, the largest float32, and NaNs that could carry or vanish."""
    bits = [0x3F808000, 0x3F818000, 0x3F808001, 0xBF817FFF, 0x3F801000, 0x3F803000, 0x7F7FFFFF, 0xFF800000]
    values = np.resize(np.array([*bits, 0x7FFFFFFF, 0xFFFFFFFF, 0x7F800001], np.uint32), 31).view(np.float32)
    text = text.format(dtype)
    by_size = {1: np.float32([0]), 2: np.float32([1, 0]), 62: np.pad(values, (0, 31))}
    arrays = [by_size.get(len(array), array) for array in drawn(ast_of(text))]
    with np.errstate(all="ignore"):
        expected = values.astype(numpy_dtype(dtype)).astype(np.float32)
    found = run(device, first_programs(text, limits_of(device))["matvec"], arrays)
    np.testing.assert_array_equal(found.astype(np.float32), expected)


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("((f(8, 1, 20) - f(1, 9, 20)).abs() * f(20)).sum(-1)", "more axes than any of its loads"),
        ("(f(8, 1, 20) * f(1, 9, 20) * f(20)).sum(-1)", "more axes than any of its loads"),
        ("(f(1, 4, 9, 9).pad((1, 1, 1, 1)) + 1).conv2d(f(6, 4, 3, 3))", "a factor has RANGE"),
        ("f(8, 20) @ (i32(20, 9) + 1).float()", "a factor has ADD on int32"),
        ("f(8, 20).sin() @ f(20, 9)", "a factor has SIN"),
        ("(f(8, 20) @ f(20, 9)).int()", "it stores int32"),
    ],
)
def test_other_factors_are_declined_with_a_reason(text, reason):
    with pytest.raises(Unmatched, match=reason):
        problem_of(text)


@pytest.mark.parametrize(
    "text", ["b(9, 8) @ b(8, 7)", "(f(9, 8) @ f(8, 7)).cast('bfloat16').float()", "(b(9, 8) * f(8)) @ f(8, 7)"]
)
def test_opencl_declines_bfloat16(text):
    with pytest.raises(Declined, match="OpenCL has no bfloat16"):
        families("opencl")[0].space(problem_of(text), OPENCL)


@needs_nvrtc
@pytest.mark.parametrize(
    ("name", "arch", "accepting"),
    [
        ("norm of bfloats", "sm_75", "tiled"),
        ("norm of bfloats", "sm_80", "mma tiled"),
        ("norm of bfloats", "sm_90", "wgmma mma tiled"),
        ("scales in groups", "sm_90", "matvec wgmma mma tiled"),
        ("scaled rows and weights", "sm_90", "direct tiled"),
        ("long mask", "sm_90", "tiled"),
    ],
)
def test_the_families_that_suit_a_card_compile_for_it(name, arch, accepting):
    programs = first_programs(KERNELS[name][0], CARDS[arch])
    assert list(programs) == accepting.split()
    for program in programs.values():
        binary = compile_cuda(program.source, arch)
        assert all(f".text.{launch.entry}\0".encode() in binary for launch in program.launches)
