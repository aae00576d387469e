"""Chooses the winners for a schedule: the fused regions that gain the most together, then each other kernel's own."""

from collections.abc import Callable, Container, Sequence
from functools import lru_cache
from typing import NamedTuple

from tinygrad.uop.ops import Ops, UOp

from tinysweep.bridge.substitution.offers import Offers
from tinysweep.bridge.substitution.schedules import ALIGNMENT, STORAGES, Argument, ReadCall
from tinysweep.bridge.substitution.weights import read_by_setup
from tinysweep.core.plan import best_cover
from tinysweep.core.winners import Winner
from tinysweep.graph.ast import Ast, Buffer
from tinysweep.graph.model import View
from tinysweep.graph.regions import Found, Scheduled, Wiring, find_regions

# A schedule without its buffers: each call's key, and the storage and offset of each of its views.
Shape = tuple[tuple[str | None, tuple[tuple[int, int], ...]], ...]
UNKNOWN = Buffer(0, "uint8")


class Placement(NamedTuple):
    """A winner in a schedule. It runs where its last kernel stood."""

    places: tuple[int, ...]
    wiring: Wiring
    winner: Winner
    arguments: tuple[Argument, ...]


def _is_plain(argument: Argument) -> bool:
    """Whether its storage and offset say which bytes it is."""
    return argument.offset is not None and [storage.device for storage in argument.storages] == [argument.uop.device]


class Cover:
    def __init__(self, offers: Offers, is_weight: Callable[[Argument], bool]) -> None:
        self._offers, self._is_weight, self._asts = offers, is_weight, dict[str, Ast]()
        self._regions = lru_cache(maxsize=256)(self._find)  # an eager model has the same schedule at every call

    def _best(self, wiring: Wiring, arguments: Sequence[Argument], packs: bool = False) -> Winner | None:
        if not all(argument.is_aligned for argument in arguments):
            return None
        read = set(wiring.outline.inputs) - set(wiring.outline.outputs) if packs else ()
        weights = frozenset(slot for slot in read if _is_plain(arguments[slot]) and self._is_weight(arguments[slot]))
        for winner in self._offers.winners(wiring, weights):
            if all(_is_plain(each) and self._is_weight(each) for each in read_by_setup(winner.program, arguments)):
                return winner
        return None

    def may_end_with(self, call: ReadCall) -> bool:
        return bool(
            call.wiring and (self._offers.ends_a_region(call.wiring.key) or self._best(call.wiring, call.arguments))
        )

    def why_missed(self, call: ReadCall) -> str:
        if not call.wiring:
            return call.obstacle
        if not self._offers.winners(call.wiring):
            return self._offers.why_none(call.wiring)
        if not all(argument.is_aligned for argument in call.arguments):
            return f"a buffer is a slice that is not aligned to {ALIGNMENT} bytes"
        return "its only winner has a set-up, and that would read a buffer that may change"

    def _find(self, shape: Shape, held: frozenset[int]) -> list[Found]:
        calls = []
        for key, places in shape:
            ast = self._asts[key] if key else None
            pairs = zip(places, ast.buffers if ast else [UNKNOWN] * len(places), strict=True)
            calls.append(Scheduled(ast, [View(storage=s, offset=offset, buffer=b) for (s, offset), b in pairs]))
        every = find_regions(calls, held, lambda found: self._offers.may_grow(found.wiring))
        return [found for found in every if self._offers.winners(found.wiring)]

    def _shape(self, calls: Sequence[ReadCall], numbers: dict[UOp, int]) -> Shape:
        """It fills in the storages' numbers."""
        shape = []
        for _, arguments, wiring, _ in calls:
            key = None
            if wiring and all(map(_is_plain, arguments)):
                self._asts[key := wiring.key] = wiring.asts[0]
            places = ((numbers.setdefault(s, len(numbers)), a.offset or 0) for a in arguments for s in a.storages)
            shape.append((key, tuple(places)))
        return tuple(shape)

    def _fused(self, calls: Sequence[ReadCall], held: Container[UOp]) -> list[Placement]:
        if not any(call.wiring and self._offers.may_grow(call.wiring) for call in calls):
            return []
        shape = self._shape(calls, numbers := dict[UOp, int]())
        # tinygrad does not count a buffer among the held ones if the schedule only takes a slice of it.
        sliced = {s for call in calls for a in call.arguments if a.uop.op not in STORAGES for s in a.storages}
        outliving = frozenset(n for s, n in numbers.items() if s.op is Ops.PARAM or s in held or s in sliced)
        options = []
        for places, wiring, _ in self._regions(shape, outliving):
            pairs = (zip(slots, calls[p].arguments, strict=True) for p, slots in zip(places, wiring.slots, strict=True))
            by_slot = {slot: argument for each in pairs for slot, argument in each}
            arguments = tuple(by_slot[slot] for slot in range(len(wiring.buffers)))
            if winner := self._best(wiring, arguments):
                options.append(Placement(places, wiring, winner, arguments))
        return [options[number] for number in best_cover([(step.places, step.winner.gain_us) for step in options])]

    def steps(self, calls: Sequence[ReadCall], held: Container[UOp], packs: bool) -> list[Placement]:
        """`held` are the buffers that outlive the schedule. With `packs`, no input can pass for a weight."""
        steps = self._fused(calls, held)
        taken = {place for step in steps for place in step.places}
        for place, (_, arguments, wiring, _) in enumerate(calls):
            if wiring and place not in taken and (winner := self._best(wiring, arguments, packs)):
                steps.append(Placement((place,), wiring, winner, arguments))
        return steps
