"""The patches through which each open `tuned` block sees tinygrad's schedules."""

import warnings
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from typing import Any, TypeVar
from unittest.mock import patch
from weakref import WeakKeyDictionary

from tinygrad import Tensor, schedule
from tinygrad.engine import jit, realize
from tinygrad.tensor import transform_to_call
from tinygrad.uop.ops import Ops, UOp

from tinysweep.bridge.patches import shared
from tinysweep.bridge.substitution.blocks import (
    Applied,
    Block,
    JitWinners,
    frozen_weights,
    note_writes,
    opened,
    serving,
    substitute,
)
from tinysweep.bridge.substitution.calls import Substitution
from tinysweep.bridge.substitution.misses import Miss, kernel_name
from tinysweep.bridge.substitution.programs import is_winner
from tinysweep.bridge.substitution.runs import with_runs_joined
from tinysweep.bridge.substitution.schedules import still_needed
from tinysweep.bridge.substitution.weights import run_setup

T = TypeVar("T")
CAPTURED_OUTSIDE = "its TinyJit was captured outside `tinysweep.tuned`, so it has no winners: call its `reset()`"


_captured_inside: WeakKeyDictionary[UOp, JitWinners] = WeakKeyDictionary()  # by TinyJits' programs
_capture: ContextVar[JitWinners | None] = ContextVar("capture", default=None)
_paused, _only_looking = ContextVar("paused", default=False), ContextVar("only_looking", default=False)


def _kernels(linear: UOp) -> list[UOp]:
    calls = (uop for uop in linear.toposort(enter_calls=True) if uop.op is Ops.CALL)
    return [call for call in calls if call.src[0].op is Ops.PROGRAM and not is_winner(call.src[0])]


@contextmanager
def _setting(variable: ContextVar[T], value: T) -> Iterator[None]:
    token = variable.set(value)
    try:
        yield
    finally:
        variable.reset(token)


def unsubstituted() -> AbstractContextManager[None]:
    """For code that reads schedules: they keep their kernels, and no block counts them."""
    return _setting(_paused, True)


def _schedule_of(tensor: Tensor) -> UOp:
    """What `tensor.realize()` would run. The tensor stays as it is."""
    with _setting(_only_looking, True):
        linear: UOp = schedule.create_linear_with_vars(transform_to_call(UOp.sink(tensor.uop))[0])[0]
    return linear


@shared
@contextmanager
def _hooked() -> Iterator[None]:
    """Winners go in just before the memory planner, which lets buffers share memory that a region needs at once."""
    plan, plan_jit, prune = schedule.memory_plan_rewrite, jit.memory_plan_rewrite, jit.prune_linear
    lower_jit, replay = jit.jit_lower, jit.CapturedJit.__call__
    take_inputs: Any = jit._prepare_jit_inputs
    read = Tensor._buffer

    def substitute_and_plan(linear: UOp, held: set[UOp]) -> UOp:
        if _only_looking.get():
            return linear
        note_writes(linear, repeats=False)
        if _paused.get():
            return plan(linear, held)
        may_fuse = len(linear.src) > 1 and any(block.substitution.fuses for block in serving())
        linear, own = substitute(linear, still_needed(held) if may_fuse else held)
        return plan(linear, held | own)

    def substitute_and_plan_jit(linear: UOp, held: set[UOp]) -> UOp:
        note_writes(linear, repeats=True)
        linear, own = substitute(linear, held, _capture.get())
        return with_runs_joined(plan_jit(linear, held | own))

    def prune_and_substitute(linear: UOp, needed: set[UOp]) -> tuple[UOp, UOp]:
        """What `prune=True` takes out runs at once, and never meets the planner."""
        kept, once = prune(linear, needed)
        note_writes(once, repeats=False)
        return kept, substitute(once, {uop for uop in once.toposort() if uop.op is Ops.BUFFER})[0]

    def take_and_note_inputs(*arguments: Any) -> Any:
        """A TinyJit's first call is eager, and there its inputs would pass for weights."""
        taken = take_inputs(*arguments)
        for weights in frozen_weights():
            weights.note_changing(taken[0])
        return taken

    def lower_and_note(*arguments: Any) -> UOp:
        with _setting(_capture, capture := JitWinners()):
            linear: UOp = lower_jit(*arguments)
        _captured_inside[linear] = capture
        for block in (block for block in serving() if block.substitution.frozen):
            block.substitution.weights.note_jit(linear, capture.setup)
        return linear

    def check_and_replay(captured: jit.CapturedJit[Any], *arguments: Any) -> Any:
        """A TinyJit that was captured earlier has no ASTs left, and would run its old kernels without a word."""
        capture, blocks = _captured_inside.get(linear := captured._linear), serving()
        for block in blocks:
            if capture:
                block.replayed_winners |= capture.has_winners
            elif linear not in block.reported:
                block.reported.add(linear)
                block.applied.missed += [Miss(kernel_name(call), CAPTURED_OUTSIDE) for call in _kernels(linear)]
                warnings.warn(f"this call is not tuned: {CAPTURED_OUTSIDE}", stacklevel=4)
        setup = capture.setup if capture else []
        # A promise ends with its block, so a later one has the weights packed again.
        vouching = [weights for weights in frozen_weights() if weights.note_jit(linear, setup)]
        if setup and not any(block.substitution.weights in vouching for block in blocks):
            run_setup(setup)
        return replay(captured, *arguments)

    def realize_and_read(tensor: Tensor) -> Any:
        """`numpy()` fuses a view into the kernel before it, and `realize()`, which is what was swept, does not."""
        view, base = tensor.uop, tensor.uop.base
        lazy = view is not base and not (base.is_virtual or base.has_buffer_identity() or realize.capturing)
        # Reading a part computes only that part, which a winner for the whole would not beat.
        if lazy and view.max_numel() >= base.max_numel():
            linear = _schedule_of(tensor)
            if any(block.substitution.ends_in_winner(linear) for block in serving()):
                tensor.realize()
        return read(tensor)

    with (
        patch.object(Tensor, "_buffer", realize_and_read),
        patch.object(schedule, "memory_plan_rewrite", substitute_and_plan),
        patch.object(jit, "memory_plan_rewrite", substitute_and_plan_jit),
        patch.object(jit, "prune_linear", prune_and_substitute),
        patch.object(jit, "_prepare_jit_inputs", take_and_note_inputs),
        patch.object(jit, "jit_lower", lower_and_note),
        patch.object(jit.CapturedJit, "__call__", check_and_replay),
    ):
        yield


@contextmanager
def substituting(substitution: Substitution, applied: Applied) -> Iterator[Block]:
    with _hooked(), opened(Block(substitution, applied)) as block:
        yield block
