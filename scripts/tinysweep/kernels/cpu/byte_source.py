"""Turns a file that ends in byte_output.h into a source."""

from collections.abc import Mapping

from tinysweep.core.problem import Fused
from tinysweep.core.program import Limits
from tinysweep.kernels.cpu.source import FLOAT_BYTES, LINE_FLOATS, source
from tinysweep.kernels.quantised import before_rounding

LINE_BYTES = LINE_FLOATS * FLOAT_BYTES


def byte_source(file: str, problem: Fused, limits: Limits, defines: Mapping[str, int | str]) -> str:
    unrounded, zero = before_rounding(problem)
    return source(file, unrounded, limits, {**defines, "OUT_ZERO": zero})
