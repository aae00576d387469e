"""The patches through which each open `tuned` block sees tinygrad's schedules."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any
from unittest.mock import patch
from weakref import WeakKeyDictionary, WeakSet

from tinygrad import Tensor
from tinygrad.engine import jit, realize
from tinygrad.uop.ops import Ops, UOp

from tinysweep.bridge.patches import shared
from tinysweep.bridge.substitution.calls import Miss, Substitution, is_winner, kernel_name

_captured_inside: WeakKeyDictionary[UOp, bool] = WeakKeyDictionary()  # TinyJits' programs: whether they have winners
CAPTURED_OUTSIDE = "its TinyJit was captured outside `tinysweep.tuned`, so it has no winners: call its `reset()`"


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


_open: list[Block] = []
_entered: ContextVar[tuple[Block, ...]] = ContextVar("entered", default=())


def _blocks() -> list[Block]:
    """This thread's or task's own, the innermost first. One that has none, such as a worker, is served by all."""
    return [block for block in _entered.get() if block in _open][::-1] or _open[::-1]


def _kernels(linear: UOp) -> list[UOp]:
    calls = (uop for uop in linear.toposort(enter_calls=True) if uop.op is Ops.CALL)
    return [call for call in calls if call.src[0].op is Ops.PROGRAM and not is_winner(call.src[0])]


@shared
@contextmanager
def _hooked() -> Iterator[None]:
    """tinygrad has no hook between scheduling and lowering, where a kernel is still an AST."""
    lower, lower_jit, replay = realize.lower_and_compile, jit.jit_lower, jit.CapturedJit.__call__
    read = Tensor._buffer

    def lower_the_rest(linear: UOp) -> UOp:
        for block in _blocks():
            linear, hits, missed = block.substitution.apply(linear)
            block.applied.hits += hits
            block.applied.missed += missed
        return lower(linear)

    def lower_and_note(*arguments: Any) -> UOp:
        before = [(block.applied, block.applied.hits, block.applied.misses) for block in _blocks()]
        linear: UOp = lower_jit(*arguments)
        _captured_inside[linear] = any(applied.hits > hits for applied, hits, _ in before)
        for miss in (miss for applied, _, misses in before for miss in applied.missed[misses:]):
            miss.once = False
        return linear

    def check_and_replay(captured: jit.CapturedJit[Any], *arguments: Any) -> Any:
        """A TinyJit that was captured earlier has no ASTs left, and would run its old kernels without a word."""
        for block in _blocks():
            block.replayed_winners |= _captured_inside.get(linear := captured._linear, False)
            if linear not in _captured_inside and linear not in block.reported:
                block.reported.add(linear)
                block.applied.missed += [Miss(kernel_name(call), CAPTURED_OUTSIDE) for call in _kernels(linear)]
                warnings.warn(f"this call is not tuned: {CAPTURED_OUTSIDE}", stacklevel=4)
        return replay(captured, *arguments)

    def realize_and_read(tensor: Tensor) -> Any:
        """`numpy()` fuses a view into the kernel before it, and `realize()`, which is what was swept, does not."""
        view, base = tensor.uop, tensor.uop.base
        lazy = view is not base and not (base.is_virtual or base.has_buffer_identity() or realize.capturing)
        # Reading a part computes only that part, which a winner for the whole would not beat.
        if (
            lazy
            and view.max_numel() >= base.max_numel()
            and any(b.substitution.ends_in_winner(tensor) for b in _blocks())
        ):
            tensor.realize()
        return read(tensor)

    with (
        patch.object(Tensor, "_buffer", realize_and_read),
        patch.object(realize, "lower_and_compile", lower_the_rest),
        patch.object(jit, "jit_lower", lower_and_note),
        patch.object(jit.CapturedJit, "__call__", check_and_replay),
    ):
        yield


@contextmanager
def substituting(substitution: Substitution, applied: Applied) -> Iterator[Block]:
    block = Block(substitution, applied)
    with _hooked():
        _open.append(block)
        _entered.set((*_entered.get(), block))
        try:
            yield block
        finally:
            _open.remove(block)
            _entered.set(tuple(each for each in _entered.get() if each in _open))
