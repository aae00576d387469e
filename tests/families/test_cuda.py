"""The CUDA families: their spaces anywhere, compiled where there is NVRTC, and run where there is a GPU."""

from functools import cache
from itertools import product
from math import prod

import numpy as np
import pytest

from families.problems import conv, matmul, shaped_operands
from tinysweep.core.errors import UserError
from tinysweep.core.problem import Matmul, Step
from tinysweep.core.program import Limits
from tinysweep.devices.cuda.compiler import compile_cuda, find_nvrtc
from tinysweep.devices.cuda.launcher import CudaLauncher
from tinysweep.devices.launcher import GUARD, Call
from tinysweep.kernels import cuda
from tinysweep.kernels.cuda import card
from tinysweep.kernels.family import Declined

FAMILIES = {family.name: family for family in cuda.FAMILIES}
CARDS = {
    arch: Limits(language="cuda", arch=arch, units=units, local_threads=1024, local_bytes=kib * 1024)
    for arch, units, kib in (("sm_75", 40, 64), ("sm_80", 108, 163), ("sm_90", 132, 227))
}
POISON = 0xFF  # NaN in both float types
NHWC = "nyxgo"

needs_nvrtc = pytest.mark.skipif(find_nvrtc() is None, reason="needs NVRTC")


def with_k_reversed(problem):
    a = problem.a.model_copy(update={"strides": (*problem.a.strides[:3], -1), "offset": problem.k - 1})
    return problem.model_copy(update={"a": a})


PROBLEMS = {
    "aligned": matmul(136, 200, 328, bias="n"),
    "odd and offset": matmul(131, 67, 259, bias="m", offset=1),
    "transposed batches": matmul(72, 100, 136, a="qkm", b="pnk", batch=(2, 3)),
    "reversed": with_k_reversed(matmul(68, 72, 132)),
    "one term": matmul(9, 5, 1, half="ao"),
    "halves": matmul(264, 392, 200, half="abo", bias="n"),
    "transposed batches of halves": matmul(136, 72, 88, a="qkm", b="pnk", batch=(2, 3), half="abo"),
    "odd halves": matmul(131, 67, 259, half="ab", bias="m", offset=1),
    "vector by rows": matmul(1, 77, 1031, batch=(2, 2), bias="n"),
    "vector by half columns": matmul(1, 70, 520, b="nk", half="b"),
    "dot product": matmul(1, 1, 5000),
    "grouped conv": conv(5, 7, (13, 18), (3, 2), (2, 1), (1, 2), (1, 3), batch=2, groups=3, bias="go"),
    "conv to nhwc": conv(20, 24, (11, 13), (3, 3), (2, 2), (1, 1), out=NHWC),
    "nhwc conv of halves": conv(16, 24, (9, 12), (3, 3), pad=(1, 1), half="abo", image="nyxgc", out=NHWC),
    "depthwise": conv(1, 1, (13, 36), (7, 7), pad=(3, 3), groups=5, bias="g"),
    "depthwise to nhwc": conv(1, 2, (9, 21), (5, 5), (2, 2), (2, 2), groups=19, out=NHWC),
}
# Between them, these reach every kernel and both kinds of source.
SAMPLES = [
    ("tiled", "odd and offset"),
    ("tiled", "conv to nhwc"),
    ("matvec", "vector by half columns"),
    ("direct", "depthwise"),
    ("mma", "halves"),
    ("wgmma", "odd halves"),
    ("split", "aligned"),
]
HOPPER_ONLY = ("wgmma", "split")
PORTABLE = [(name, label) for name, label in SAMPLES if name not in HOPPER_ONLY]


def space(name, problem, limits):
    try:
        return list(FAMILIES[name].space(problem, limits))
    except Declined:
        return []


def first(name, problem, limits):
    """Declined fails the test, where an empty space would pass it."""
    return next(iter(FAMILIES[name].space(problem, limits)))


def build(name, problem, limits, params):
    return FAMILIES[name].build(problem, limits, params, 3 + len(problem.extras))


@pytest.mark.parametrize("arch", CARDS)
@pytest.mark.parametrize("label", PROBLEMS)
def test_every_problem_gets_candidates_and_all_fit_the_card(label, arch):
    problem, limits = PROBLEMS[label], CARDS[arch]
    found = [(name, params) for name in FAMILIES for params in space(name, problem, limits)]
    assert "tiled" in dict(found)
    for name, params in found:
        for launch in build(name, problem, limits, params).launches:
            assert launch.shared_bytes <= limits.local_bytes
            if launch.overlaps and card.generation(limits) >= 90 and launch.global_size[0] <= limits.units:
                assert card.resident_blocks(limits, 32, 32, launch.shared_bytes) == 1
            assert prod(launch.local_size) <= limits.local_threads
        assert arch == "sm_90" or not params.get("CLUSTER")


@pytest.mark.parametrize(
    ("name", "problem", "arch", "reason"),
    [
        ("wgmma", PROBLEMS["halves"], "sm_80", "only on sm_90"),
        ("wgmma", PROBLEMS["nhwc conv of halves"], "sm_90", "whose channels are last"),
        ("mma", PROBLEMS["aligned"], "sm_90", "must be float16"),
        ("split", matmul(256, 256, 16), "sm_90", "sums of 128 terms"),
        ("matvec", PROBLEMS["aligned"], "sm_90", "at most 8 rows"),
        ("direct", PROBLEMS["conv to nhwc"], "sm_90", "at most 16 channels"),
        ("tiled", matmul(2**16, 2**16, 8), "sm_90", "32-bit offsets"),
    ],
)
def test_a_family_says_why_it_declines(name, problem, arch, reason):
    with pytest.raises(Declined, match=reason):
        FAMILIES[name].space(problem, CARDS[arch])


def test_only_split_products_are_labelled_split():
    for name, label in SAMPLES:
        problem, limits = PROBLEMS[label], CARDS["sm_90"]
        program = build(name, problem, limits, first(name, problem, limits))
        assert program.arithmetic == ("split" if name == "split" else "plain")


@needs_nvrtc
@pytest.mark.parametrize(
    ("name", "label", "arch"),
    [(*sample, arch) for arch in CARDS for sample in (SAMPLES if arch == "sm_90" else PORTABLE)],
)
def test_the_first_candidate_compiles(name, label, arch):
    program = build(name, PROBLEMS[label], CARDS[arch], first(name, PROBLEMS[label], CARDS[arch]))
    binary = compile_cuda(program.source, arch)
    assert {f".text.{launch.entry}\0".encode() in binary for launch in program.launches} == {True}


@cache
def launcher():
    try:
        return CudaLauncher()
    except UserError:
        return None


@pytest.fixture
def gpu():
    return launcher() or pytest.skip("needs an NVIDIA GPU")


class Case:
    """A problem with seeded buffers that end at their last element."""

    def __init__(self, problem):
        self.problem = p = problem
        self.operands = shaped_operands(p)
        rng = np.random.default_rng(0)
        self.buffers = [
            rng.standard_normal(o.offset + 1 + np.maximum(o.strides, 0) @ np.subtract(shape, 1)).astype(o.dtype)
            for o, shape in self.operands
        ]

    def view(self, number, data=None):
        (o, shape), data = self.operands[number], self.buffers[number] if data is None else data
        return np.lib.stride_tricks.as_strided(data[o.offset :], shape, [s * data.itemsize for s in o.strides])

    def expected(self):
        p = self.problem
        a, b, *extras = (self.view(i).astype(np.float64) for i in range(1, len(self.buffers)))
        if isinstance(p, Matmul):
            acc = a @ b
        else:
            padded, acc = np.pad(a, [(0, 0)] * 3 + [(pad, pad) for pad in p.padding]), np.zeros(p.out_shape)
            for i, j in product(*map(range, p.window)):
                seen = padded[..., i * p.dilation[0] :: p.stride[0], j * p.dilation[1] :: p.stride[1]]
                acc += np.einsum("ngcyx,goc->ngoyx", seen[..., : p.out_size[0], : p.out_size[1]], b[..., i, j])
        return np.maximum(acc + extras[0], 0) + extras[1] if extras else acc

    def run(self, gpu, program):
        """The output, after checking that nothing else was written."""
        memory = [gpu.allocate(size) for size in (*(data.nbytes for data in self.buffers), *program.scratch)]
        for place in memory:
            gpu.fill(place.view(-GUARD, place.size + 2 * GUARD), POISON)
        inputs = [(place, data.view(np.uint8)) for place, data in zip(memory, self.buffers, strict=False)][1:]
        for place, data in inputs:
            gpu.write(place, data)
        module = gpu.load(program, compile_cuda(program.source, gpu.limits.arch))
        gpu.dirty()
        gpu.batch([Call(module, launch, tuple(memory)) for launch in program.launches]).time()
        assert all(np.array_equal(gpu.read(place), data) for place, data in inputs)
        assert all((gpu.read(m.view(at, GUARD)) == POISON).all() for m in memory for at in (-GUARD, m.size))
        return self.view(0, gpu.read(memory[0]).view(self.problem.out.dtype)).astype(np.float64)

    def check(self, gpu, program):
        expected, tolerance = self.expected(), 1e-5 if self.problem.out.dtype == "float32" else 1e-3
        np.testing.assert_allclose(self.run(gpu, program), expected, rtol=0, atol=tolerance * abs(expected).max())


def programs(name, problem, limits):
    """The first and the last of a family's candidates."""
    if name in HOPPER_ONLY and limits.arch != "sm_90":
        pytest.skip("needs a Hopper GPU")
    head, *rest = FAMILIES[name].space(problem, limits)
    return [build(name, problem, limits, params) for params in [head, *rest[-1:]]]


def split_programs(problem, gpu):
    """Two float16 parts, then three bfloat16 parts."""
    return programs("split", problem, gpu.limits)


@pytest.mark.parametrize("label", PROBLEMS)
def test_every_family_that_accepts_a_problem_matches_float64(gpu, label):
    case = Case(PROBLEMS[label])
    accepting = [name for name in FAMILIES if space(name, case.problem, gpu.limits)]
    assert "tiled" in accepting
    for name in accepting:
        for program in programs(name, case.problem, gpu.limits):
            case.check(gpu, program)


@pytest.mark.parametrize(("name", "label"), PORTABLE)
def test_the_code_for_turing_matches_float64(gpu, name, label):
    case = Case(PROBLEMS[label])
    for program in programs(name, case.problem, CARDS["sm_75"]):
        case.check(gpu, program.model_copy(update={"source": program.source.replace("__CUDA_ARCH__", "750")}))


@pytest.mark.parametrize(("name", "label"), [("tiled", "aligned"), ("matvec", "vector by rows"), ("mma", "odd halves")])
@pytest.mark.parametrize(("split", "cluster"), [(3, 0), (7, 1)])
def test_blocks_that_share_a_sum_unevenly_add_up(gpu, name, label, split, cluster):
    if cluster and gpu.limits.arch != "sm_90":
        pytest.skip("needs a Hopper GPU")
    problem = PROBLEMS[label]
    params = {**first(name, problem, gpu.limits), "SPLIT": split, "CLUSTER": cluster}
    Case(problem).check(gpu, build(name, problem, gpu.limits, params))


def test_a_resident_block_takes_many_tiles(gpu):
    case = Case(matmul(520, 776, 328, half="abo"))
    for program in programs("wgmma", case.problem, gpu.limits.model_copy(update={"units": 4})):
        case.check(gpu, program)


@pytest.mark.parametrize(("name", "half"), [("split", ""), ("wgmma", "ab"), ("mma", "ab")])
def test_tensor_cores_keep_long_positive_sums_accurate(gpu, name, half):
    case = Case(matmul(64, 64, 8192, half=half))
    case.buffers = [abs(data) for data in case.buffers]
    for program in programs(name, case.problem, gpu.limits):
        np.testing.assert_allclose(case.run(gpu, program), case.expected(), rtol=3e-6)


def test_split_is_exact_on_signs(gpu):
    case = Case(PROBLEMS["transposed batches"])
    case.buffers = [np.sign(data) for data in case.buffers]
    for program in split_programs(case.problem, gpu):
        np.testing.assert_array_equal(case.run(gpu, program), case.expected())


def test_split_survives_rows_and_columns_far_outside_float16(gpu):
    case = Case(matmul(96, 80, 256))
    rows, columns = np.logspace(-20, 20, 96)[:, None], np.logspace(-12, 12, 80)
    case.view(1)[:] *= rows
    case.view(2)[:] *= columns
    expected = case.expected() / (rows * columns)
    for program in split_programs(case.problem, gpu):
        found = case.run(gpu, program) / (rows * columns)
        np.testing.assert_allclose(found, expected, rtol=0, atol=1e-5 * abs(expected).max())


def test_three_parts_survive_any_spread_within_a_row(gpu):
    case, scales = Case(matmul(96, 80, 256)), np.logspace(-15, 15, 256)
    case.view(1)[:] *= scales
    case.view(2)[:] /= scales[:, None]
    case.check(gpu, split_programs(case.problem, gpu)[-1])


def test_every_epilogue_step_follows_its_definition(gpu):
    steps = [
        ("mul", "acc", 0.25),
        ("exp2", "t0"),
        ("add", "t1", 1.0),
        ("log2", "t2"),
        ("sqrt", "t2"),
        ("reciprocal", "t4"),
        ("less", "acc", 0.0),
        ("less", -1.0, "acc"),
        ("and", "t6", "t7"),
        ("unequal", "t8", "t6"),
        ("not", "t6"),
        ("or", "t9", "t10"),
        ("where", "t11", "t3", "t5"),
        ("max", "t12", -np.inf),
    ]
    case = Case(matmul(20, 24, 4))
    acc = case.expected()
    lifted = 2 ** (acc / 4) + 1
    fused = case.problem.model_copy(update={"epilogue": tuple(Step(op=op, args=args) for op, *args in steps)})
    found = case.run(gpu, programs("tiled", fused, gpu.limits)[0])
    np.testing.assert_allclose(found, np.where((acc < 0) & (acc > -1), lifted**-0.5, np.log2(lifted)), rtol=1e-5)
