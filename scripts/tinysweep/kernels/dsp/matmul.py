"""Any product or convolution of bytes, by matmul.c."""

from tinysweep.core.integer import ByteProduct
from tinysweep.core.program import Limits, Program
from tinysweep.kernels.dsp import depthwise
from tinysweep.kernels.dsp.source import VECTOR_BYTES, check_epilogue, dsp_source
from tinysweep.kernels.family import Declined, Family, Params, distinct
from tinysweep.kernels.quantised import depth, packing_program, pixels, with_packing
from tinysweep.kernels.rounding import ceil_div, round_up

LANES = VECTOR_BYTES // 4
SUMS = (20, 12)  # registers of a tile
TALLEST = 10


def space(problem: ByteProduct, limits: Limits) -> list[Params]:
    if not depthwise.obstacle(problem):
        raise Declined("a depthwise convolution would fill one lane")
    check_epilogue(problem)
    vectors = min(4, ceil_div(problem.out_channels, LANES))
    return with_packing(problem, distinct({"MR": min(sums // vectors, TALLEST, pixels(problem))} for sums in SUMS))


def build(problem: ByteProduct, limits: Limits, params: Params, buffers: int) -> Program:
    columns = round_up(problem.out_channels, VECTOR_BYTES)
    panels = problem.groups * columns * (round_up(depth(problem), 4) + 8)
    rows = params["MR"] * (round_up(depth(problem), VECTOR_BYTES) + VECTOR_BYTES)
    source = dsp_source("matmul.c", problem, 2, params)
    return packing_program(problem, source, params, buffers, (panels, 4 * columns, rows), threads=1)


FAMILY = Family("hvx_matmul", space, build)
