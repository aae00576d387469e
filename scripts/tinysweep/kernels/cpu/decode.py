"""An `Attention` problem with a few queries for each head, by decode.c."""

from math import prod

from tinysweep.core.fused import Attention
from tinysweep.core.program import Launch, Limits, Program
from tinysweep.kernels.cpu.source import FLOAT_BYTES, LINE_FLOATS, even_step, lanes, registers, source, threaded
from tinysweep.kernels.family import Declined, Family, Params, output_buffers
from tinysweep.kernels.rounding import round_up
from tinysweep.kernels.scores import attention_buffers, attention_defines

MOST_QUERIES, SPARE_REGISTERS = 8, 4


def space(problem: Attention, limits: Limits) -> list[Params]:
    if problem.queries > MOST_QUERIES:
        raise Declined(f"it has more than {MOST_QUERIES} queries")
    if problem.depth % lanes(limits) or problem.width % lanes(limits):
        raise Declined("its heads are not whole vectors")
    if problem.key.strides[-1] != 1 or problem.value.strides[-1] != 1:
        raise Declined("a key or a value is not stored in one piece")
    return [{"NV": even_step(problem.width // lanes(limits), (registers(limits) - SPARE_REGISTERS) // problem.queries)}]


def build(problem: Attention, limits: Limits, params: Params, buffers: int) -> Program:
    stretch = FLOAT_BYTES * round_up(problem.queries * (problem.width + lanes(limits) + 1), LINE_FLOATS)
    defines = {**params, **attention_defines(problem), "PARTS": limits.units, "STRETCH_BYTES": stretch}
    outputs = output_buffers(problem)
    attend = threaded("attend", limits, *attention_buffers(problem)[len(outputs) :], buffers)
    return Program(
        source=source("decode.c", problem, limits, defines),
        launches=(attend, Launch(entry="join", args=(*outputs, buffers))),
        scratch=(stretch * prod(problem.batch) * limits.units,),
    )


FAMILY = Family("decode", space, build)
