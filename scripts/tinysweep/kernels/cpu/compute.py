"""Packs a computed factor, by compute.c."""

from pathlib import Path

from tinysweep.core.problem import Expression
from tinysweep.core.program import Launch, Limits, on_threads
from tinysweep.kernels.computed import Computer
from tinysweep.kernels.cpu.source import threads_for
from tinysweep.kernels.family import Defines

RUN = 1024  # whole vectors of any width


def _launch(
    entry: str, args: tuple[int, ...], expression: Expression, element_bytes: int, limits: Limits
) -> tuple[Launch, Defines]:
    return on_threads(entry, args, threads_for(expression.size, limits)), {"COMPUTE_RUN": RUN}


COMPUTER = Computer(Path(__file__).with_name("compute.c"), _launch)
