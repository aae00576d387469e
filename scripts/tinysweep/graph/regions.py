"""Finds the kernels that one program may replace together. Tuning and deployment share it, and it needs no device."""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from tinysweep.core.program import Frozen
from tinysweep.graph.ast import Ast, Buffer, numpy_dtype, opaque
from tinysweep.graph.bounded import Array, Bounded
from tinysweep.graph.evaluate import Output, evaluate
from tinysweep.graph.model import View
from tinysweep.graph.quantised import rounded_to_bytes

REACH = 16  # places in the schedule, from one of a region's kernels to its next


class Wiring(Frozen):
    """What a region computes. Its program gets `buffers`, outputs first, and never sees the internals."""

    asts: tuple[Ast, ...]
    slots: tuple[tuple[int, ...], ...]  # for each kernel's buffers: a place in `buffers`, or an internal from -1 down
    buffers: tuple[Buffer, ...]

    @classmethod
    def of(cls, ast: Ast) -> Self:
        return cls(asts=(ast,), slots=(tuple(range(len(ast.buffers))),), buffers=ast.buffers)

    @cached_property
    def key(self) -> str:
        keys = [ast.key for ast in self.asts]
        return keys[0] if len(keys) == 1 else hashlib.sha256(f"{keys} {self.slots}".encode()).hexdigest()[:20]

    def gathered(self, slots_of: Callable[[Ast], Collection[int]]) -> set[int]:
        return {slots[slot] for ast, slots in zip(self.asts, self.slots, strict=True) for slot in slots_of(ast)}

    @cached_property
    def internals(self) -> dict[int, Buffer]:
        pairs = (zip(slots, ast.buffers, strict=True) for ast, slots in zip(self.asts, self.slots, strict=True))
        return {slot: buffer for each in pairs for slot, buffer in each if slot < 0}

    @cached_property
    def variable(self) -> tuple[int, int, int] | None:
        """Its slot, and its least and greatest values."""
        found = ((slots[-1], *ast.variable) for ast, slots in zip(self.asts, self.slots, strict=True) if ast.variable)
        return next(found, None)

    @property
    def bytes(self) -> int:
        """The least traffic. Of a table, only the rows that are looked up count."""
        touched = Counter[int]()
        for ast, slots in zip(self.asts, self.slots, strict=True):
            for index in ast.find("INDEX"):
                touched[slots[ast.slot(index)]] += ast.points(ast.ranges[index])
        return sum(each._replace(size=min(touched[slot], each.size)).bytes for slot, each in enumerate(self.buffers))

    @property
    def elements(self) -> int:
        """Those that its reference holds."""
        return sum(buffer.size for buffer in (*self.buffers, *self.internals.values()))

    @cached_property
    def outline(self) -> Ast:
        """An AST with the same buffers, inputs and outputs. A region of one is its own."""
        if len(self.asts) == 1:
            return self.asts[0]
        written = self.gathered(lambda ast: ast.outputs)
        read = self.gathered(lambda ast: ast.inputs) - written
        return opaque(self.key, self.buffers, sorted(read), sorted(written - self.internals.keys()))

    def evaluate(self, buffers: Sequence[Array], rounded: int | None = None) -> dict[int, Output]:
        """The kernels' references, composed: each reads the float64 values of those before it, and their errors.

        With `rounded`, it is the reference for `int8_activations`, which rounds that buffer first.
        """
        blank = {slot: np.zeros(size, numpy_dtype(dtype)) for slot, (size, dtype) in self.internals.items()}
        known: dict[int, Array | Bounded] = {**dict(enumerate(buffers)), **blank}
        known |= {} if rounded is None else {rounded: rounded_to_bytes(buffers[rounded])}
        outputs: dict[int, Output] = {}
        for ast, slots in zip(self.asts, self.slots, strict=True):
            for slot, output in evaluate(ast, [known[slot] for slot in slots]).items():
                known[slots[slot]] = Bounded(output.expected, output.error if output.error.any() else None)
                outputs[slots[slot]] = output
        return {slot: output for slot, output in outputs.items() if slot >= 0}


class Scheduled(NamedTuple):
    """One call of a schedule. With no AST, as for a copy, it may read and write all that it is given."""

    ast: Ast | None
    views: Sequence[View]

    def storages(self, written: bool = False) -> set[int]:
        return {self.views[slot].storage for slot in self.ast.outputs} if self.ast and written else self._all

    @property
    def _all(self) -> set[int]:
        return {view.storage for view in self.views}


class Found(NamedTuple):
    """A region in a schedule. It runs where its last kernel stood."""

    places: tuple[int, ...]
    wiring: Wiring
    views: tuple[View, ...]  # for `wiring.buffers`


def _commute(one: Scheduled, other: Scheduled) -> bool:
    return not (one.storages(written=True) & other.storages() or other.storages(written=True) & one.storages())


def _can_join(calls: Sequence[Scheduled], places: Sequence[int], place: int) -> bool:
    """A fused program may do its work in any order, so each storage is written once, and only then read."""
    new, members = calls[place], [calls[each] for each in places]
    if not new.ast:
        return False
    touched = {storage for member in members for storage in member.storages()}
    views = {view for member in (*members, new) for view in member.views}
    written = {storage for member in (*members, new) for storage in member.storages(written=True)}
    aliased = len([view for view in views if view.storage in written]) > len(written)
    rereads = any(new.views[slot].storage in new.storages(written=True) for slot in new.ast.inputs)
    if aliased or rereads or touched & new.storages(written=True):
        return False
    if len({member.views[-1] for member in (*members, new) if member.ast and member.ast.variable}) > 1:
        return False
    between = calls[places[-1] + 1 : place] if places else ()
    return not places or (bool(touched & new.storages()) and all(_commute(m, b) for m in members for b in between))


def find_regions(calls: Sequence[Scheduled], held: Collection[int], wanted: Callable[[Found], bool]) -> Iterator[Found]:
    """Every region of two kernels or more that is `wanted`, as each of its beginnings must be. They may overlap.

    `held` are the storages that outlive the schedule, and so cannot be internals.
    """
    users = defaultdict[int, set[int]](set)
    for place, call in enumerate(calls):
        for view in call.views:
            users[view.storage].add(place)

    def wired(places: tuple[int, ...]) -> Found:
        members = [(ast, views) for ast, views in (calls[place] for place in places) if ast]
        written = dict.fromkeys(views[slot] for ast, views in members for slot in ast.outputs)
        read = {views[slot] for ast, views in members for slot in ast.inputs}
        inside = [v for v in written if v in read and v.storage not in held and users[v.storage] <= set(places)]
        every = dict.fromkeys([*written, *(view for _, views in members for view in views)])
        outside = tuple(view for view in every if view not in inside)
        numbers = {view: slot for slot, view in enumerate(outside)} | {view: ~n for n, view in enumerate(inside)}
        wiring = Wiring(
            asts=tuple(ast for ast, _ in members),
            slots=tuple(tuple(numbers[view] for view in views) for _, views in members),
            buffers=tuple(view.buffer for view in outside),
        )
        return Found(places, wiring, outside)

    def grown(places: tuple[int, ...]) -> Iterator[Found]:
        for place in range(places[-1] + 1, min(len(calls), places[-1] + 1 + REACH)):
            if _can_join(calls, places, place) and wanted(found := wired((*places, place))):
                yield found
                yield from grown(found.places)

    for first in range(len(calls)):
        if _can_join(calls, (), first):
            yield from grown((first,))
