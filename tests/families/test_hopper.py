"""The ways in which `wgmma` shares out a product, and its convolutions."""

import pytest

from families.problems import conv, matmul
from families.test_cuda import CARDS, FAMILIES, NHWC, Case, build, gpu, needs_nvrtc  # noqa: F401
from tinysweep.devices.cuda.compiler import compile_cuda

LAST = {"half": "abo", "image": "nyxgc", "weight": "goijc", "out": NHWC}


def constant(problem, name):
    return problem.model_copy(update={name: getattr(problem, name).model_copy(update={"constant": True})})


PROBLEMS = {
    "weights on the right": constant(matmul(197, 200, 1096, half="abo", bias="n"), "b"),
    "weights on the left": constant(matmul(136, 264, 520, half="ab", bias="m"), "a"),
    "short batches on one matrix": constant(matmul(7, 72, 264, b="nk", batch=(2, 5), half="abo", bias="n"), "b"),
    "padded": constant(conv(128, 72, (14, 14), (3, 3), pad=(1, 1), batch=2, bias="o", **LAST), "weight"),
    "strided and dilated": conv(40, 136, (23, 75), (3, 2), (2, 3), (2, 1), (2, 3), **LAST),
    "one row": conv(72, 64, (1, 301), (1, 5), (1, 2), (0, 2), **LAST),
}


def ways(problem, limits):
    """The first candidate of each."""
    offered = list(FAMILIES["wgmma"].space(problem, limits))
    kinds = {(p["BM"], p["SPLIT"], p["CLUSTER"], p["SLOTS"]): p for p in reversed(offered)}
    return [build("wgmma", problem, limits, params) for params in kinds.values()]


@pytest.mark.parametrize("label", PROBLEMS)
def test_every_way_on_a_cuda_card_matches_float64(gpu, label):  # noqa: F811
    if gpu.limits.arch != "sm_90":
        pytest.skip("needs a Hopper GPU")
    case = Case(PROBLEMS[label])
    for program in ways(case.problem, gpu.limits) + ways(case.problem, gpu.limits.model_copy(update={"units": 2}))[:2]:
        case.check(gpu, program)


@needs_nvrtc
@pytest.mark.parametrize("label", ["weights on the right", "padded"])
def test_a_split_sum_compiles_and_reads_only_its_weights_early(label):
    problem, limits = PROBLEMS[label], CARDS["sm_90"]
    params = next(params for params in FAMILIES["wgmma"].space(problem, limits) if params["SPLIT"] > 1)
    program = build("wgmma", problem, limits, params)
    [launch] = program.launches
    assert [launch.numbers[place] for place in launch.early] == [2]
    assert b".text.wgmma\0" in compile_cuda(program.source, "sm_90")
