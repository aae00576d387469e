"""`tinysweep.tuned`: the user's own tinygrad program, with the winners in place of tinygrad's kernels."""

import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from unittest.mock import patch
from weakref import WeakSet

from tinygrad.engine import jit, realize
from tinygrad.uop.ops import Ops, UOp

from tinysweep.backend.deployment.choice import choose
from tinysweep.backend.deployment.substitution import Substitution, is_winner
from tinysweep.backend.own_compiler import compilers_mended
from tinysweep.winners import load_winners

_captured_inside: WeakSet[UOp] = WeakSet()  # TinyJits' programs, from any block


@dataclass
class Applied:
    """Counts of kernels, as tinygrad schedules them. Replaying a TinyJit schedules none."""

    device: str
    hits: int = 0
    misses: int = 0


def _kernels(linear: UOp) -> list[UOp]:
    calls = (uop for uop in linear.toposort(enter_calls=True) if uop.op is Ops.CALL)
    return [call for call in calls if call.src[0].op is Ops.PROGRAM and not is_winner(call.src[0])]


@contextmanager
def _substituting(substitution: Substitution, applied: Applied) -> Iterator[None]:
    """tinygrad has no hook between scheduling and lowering, where a kernel is still an AST."""
    lower = realize.lower_and_compile

    def lower_the_rest(linear: UOp) -> UOp:
        linear, hits, misses = substitution.apply(linear)
        applied.hits, applied.misses = applied.hits + hits, applied.misses + misses
        return lower(linear)

    with patch.object(realize, "lower_and_compile", lower_the_rest):
        yield


@contextmanager
def _watching_jits(applied: Applied) -> Iterator[None]:
    """A TinyJit that was captured earlier has no ASTs left, and would run its old kernels without a word."""
    lower, replay, reported = jit.jit_lower, jit.CapturedJit.__call__, WeakSet[UOp]()

    def lower_and_note(*arguments: Any) -> UOp:
        linear: UOp = lower(*arguments)
        _captured_inside.add(linear)
        return linear

    def check_and_replay(captured: jit.CapturedJit[Any], *arguments: Any) -> Any:
        if (linear := captured._linear) not in _captured_inside and linear not in reported:
            reported.add(linear)
            applied.misses += len(_kernels(linear))
            message = "this TinyJit was captured outside `tinysweep.tuned`, so it has no winners: call its `reset()`"
            warnings.warn(message, stacklevel=4)
        return replay(captured, *arguments)

    with patch.object(jit, "jit_lower", lower_and_note), patch.object(jit.CapturedJit, "__call__", check_and_replay):
        yield


@contextmanager
def tuned(path: str | os.PathLike[str], *, device: str | None = None, relaxed: bool = False) -> Iterator[Applied]:
    """Inside the block, each kernel that has a winner runs as that winner.

    `path` is a results folder or its winners.json. `device` names one of the run's devices; by default it is the
    one that suits tinygrad's default device. `relaxed` admits winners that round differently, such as Strassen's.
    Raises UserError if the winners are for other hardware or another tinygrad.
    """
    winners = load_winners(Path(path).expanduser())
    with compilers_mended():
        name, runtimes = choose(winners, device, path)
        chosen, applied = winners.devices[name], Applied(name)
        substitution = Substitution(chosen.plain | (chosen.relaxed if relaxed else {}), runtimes)
        with _substituting(substitution, applied), _watching_jits(applied), runtimes.installed():
            yield applied
