"""Depthwise convolutions of bytes, by depthwise.c."""

from tinysweep.core.integer import ByteProduct
from tinysweep.core.program import Limits, Program
from tinysweep.kernels.dsp.source import VECTOR_BYTES, check_epilogue, dsp_source
from tinysweep.kernels.family import Declined, Family, Params
from tinysweep.kernels.quantised import depth, depthwise_obstacle, packing_program, with_packing
from tinysweep.kernels.rounding import round_up

MOST_TAPS = 81  # they are unrolled


def obstacle(problem: ByteProduct) -> str | None:
    return depthwise_obstacle(problem, MOST_TAPS)


def space(problem: ByteProduct, limits: Limits) -> list[Params]:
    if reason := obstacle(problem):
        raise Declined(reason)
    check_epilogue(problem)
    return with_packing(problem, [{}])


def build(problem: ByteProduct, limits: Limits, params: Params, buffers: int) -> Program:
    filters = 2 * round_up(problem.groups, VECTOR_BYTES) * depth(problem)
    return packing_program(
        problem, dsp_source("depthwise.c", problem, 1, params), params, buffers, (filters,), threads=1
    )


FAMILY = Family("hvx_depthwise", space, build)
