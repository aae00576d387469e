"""Packs a computed factor, by compute.cu."""

from math import gcd
from pathlib import Path

from tinysweep.core.problem import Expression
from tinysweep.core.program import Launch, Limits
from tinysweep.kernels import reach
from tinysweep.kernels.computed import Computer
from tinysweep.kernels.cuda import access
from tinysweep.kernels.family import Defines
from tinysweep.kernels.rounding import ceil_div

THREADS = 128


def _launch(
    entry: str, args: tuple[int, ...], expression: Expression, element_bytes: int, limits: Limits
) -> tuple[Launch, Defines]:
    width = gcd(expression.shape[-1], reach.VECTOR_BYTES // element_bytes)
    last = (len(expression.shape) - 1,)
    widths = (min(width, reach.vector_width(load, expression.shape, last)) for load in expression.loads)
    defines: Defines = {
        "COMPUTE_THREADS": THREADS,
        "COMPUTE_WIDTH": width,
        "COMPUTE_WIDTHS": ", ".join(f"e{number}_width = {each}" for number, each in enumerate(widths)),
    }
    blocks = ceil_div(expression.size // width, THREADS)
    return access.launch(entry, args, blocks, THREADS, overlaps=True), defines


COMPUTER = Computer(Path(__file__).with_name("compute.cu"), _launch, reach.require_int_loads)
