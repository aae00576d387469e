"""The library under one budget: every first choice, and then turns for whatever can still gain the most."""

from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import suppress
from itertools import chain, islice

from tinysweep.config.strategies import Budget, LibraryDef
from tinysweep.core.candidate import Candidate
from tinysweep.core.files import write_atomically
from tinysweep.core.program import Program
from tinysweep.measure.standings import Standings
from tinysweep.measure.sweeper import Sweeper, prebuild
from tinysweep.measure.timing.verdict import cost
from tinysweep.pipeline.budgets import left_to_others
from tinysweep.strategies.library import candidates

LOOKED_AHEAD = 8  # candidates, for one that has no set-up
PER_BUILDER = 2  # candidates in a turn
Turn = dict[int, list[Candidate]]


def _has_setup(candidate: Candidate) -> bool:
    return isinstance(candidate.recipe, Program) and bool(candidate.recipe.setup)


def _first_choices(sweeper: Sweeper, rest: Iterator[Candidate]) -> tuple[list[Candidate], Iterator[Candidate]]:
    """The first, another for weights that may change, and those that the journal holds. Also gives the others."""
    first = list(islice(rest, 1))
    ahead = list(islice(rest, None if sweeper.journalled else LOOKED_AHEAD * any(map(_has_setup, first))))
    first += [each for each in ahead if not _has_setup(each)][: any(map(_has_setup, first))]
    first += [each for each in ahead if each.config in sweeper.journalled and each not in first]
    return first, chain((each for each in ahead if each not in first), rest)


def _hint(budget: Budget, sweeper: Sweeper) -> str:
    with suppress(OSError):
        return (budget.hints / sweeper.kernel.key).read_text("utf-8", "replace")
    return ""


def _next_turn(
    gains: dict[int, float], waiting: dict[int, Iterator[Candidate]], tried: Counter[int], size: int
) -> Turn:
    """Each try goes to the largest gain for each try so far."""
    turn: Turn = {}
    while (open_ones := gains.keys() & waiting.keys()) and sum(map(len, turn.values())) < size:
        index = max(sorted(open_ones), key=lambda index: gains[index] / tried[index])
        if candidate := next(waiting[index], None):
            turn.setdefault(index, []).append(candidate)
            tried[index] += 1
        else:
            del waiting[index]
    return turn


def take_turns(
    definition: LibraryDef, sweepers: Mapping[int, Sweeper], standings: Standings, budget: Budget
) -> set[int]:
    """Gives the kernels that still had candidates. The sweepers share one clock."""
    firsts = {
        i: _first_choices(each, candidates(definition, each, _hint(budget, each))) for i, each in sweepers.items()
    }
    turn = {index: first for index, (first, _) in firsts.items() if first}
    served, waiting = list(turn), {index: firsts[index][1] for index in turn}
    tried = Counter({index: len(first) for index, first in turn.items()})
    while turn:
        prebuild([(sweepers[index], each) for index, own in turn.items() for each in own])
        for index, own in turn.items():
            (last := sweepers[index]).measure(own)
        gains = standings.gains()
        ours = sum(gains[index] for index in gains.keys() & waiting.keys())
        theirs = sum(left_to_others(gains, {*served}).values()) if budget.later else 0
        has_time = last.elapsed_s * (ours + theirs) < budget.seconds * ours
        turn = _next_turn(gains, waiting, tried, PER_BUILDER * last.builders) if has_time else {}
    for sweeper in (sweepers[index] for index in served):
        if best := min(
            (row for row in sweeper.rows.values() if row.status == "ok" and row.arithmetic == "plain"),
            key=cost,
            default=None,
        ):
            write_atomically(budget.hints / sweeper.kernel.key, best.config.encode())
    return {index for index, rest in waiting.items() if next(rest, None)}
