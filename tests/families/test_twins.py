"""Gated layers, written naturally: tinygrad makes one kernel of both products."""

import pytest

from families.test_computed import ast_of, drawn, limits_of, run
from families.test_cuda import CARDS, needs_nvrtc
from harness import CL, CPU, CUDA
from tinysweep.core.fused import Twins
from tinysweep.devices.cuda.compiler import compile_cuda
from tinysweep.graph.evaluate import evaluate
from tinysweep.graph.match.kernel import match_kernel
from tinysweep.kernels import offers

GATED = {
    "silu": "((x := f(9, 40)) @ f(21, 40).T).silu() * (x @ f(21, 40).T)",
    "one row": "((x := f(1, 70)) @ f(70, 33)).gelu() * (x @ f(70, 33))",
    "halves with biases": "((x := h(24, 72)) @ h(40, 72).T + h(40)).sigmoid() * (x @ h(40, 72).T + h(40))",
    "after a norm": "((x := f(2, 9, 43) / f(2, 9, 1) * f(43)) @ f(21, 43).T).relu() * (x @ f(21, 43).T)",
    "three, transposed": "(f(9, 19) @ f(19, 6) - (f(9, 19) @ f(19, 6)) * (f(9, 19) @ f(19, 6))).T",
    "windows": "(x := f(1, 4, 9, 10)).conv2d(f(6, 4, 3, 3), padding=1).tanh() * x.conv2d(f(6, 4, 3, 3), padding=1)",
}


def first_programs(text, limits, constants=()):
    ast = ast_of(text)
    twins = Twins.model_validate_json(match_kernel(ast, constants).fused.model_dump_json())
    firsts = {family.name: (family, params) for family, params in reversed(offers(twins, limits)[0])}
    assert firsts
    return [family.build(twins, limits, params, len(ast.buffers)) for family, params in firsts.values()]


def check(device, text, constants=()):
    arrays, programs = drawn(ast_of(text)), first_programs(text, limits_of(device), constants)
    wanted = evaluate(ast_of(text), arrays)[0]
    for program in programs:
        assert (abs(run(device, program, arrays).astype(float) - wanted.expected) <= wanted.error).all()
    return programs


@pytest.mark.parametrize("name", GATED)
@pytest.mark.parametrize("device", [CPU, CUDA])
def test_every_family_computes_what_the_ast_says(device, name):
    check(device, GATED[name])


@pytest.mark.parametrize("device", [CL])
def test_opencl_computes_what_the_ast_says(device):
    check(device, GATED["silu"])


@pytest.mark.parametrize("device", [CL])
def test_opencl_declines_a_result_that_depends_on_positions(device):
    twins = match_kernel(ast_of(f"({GATED['silu']}).tril()")).fused
    assert offers(twins, limits_of(device)) == ([], ["tiled: its result depends on positions"])


def test_each_weight_is_packed_once_into_its_own_scratch():
    [program, *_] = check("cpu", "((x := f(64, 96)) @ f(80, 96).T).silu() * (x @ f(80, 96).T)", constants={2, 3})
    gate, up = (set(launch.numbers) for launch in program.setup)
    assert (gate & {2, 3}, up & {2, 3}, gate & up) == ({2}, {3}, set())


@needs_nvrtc
def test_it_builds_for_a_gpu():
    for limits in CARDS.values():
        for program in first_programs(GATED["halves with biases"], limits):
            assert compile_cuda(program.source, limits.arch)


@pytest.mark.parametrize(
    "text", ["f(9, 19) @ f(19, 6) + f(9, 20) @ f(20, 6)", "(f(9, 8) @ f(8, 6)) * (f(9, 8) @ f(6, 8).T)"]
)
def test_products_that_one_kernel_cannot_both_compute_are_no_twins(text):
    assert not isinstance(match_kernel(ast_of(text)).fused, Twins)
