"""The CPU families, compiled for real and compared with NumPy in float64."""

import re
from dataclasses import dataclass
from functools import cache
from itertools import product

import numpy as np
import pytest

from families.problems import conv, matmul, shaped_operands
from tinysweep.core.problem import Conv, Matmul, Step
from tinysweep.devices.clang import FLAGS, command, run_tool
from tinysweep.devices.cpu.compiler import compile_c
from tinysweep.devices.cpu.launcher import CpuLauncher
from tinysweep.devices.launcher import GUARD, Call
from tinysweep.kernels import cpu
from tinysweep.kernels.cpu import strassen
from tinysweep.kernels.family import Declined

FAMILIES = {family.name: family for family in cpu.FAMILIES}
POISON = 0xFF  # NaN in both float types
OPS = {
    "add": np.add,
    "mul": np.multiply,
    "max": np.maximum,
    "reciprocal": np.reciprocal,
    "exp2": np.exp2,
    "log2": np.log2,
    "sqrt": np.sqrt,
    "less": np.less,
    "unequal": np.not_equal,
    "not": np.logical_not,
    "and": np.logical_and,
    "or": np.logical_or,
    "where": np.where,
}


@cache
def launcher():
    return CpuLauncher(1)


@dataclass
class Case:
    """A problem with seeded buffers that end at their last element."""

    problem: Matmul | Conv

    def __post_init__(self):
        p, rng = self.problem, np.random.default_rng(0)
        self.operands = shaped_operands(p)
        self.buffers = [
            rng.standard_normal(o.offset + 1 + np.maximum(o.strides, 0) @ np.subtract(shape, 1), np.float32).astype(
                o.dtype
            )
            for o, shape in self.operands
        ]

    def view(self, number, data):
        o, shape = self.operands[number]
        return np.lib.stride_tricks.as_strided(data[o.offset :], shape, [s * data.itemsize for s in o.strides])

    def expected(self):
        p = self.problem
        _, a, b, *extras = (self.view(i, data).astype(np.float64) for i, data in enumerate(self.buffers))
        if isinstance(p, Matmul):
            acc = a @ b
        else:
            padded = np.pad(a, [(0, 0)] * 3 + [(max(pad, 0),) * 2 for pad in p.padding])
            padded = padded[..., max(-p.padding[0], 0) :, max(-p.padding[1], 0) :]
            acc = np.zeros(p.out_shape)
            for i, j in product(*map(range, p.window)):
                seen = padded[..., i * p.dilation[0] :: p.stride[0], j * p.dilation[1] :: p.stride[1]]
                acc += np.einsum("ngcyx,goc->ngoyx", seen[..., : p.out_size[0], : p.out_size[1]], b[..., i, j])
        values = {"acc": acc} | {f"e{i}": extra for i, extra in enumerate(extras)}
        with np.errstate(all="ignore"):
            for i, step in enumerate(p.epilogue):
                acc = values[f"t{i}"] = OPS[step.op](*(values.get(arg, arg) for arg in step.args)).astype(np.float64)
        return acc

    def run(self, family, limits, params):
        """The output, after checking that nothing else was written."""
        device, program = launcher(), family.build(self.problem, limits, params, len(self.buffers))
        memory = [device.allocate(size) for size in (*(data.nbytes for data in self.buffers), *program.scratch)]
        for place in memory:
            device.fill(place.view(-GUARD, place.size + 2 * GUARD), POISON)
        inputs = [(place, data.view(np.uint8)) for place, data in zip(memory, self.buffers, strict=False)][1:]
        for place, data in inputs:
            device.write(place, data)
        module = device.load(program, compile_c(program))
        device.batch([Call(module, launch, tuple(memory)) for launch in (*program.setup, *program.launches)]).time()
        assert all(np.array_equal(device.read(place), data) for place, data in inputs)
        assert all((device.read(m.view(at, GUARD)) == POISON).all() for m in memory for at in (-GUARD, m.size))
        return self.view(0, device.read(memory[0]).view(self.problem.out.dtype)).astype(np.float64)

    def check(self, family, limits, params):
        expected, tolerance = self.expected(), 1e-5 if self.problem.out.dtype == "float32" else 1e-3
        found = self.run(family, limits, params)
        np.testing.assert_allclose(found, expected, rtol=0, atol=tolerance * abs(expected).max(), err_msg=str(params))


def limits_for(vector_bytes=32, units=3):
    """Any width compiles on any host, and any number of calls runs on one thread."""
    registers = 16 if vector_bytes == 32 else 32
    return launcher().limits.model_copy(
        update={"vector_bytes": vector_bytes, "vector_registers": registers, "units": units}
    )


def check(name, problem, limits=None, **changes):
    family, limits = FAMILIES[name], limits or limits_for()
    Case(problem).check(family, limits, {**next(iter(family.space(problem, limits))), **changes})


EVERY_KERNEL = {
    "matmul": ("matmul", matmul(37, 83, 29, bias="n"), {}),
    "matmul of transposes": ("matmul", matmul(37, 83, 29, a="km", b="nk"), {"SWAP": 1, "PACK_A": 1, "PACK_B": 1}),
    "conv": ("conv", conv(5, 13, (11, 13), (3, 3), (2, 2), (1, 1), out="nyxgo"), {}),
    "lines of pixels": ("conv", matmul(37, 7, 19, a="mk", b="pkqn", out="pmqn", batch=(2, 5), bias="m"), {}),
    "lines with their channels last": ("conv", matmul(7, 37, 19, a="mpk", b="nk", batch=(5, 1), bias="n"), {}),
    "conv staged whole": ("conv", conv(5, 13, (11, 13), (3, 3), pad=(1, 1)), {"STAGE": 0}),
    "dot": ("matvec", matmul(1, 53, 133, b="nk", half="b"), {}),
    "axpy": ("matvec", matmul(1, 53, 133, bias="n"), {}),
    "depthwise rows": ("depthwise", conv(1, 1, (13, 37), (3, 3), pad=(1, 1), groups=3), {}),
    "depthwise channels": ("depthwise", conv(1, 1, (7, 9), (3, 3), pad=(1, 1), groups=19, out="nyxgo"), {}),
}


@pytest.mark.parametrize("vector_bytes", [16, 32, 64])
@pytest.mark.parametrize("kernel", EVERY_KERNEL)
def test_every_kernel_is_right_at_every_vector_width(kernel, vector_bytes):
    name, problem, changes = EVERY_KERNEL[kernel]
    check(name, problem, limits_for(vector_bytes), **changes)


@pytest.mark.parametrize(("pack_a", "pack_b"), [(0, 0), (1, 1), (1, 2)])
def test_partial_sums_survive_every_way_of_packing(pack_a, pack_b):
    blocks = {"KC": 12, "PANELS": 2, "ROW_BLOCKS": 2, "COLUMN_BLOCKS": 2}
    problem = matmul(31, 171, 41, offset=5, half="bo", bias="n")
    check("matmul", problem, SWAP=0, MR=6, NV=2, PACK_A=pack_a, PACK_B=pack_b, **blocks)


@pytest.mark.parametrize("depth", [403, 477, 800])
def test_a_deep_product_with_paced_prefetches_takes_every_step_once(depth):
    """The last step of the depth is shorter than one pace, shorter than all of them, or whole."""
    blocks = {"KC": 400, "PANELS": 2, "ROW_BLOCKS": 1, "COLUMN_BLOCKS": 1}
    check("matmul", matmul(20, 131, depth, bias="n"), limits_for(64), SWAP=0, MR=9, NV=3, PACK_A=1, PACK_B=1, **blocks)


@pytest.mark.parametrize(
    ("name", "problem"),
    [
        ("matmul", matmul(9, 11, 7, a="pmk", b="qkn", out="pmqn", batch=(2, 3), bias="n")),
        ("matmul", matmul(9, 11, 7, a="mkpq", b="knpq", out="mnpq", batch=(2, 3), half="a")),
        ("matmul", matmul(1, 1, 1)),
        ("matvec", matmul(3, 19, 70, a="qkm", b="pnk", batch=(2, 3), bias="n", offset=1)),
        ("matvec", matmul(3, 19, 70, a="qkm", b="pkn", batch=(2, 3), half="abo")),
        ("conv", conv(3, 9, (12, 15), (2, 3), (1, 3), (2, 1), (3, 2), batch=2, groups=2, bias="go")),
        ("conv", conv(3, 9, (8, 9), (3, 3), image="nyxgc", weight="goijc", out="nyxgo", half="abo")),
        ("conv", conv(3, 9, (8, 9), (3, 3), bias="y")),
        ("conv", conv(3, 9, (12, 3), (3, 3))),
        ("depthwise", conv(2, 3, (12, 41), (3, 2), (2, 3), (2, 1), (2, 2), batch=2, groups=2, bias="go")),
        ("depthwise", conv(1, 2, (9, 9), (3, 3), (2, 2), (1, 1), groups=11, image="nyxgc", bias="go", half="abo")),
        ("depthwise", conv(1, 1, (7, 7), (5, 5), pad=(2, 2), batch=2, groups=11, bias="go")),
    ],
)
def test_any_layout_is_computed(name, problem):
    check(name, problem)


@pytest.mark.parametrize(("pad", "pack_a"), [(1, 1), (1, 0), (0, 0)])
def test_a_convolution_can_broadcast_pixels_that_are_packed_staged_or_in_place(pad, pack_a):
    problem = conv(7, 19, (9, 8), (3, 3), (2, 2), (pad, pad), bias="go")
    check("conv", problem, SWAP=1, MR=5, NV=2, KC=27, PACK_A=pack_a, PACK_B=1)


@pytest.mark.parametrize(
    ("name", "changes"), [("conv", {}), ("depthwise", {"BY_CHANNEL": 0}), ("depthwise", {"BY_CHANNEL": 1})]
)
def test_a_cropped_image_and_a_flipped_window_are_computed(name, changes):
    problem = conv(1, 2, (12, 15), (3, 3), pad=(-1, -2), groups=3)
    flipped = problem.weight.model_copy(update={"strides": (18, 9, 0, -3, -1), "offset": 8})
    check(name, problem.model_copy(update={"weight": flipped}), **changes)


@pytest.mark.parametrize("kernel", ["matmul", "conv", "axpy", "depthwise rows"])
def test_more_threads_than_work_is_right(kernel):
    name, problem, _ = EVERY_KERNEL[kernel]
    check(name, problem, limits_for(units=64))


@pytest.mark.parametrize(("a", "b"), [("mk", "kn"), ("km", "nk")])
def test_strassen_is_right_with_odd_quarters(monkeypatch, a, b):
    monkeypatch.setattr(strassen, "SMALLEST", 2)
    check("strassen", matmul(38, 54, 30, a=a, b=b, bias="n"), KC=8)


@pytest.mark.parametrize(
    ("name", "problem", "reason"),
    [
        ("strassen", matmul(2049, 2048, 2048), "odd"),
        ("strassen", matmul(64, 64, 64), "additions"),
        ("matvec", matmul(64, 64, 64), "rows"),
        ("depthwise", conv(16, 16, (8, 8), (3, 3)), "output channels"),
        ("conv", matmul(64, 64, 64), "not a convolution"),
    ],
)
def test_a_family_declines_with_a_reason(name, problem, reason):
    with pytest.raises(Declined, match=reason):
        FAMILIES[name].space(problem, limits_for())


def elementwise(values, *steps):
    """What the steps make of `values`, here and in NumPy."""
    case = Case(matmul(1, len(values), 1).model_copy(update={"epilogue": steps}))
    case.buffers[1][:], case.buffers[2][:] = 1, values
    family, limits = FAMILIES["matvec"], limits_for()
    return case.run(family, limits, family.space(case.problem, limits)[0]), case.expected()


@pytest.mark.parametrize(
    ("op", "values"),
    [
        ("exp2", np.linspace(-170, 170, 20001)),
        ("log2", np.concatenate([np.geomspace(1e-45, 3e38, 10001), np.linspace(0.5, 2, 10001)])),
    ],
)
def test_exp2_and_log2_are_within_two_ulp_and_keep_special_values(op, values):
    found, expected = elementwise([*values, 0, -1, 1e30, -1e30, np.inf, -np.inf, np.nan], Step(op=op, args=("acc",)))
    with np.errstate(over="ignore"):
        rounded = expected.astype(np.float32)
    finite = np.isfinite(rounded)
    np.testing.assert_array_equal(found[~finite], rounded[~finite])
    assert (abs(found[finite] - expected[finite]) <= 2 * np.spacing(abs(rounded[finite]))).all()


@pytest.mark.parametrize("kernel", ["depthwise rows", "depthwise channels"])
def test_a_sum_of_negative_zeros_starts_from_a_positive_one(kernel):
    name, problem, _ = EVERY_KERNEL[kernel]
    case, family, limits = Case(problem), FAMILIES[name], limits_for()
    case.buffers[1][:], case.buffers[2][:] = 0, -1
    assert not np.signbit(case.run(family, limits, family.space(problem, limits)[0])).any()


def test_comparisons_and_logic_choose_the_right_branch():
    steps = [
        ("less", "acc", 5.0),
        ("unequal", "acc", 2.0),
        ("and", "t0", "t1"),
        ("less", "acc", 8.0),
        ("not", "t3"),
        ("or", "t2", "t4"),
        ("sqrt", "acc"),
        ("reciprocal", "t6"),
        ("where", "t5", "t7", -np.inf),
    ]
    found, expected = elementwise(np.arange(11), *(Step(op=op, args=tuple(args)) for op, *args in steps))
    np.testing.assert_allclose(found, expected, rtol=1e-6)


@pytest.mark.parametrize(
    ("vector_bytes", "target", "multiply_add"),
    [
        (64, ("--target=x86_64-none-unknown-elf", "-march=skylake-avx512"), r"vfmadd\w+\s.*zmm"),
        (16, ("--target=arm64-none-unknown-elf", "-mcpu=neoverse-n1"), r"fmla\s.*\.4s"),
    ],
)
@pytest.mark.parametrize("problem", [matmul(960, 960, 960), conv(96, 192, (26, 26), (3, 3), out="nyxgo")])
def test_other_processors_get_full_vectors_and_no_spills(problem, vector_bytes, target, multiply_add):
    arch = "aarch64" if "arm64" in target[0] else "x86_64"
    family, limits = FAMILIES[problem.kind], limits_for(vector_bytes).model_copy(update={"arch": arch})
    source = family.build(problem, limits, family.space(problem, limits)[0], 3).source
    assembly = run_tool([*command(None), "-S", "-x", "c", *FLAGS, *target, "-", "-o", "-"], source).decode()
    blocks = re.split(r"\n\.LBB\w+:|\t(?:j\w+|b\.\w+)\t", assembly)  # what follows a loop's jump is outside it
    loops = [block for block in blocks if re.search(multiply_add, block)]
    assert loops
    assert not any(re.search(r"(16|64)-byte (Folded )?Spill", loop) for loop in loops)


@pytest.mark.parametrize(
    ("name", "problem", "weight"),
    [
        ("matmul", matmul(37, 83, 450, bias="n"), "b"),
        ("matmul", matmul(21, 35, 29, a="qmk", b="nk", batch=(1, 3), half="b"), "b"),
        ("conv", conv(50, 13, (7, 9), (3, 3), pad=(1, 1)), "weight"),
    ],
)
@pytest.mark.parametrize("swap", [0, 1])
def test_constant_weights_are_packed_once_on_either_side(name, problem, weight, swap):
    constant = problem.model_copy(update={weight: problem.factors[weight].model_copy(update={"constant": True})})
    family, limits, once = FAMILIES[name], limits_for(), {"PACK_A" if (weight == "b") == swap else "PACK_B": 3}
    params = next(iter(family.space(problem, limits))) | {"SWAP": swap, "ROW_BLOCKS": 1, "COLUMN_BLOCKS": 1}
    params |= {"MR": 5, "NV": 2, "PANELS": 2, "PACK_A": 1, "PACK_B": 1, **once}
    Case(constant).check(family, limits, params)
    programs = [family.build(constant, limits, each, 5) for each in list(family.space(constant, limits))[:2]]
    assert [len(program.setup) for program in programs] == [1, 0]
    assert problem.factors[weight].buffer not in programs[0].launches[-1].args
    assert not any(family.build(problem, limits, each, 5).setup for each in family.space(problem, limits))


@pytest.mark.parametrize("swap", [0, 1])
@pytest.mark.parametrize(("stride", "dilation"), [((1, 1), (1, 1)), ((2, 3), (2, 1))])
def test_blocks_that_stage_their_own_rows_and_channels_are_right(swap, stride, dilation):
    problem = conv(7, 21, (23, 19), (3, 2), stride, (2, 1), dilation, batch=2, groups=2, bias="go")
    split = {"SWAP": swap, "MR": 5, "NV": 2, "ROW_BLOCKS": 3, "COLUMN_BLOCKS": 2}
    check("conv", problem, **split, KC=18, PANELS=1, PACK_A=0, PACK_B=1, STAGE=1)
