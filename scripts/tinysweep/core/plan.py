"""A workload as it is deployed: an ordered cover by regions, each with its program, on one arena."""

from bisect import insort
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from tinysweep.core.program import Frozen, Limits, Program
from tinysweep.core.records import Record

ARENA, PREPARED = -1, -2  # the storages for what is dead between runs, and for what set-up launches fill
STOPS, TOKENIZER = "stop tokens", "tokenizer"  # a language model's plan has the first among its shared spans
PROMPT = ".prompt"  # ends the name of the workload that reads another's prompts
ALIGNMENT = 4096  # candidates were proved on buffers that start a page


class Span(NamedTuple):
    storage: int  # the model's own number for it, or ARENA or PREPARED
    offset: int
    size: int  # bytes


class Port(Frozen):
    """One of a model's inputs or outputs, as its caller sees it."""

    name: str
    dtype: str
    shape: tuple[int, ...] | None  # None where only its size is known
    span: Span
    fixed: bool = False  # an input whose values were used as the model was built, so that no others will do
    ends: tuple[int, int] | None = None  # a variable's least and greatest values
    direct: bool = False  # launches may use the caller's own array in its place


class Recorded(NamedTuple):
    """What an output should be, on the inputs that the weights file holds."""

    offset: int
    tolerance: float
    strays: int  # elements that may lie outside it


class WeightsIndex(Frozen):
    """Describes a weights file."""

    identity: str = ""  # a hash of its arrays and of their places
    size: int = 0
    offsets: dict[int, int] = {}  # of the storages that do not start as zeros
    recorded: tuple[Recorded, ...] = ()  # one for each output
    digests: dict[int, str] = {}  # of the storages that never change, where a model has a range of lengths


class Shared(Frozen):
    """A model's weights and state by name, so that another part of the same `origin` can work on them."""

    origin: str = ""
    spans: dict[str, Span] = {}
    parts: tuple[str, ...] = ()  # what their workloads' names add to this one's


class Stretch(Frozen):
    """The lengths that a plan serves: its arrays have the greatest, and shorter ones are padded with zeros."""

    least: int
    most: int
    inputs: dict[str, int]  # the axis of each that has the length
    outputs: dict[str, int]


class PlanStep(Frozen):
    region: int
    code: str  # of its program
    spans: tuple[Span, ...]  # the program's buffers, then its scratch


class Plan(Record):
    """Every step's set-up launches run once. Then a run is every step's launches, in order."""

    FORMAT = "tinysweep.plan"

    device: str = ""
    workload: str = ""
    hardware: str = ""
    limits: Limits = Limits(language="other")
    cc: str | None = None  # these two are the device's own
    index: int = 0
    steps: tuple[PlanStep, ...] = ()
    programs: dict[str, Program] = {}
    storages: dict[int, int] = {}  # sizes in bytes
    inputs: tuple[Port, ...] = ()
    outputs: tuple[Port, ...] = ()
    weights: WeightsIndex = WeightsIndex()
    unfit: str = ""  # why it cannot be loaded or exported
    relaxed: "Plan | None" = None  # where other arithmetic was faster still
    shared: Shared = Shared()
    stretch: Stretch | None = None
    parts: "tuple[Plan, ...]" = ()  # for prompts, or for shorter stretches. In results each is a workload of its own
    words: dict[int, tuple[int, ...]] = {}  # the parts' small constants that the weights file lacks, as int64

    @property
    def prompt(self) -> "Plan | None":
        return self.parts[0] if self.parts and not self.stretch else None

    @property
    def entries(self) -> tuple["Plan", ...]:
        return self, *self.parts

    @property
    def all_programs(self) -> dict[str, Program]:
        return {code: program for entry in self.entries for code, program in entry.programs.items()}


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
