"""The open `tuned` blocks, and which of them serve the thread or task that asks."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from weakref import WeakSet

from tinygrad.uop.ops import UOp

from tinysweep.bridge.substitution.calls import Substitution
from tinysweep.bridge.substitution.misses import Miss
from tinysweep.bridge.substitution.schedules import written
from tinysweep.bridge.substitution.weights import Weights


@dataclass
class Applied:
    """Kernels, as tinygrad schedules them. Replaying a TinyJit schedules none."""

    device: str
    hits: int = 0
    missed: list[Miss] = field(default_factory=list, repr=False)

    @property
    def misses(self) -> int:
        return len(self.missed)


@dataclass(eq=False)
class Block:
    substitution: Substitution
    applied: Applied
    reported: WeakSet[UOp] = field(default_factory=WeakSet)
    replayed_winners: bool = False


@dataclass
class JitWinners:
    """What a TinyJit got from the blocks that it was captured in."""

    has_winners: bool = False
    setup: list[UOp] = field(default_factory=list)


_open: list[Block] = []
_entered: ContextVar[tuple[Block, ...]] = ContextVar("entered", default=())


def serving() -> list[Block]:
    """This thread's or task's own, the innermost first. One that has none, such as a worker, is served by all."""
    return [block for block in _entered.get() if block in _open][::-1] or _open[::-1]


def frozen_weights() -> list[Weights]:
    """Of every open block, since one thread can write what another has packed."""
    return [block.substitution.weights for block in _open if block.substitution.frozen]


def substitute(linear: UOp, held: set[UOp], capture: JitWinners | None = None) -> tuple[UOp, set[UOp]]:
    """Through each block in turn. Also gives the buffers that they add."""
    own: set[UOp] = set()
    for block in serving():
        linear, hits, missed, buffers, setup = block.substitution.apply(linear, held)
        block.applied.hits += hits
        block.applied.missed += missed
        own.update(buffers)
        if capture:
            capture.has_winners |= hits > 0
            capture.setup += setup
            for miss in missed:
                miss.once = False
    return linear, own


def note_writes(linear: UOp, repeats: bool) -> None:
    """A weight is written once too, when it is made."""
    for weights in frozen_weights():
        storages = (storage for call in linear.src for storage in written(call))
        weights.note_changing(storage for storage in storages if repeats or storage.realized is not None)


@contextmanager
def opened(block: Block) -> Iterator[Block]:
    _open.append(block)
    _entered.set((*_entered.get(), block))
    try:
        yield block
    finally:
        _open.remove(block)
        _entered.set(tuple(each for each in _entered.get() if each in _open))
