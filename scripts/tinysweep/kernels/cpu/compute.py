"""Packs a computed factor, by compute.c."""

from pathlib import Path

from tinysweep.core.problem import Expression
from tinysweep.core.program import Launch, Limits
from tinysweep.kernels.computed import Computer
from tinysweep.kernels.family import Defines
from tinysweep.kernels.rounding import ceil_div

RUN = 1024  # whole vectors of any width
PER_THREAD = 4096  # fewer elements are done before another thread would have started


def _launch(
    entry: str, args: tuple[int, ...], expression: Expression, element_bytes: int, limits: Limits
) -> tuple[Launch, Defines]:
    threads = min(limits.units, ceil_div(expression.size, PER_THREAD))
    launch = Launch(entry=entry, args=args, global_size=(threads, 1, 1), call="thread_and_count")
    return launch, {"COMPUTE_RUN": RUN}


COMPUTER = Computer(Path(__file__).with_name("compute.c"), _launch)
