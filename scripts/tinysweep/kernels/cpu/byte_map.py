"""Elementwise kernels that store bytes, by byte_map.c."""

from math import prod

from tinysweep.core.integer import ByteMap
from tinysweep.core.program import Limits, Program, on_threads
from tinysweep.kernels.cpu.byte_source import byte_source
from tinysweep.kernels.cpu.source import lanes, threads_for
from tinysweep.kernels.family import Family, Params, output_buffers
from tinysweep.kernels.rounding import ceil_div

RUN = 1024  # four whole vectors of any width


def space(problem: ByteMap, limits: Limits) -> list[Params]:
    """The lanes may run along any axis that is contiguous somewhere."""
    shape, operands = problem.out_shape, (problem.out, *problem.extras)
    axes = [axis for axis, size in enumerate(shape) if size > 1 and any(each.strides[axis] == 1 for each in operands)]
    axes.sort(key=lambda axis: (shape[axis] < lanes(limits), problem.out.strides[axis]))
    return [{"AXIS": axis} for axis in axes or [len(shape) - 1]]


def build(problem: ByteMap, limits: Limits, params: Params, buffers: int) -> Program:
    size, length = prod(problem.out_shape), problem.out_shape[params["AXIS"]]
    shape, tasks = ", ".join(map(str, problem.out_shape)), size // length * ceil_div(length, RUN)
    text = byte_source(
        "byte_map.c", problem, limits, {"SHAPE": shape, "LENGTH": length, "RUN": RUN, "TASKS": tasks, **params}
    )
    launch = on_threads("map", output_buffers(problem), threads_for(size, limits))
    return Program(source=text, launches=(launch,))


FAMILY = Family("byte_map", space, build)
