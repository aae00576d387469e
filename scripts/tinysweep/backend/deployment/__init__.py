"""`tinysweep.tuned`: the user's own tinygrad program, with the winners in place of tinygrad's kernels."""

import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from unittest.mock import patch
from weakref import WeakKeyDictionary, WeakSet

from tinygrad import Tensor
from tinygrad.engine import jit, realize
from tinygrad.uop.ops import Ops, UOp

from tinysweep.backend.deployment.choice import choose
from tinysweep.backend.deployment.substitution import Miss, Substitution, is_winner, kernel_name
from tinysweep.backend.own_compiler import compilers_mended, shared
from tinysweep.winners import load_winners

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
class _Block:
    substitution: Substitution
    applied: Applied
    reported: WeakSet[UOp] = field(default_factory=WeakSet)
    replayed_winners: bool = False


_open: list[_Block] = []
_entered: ContextVar[tuple[_Block, ...]] = ContextVar("entered", default=())


def _blocks() -> list[_Block]:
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


def _why_no_hits(missed: list[Miss]) -> str:
    if not missed:
        return "no kernel was scheduled inside it, so realise the outputs there"
    miss = min(reversed(missed), key=lambda miss: miss.once)  # weights are made first, and once
    return f"it has {len(missed)} in `missed`, such as {miss.name}: {miss.cause}"


@contextmanager
def tuned(path: str | os.PathLike[str], *, device: str | None = None, relaxed: bool = False) -> Iterator[Applied]:
    """Inside the block, each kernel that has a winner runs as that winner.

    `path` is a results folder or its winners.json. `device` names one of the run's devices; by default it is the
    one that suits tinygrad's default device. `relaxed` admits winners that round differently, such as Strassen's.
    Raises UserError if the winners are for other hardware or another tinygrad. Warns if no winner was used.
    """
    winners = load_winners(Path(path).expanduser())
    with compilers_mended():
        name, runtimes = choose(winners, device, path)
        chosen = winners.devices[name]
        block = _Block(Substitution(chosen.plain | (chosen.relaxed if relaxed else {}), runtimes), Applied(name))
        with _hooked(), runtimes.installed():
            _open.append(block)
            _entered.set((*_entered.get(), block))
            try:
                yield block.applied
            finally:
                _open.remove(block)
                _entered.set(tuple(each for each in _entered.get() if each in _open))
    if not (block.applied.hits or block.replayed_winners or block.reported):
        warnings.warn(f"`tinysweep.tuned` used no winner of {path}: {_why_no_hits(block.applied.missed)}", stacklevel=3)
