"""A workload as it is deployed: an ordered cover by regions, each with its program, on one arena."""

from bisect import insort
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from tinysweep.core.program import Frozen, Program
from tinysweep.core.records import Record

ARENA, PREPARED = -1, -2  # the storages for what is dead between runs, and for what set-up launches fill
ALIGNMENT = 4096  # candidates were proved on buffers that start a page


class Span(NamedTuple):
    storage: int  # the model's own number for it, or ARENA or PREPARED
    offset: int
    size: int  # bytes


class PlanStep(Frozen):
    region: int
    code: str  # of its program
    spans: tuple[Span, ...]  # the program's buffers, then its scratch


class Plan(Record):
    """Every step's set-up launches run once. Then a run is every step's launches, in order."""

    FORMAT = "tinysweep.plan"

    steps: tuple[PlanStep, ...] = ()  # none where the workload was not run whole
    programs: dict[str, Program] = {}
    storages: dict[int, int] = {}  # sizes in bytes


def best_cover(options: Sequence[tuple[Sequence[int], float]]) -> list[int]:
    """Which options gain the most together, with no kernel in two. Each has its kernels' places and its gain."""
    # The best choice so far for each set of later kernels that it takes. Regions are short, so those sets are few.
    best: dict[frozenset[int], tuple[float, tuple[int, ...]]] = {frozenset(): (0, ())}
    for number in sorted(range(len(options)), key=lambda number: min(options[number][0])):
        places, gain = options[number]
        reached: dict[frozenset[int], tuple[float, tuple[int, ...]]] = {}
        for taken, (total, chosen) in best.items():
            ahead = frozenset(place for place in taken if place >= min(places))
            choices = [(ahead, (total, chosen))]
            if gain > 0 and ahead.isdisjoint(places):
                choices.append((ahead.union(places), (total + gain, (*chosen, number))))
            for state, choice in choices:
                reached[state] = max(choice, reached.get(state, choice))
        best = reached
    return sorted(max(best.values())[1])


def aligned_size(size: int) -> int:
    return -(-max(size, 1) // ALIGNMENT) * ALIGNMENT


def arena_offsets(lives: Mapping[object, tuple[int, int, int]]) -> dict[object, int]:
    """From each buffer's first step, last step and size. The lowest free place is likely still in the cache."""
    offsets: dict[object, int] = {}
    alive: list[tuple[int, int, int]] = []  # start, end and last step
    for name, (first, last, size) in sorted(lives.items(), key=lambda item: (item[1][0], -item[1][2])):
        alive, start = [each for each in alive if each[2] >= first], 0
        for begin, end, _ in alive:
            if start + size <= begin:
                break
            start = end
        offsets[name] = start
        insort(alive, (start, start + aligned_size(size), last))
    return offsets
