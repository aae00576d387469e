"""Spatial pooling, resizing, concatenation and padding, by scatter.c.

With few channels, working out the addresses limits it.
"""

from pathlib import Path

from tinysweep.core.indexed import ScatterKernel
from tinysweep.core.program import Limits, Program
from tinysweep.kernels.cpu.source import lanes, threaded
from tinysweep.kernels.family import Family, Params, specialise
from tinysweep.kernels.gathers import accesses_of, buffers_of, scatter_defines


def build(problem: ScatterKernel, limits: Limits, params: Params, buffers: int) -> Program:
    defines = {"LANES": lanes(limits), **params, **scatter_defines("ONLY", problem.scatter)}
    launch = threaded("scatter", limits, *buffers_of(accesses_of(problem.scatter)))
    return Program(source=specialise(Path(__file__).with_name("scatter.c"), defines), launches=(launch,))


FAMILY = Family("scatter", lambda problem, limits: [{"CHANNELS_TOGETHER": count} for count in (128, 32)], build)
