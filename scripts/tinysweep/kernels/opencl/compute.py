"""Packs a computed factor, by compute.cl."""

from pathlib import Path

from tinysweep.core.problem import Expression
from tinysweep.core.program import Launch, Limits
from tinysweep.kernels.computed import Computer
from tinysweep.kernels.family import Declined, Defines
from tinysweep.kernels.opencl.elements import require_known_types
from tinysweep.kernels.reach import require_int_loads
from tinysweep.kernels.rounding import ceil_div

THREADS = 64


def _launch(
    entry: str, args: tuple[int, ...], expression: Expression, element_bytes: int, limits: Limits
) -> tuple[Launch, Defines]:
    threads = min(THREADS, limits.local_threads)
    groups = ceil_div(expression.size, threads)
    return Launch(entry=entry, args=args, global_size=(groups, 1, 1), local_size=(threads, 1, 1)), {}


def _check(expression: Expression) -> None:
    if expression.positions:
        raise Declined("its result depends on positions")
    require_int_loads(expression)
    require_known_types(expression.loads, expression.steps)


COMPUTER = Computer(Path(__file__).with_name("compute.cl"), _launch, _check)
