"""What every CPU family needs to turn its C file into a program: the device's shape, launches and the output."""

from collections.abc import Mapping
from pathlib import Path

from tinysweep.core.problem import Fused
from tinysweep.core.program import Launch, Limits, on_threads
from tinysweep.kernels.family import epilogue_defines, out_defines, specialise
from tinysweep.kernels.rounding import ceil_div, round_up

FLOAT_BYTES = 4
LINE_FLOATS = 16
PIPES, LATENCY = 2, 4  # multiply-adds or loads that start in a cycle, and the cycles that a multiply-add takes
USUAL_CACHE_BYTES = (32 << 10, 512 << 10)
PER_THREAD = 4096  # fewer elements are done before another thread would have started


def even_step(total: int, most: int, multiple: int = 1) -> int:
    """The step, of about `most` at most, that cuts `total` into nearly equal parts."""
    return min(total, round_up(ceil_div(total, ceil_div(total, max(most, 1))), multiple))


def pieces(total: int, size: int) -> list[tuple[int, int]]:
    """The sizes of the tiles that cover `total`, each with its count."""
    return [(length, count) for length, count in ((size, total // size), (total % size, 1)) if length and count]


def lanes(limits: Limits) -> int:
    return max(4, limits.vector_bytes // FLOAT_BYTES)


def registers(limits: Limits) -> int:
    return max(16, limits.vector_registers)


def cache_floats(limits: Limits, level: int) -> int:
    """The capacity of L1 or L2. Virtual machines do not always report theirs."""
    known = limits.cache_bytes[level - 1] if len(limits.cache_bytes) >= level else 0
    return (known or USUAL_CACHE_BYTES[level - 1]) // FLOAT_BYTES


def threaded(entry: str, limits: Limits, *args: int) -> Launch:
    return on_threads(entry, args, limits.units)


def threads_for(elements: int, limits: Limits) -> int:
    """Of an elementwise kernel."""
    return min(limits.units, ceil_div(elements, PER_THREAD))


def source(file: str, problem: Fused, limits: Limits, defines: Mapping[str, int | str]) -> str:
    every = {"LANES": lanes(limits), **defines, **out_defines(problem.out), **epilogue_defines(problem)}
    return specialise(Path(__file__).with_name(file), every)
