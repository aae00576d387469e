"""Joins a region's kernels into one graph of terms, over the axes that they share."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate
from typing import NamedTuple, TypeVar

from tinysweep.core.dtypes import ROUNDINGS
from tinysweep.core.problem import Operand, Position, Step
from tinysweep.graph.ast import Ast
from tinysweep.graph.axes import Unmatched
from tinysweep.graph.match.body import Body, read_body
from tinysweep.graph.match.reading import Loop

REDUCTIONS = ("sum", "largest")
MOST_TERMS = 400  # graphs are walked by recursion
Axes = frozenset[int]
Strides = tuple[int, ...]
T = TypeVar("T")


@dataclass(frozen=True, eq=False)
class Term:
    """A step, a `load`, a `position` or a `const`. Equal terms are one object.

    A guarded load's arguments are where it is valid, its index, that one's stride, and the size of its buffer.
    """

    op: str
    args: tuple["Term", ...] = ()
    view: Operand | None = None  # of a load or a position
    number: float | None = None
    axes: Axes = frozenset()  # those that it varies along
    reduced: Axes = frozenset()

    @property
    def bare(self) -> "Term":
        """Before its roundings."""
        return self.args[0].bare if self.op in ROUNDINGS else self

    def upstream(self) -> list["Term"]:
        """Itself too."""
        seen, pending = {self: None}, [self]
        while pending:
            fresh = [arg for arg in dict.fromkeys(pending.pop().args) if arg not in seen]
            seen |= dict.fromkeys(fresh)
            pending += fresh
        return list(seen)

    @property
    def reductions(self) -> list["Term"]:
        return [term for term in self.upstream() if term.op in REDUCTIONS]


class _Access(NamedTuple):
    kernel: int
    number: int


def moving(strides: Sequence[int]) -> Axes:
    return frozenset(axis for axis, stride in enumerate(strides) if stride)


def _cut(loop: Loop, access: int, cuts: set[int]) -> Iterator[Loop]:
    """In parts that start at each of these strides of one access."""
    stride = loop.strides[access]
    for cut in sorted(cuts):
        if 0 < stride < cut < stride * loop.size and cut % stride == 0 and loop.size % (inner := cut // stride) == 0:
            yield replace(loop, size=inner)
            loop, stride = Loop(loop.size // inner, tuple(each * inner for each in loop.strides)), cut
    yield loop


def _shared_axes(bodies: Sequence[Body], links: Mapping[_Access, _Access]) -> list[dict[int, Loop]]:
    """Each kernel's loops by axis. A reader must walk a buffer just as its writer did, once loops are cut alike."""
    loops, count = [list(body.loops) for body in bodies], -1
    while count < (count := sum(map(len, loops))):
        for pair in links.items():
            cuts = {loop.strides[number] for kernel, number in pair for loop in loops[kernel]}
            for kernel, number in pair:
                loops[kernel] = [part for loop in loops[kernel] for part in _cut(loop, number, cuts)]
    firsts, names = list(accumulate(map(len, loops), initial=0)), list(range(count))
    for pair in links.items():
        read, written = (
            sorted((loop.strides[n], loop.size, at) for at, loop in enumerate(loops[k], firsts[k]) if loop.strides[n])
            for k, n in pair
        )
        if [each[:2] for each in read] != [each[:2] for each in written]:
            raise Unmatched("a kernel does not read another's result as it was written")
        for (_, _, one), (_, _, other) in zip(read, written, strict=True):
            names = [names[other] if name == names[one] else name for name in names]
    axes = [sorted(set(names)).index(name) for name in names]
    named = [dict(zip(axes[first:], own, strict=False)) for first, own in zip(firsts, loops, strict=False)]
    if sum(map(len, named)) < count:
        raise Unmatched("a kernel reads another's result along two axes")
    return named


class Flow:
    """`stores` has each kernel's output and value. Buffers have the region's numbers. Raises Unmatched."""

    def __init__(self, asts: Sequence[Ast], slots: Sequence[Sequence[int]]) -> None:
        bodies, links, writers = list(map(read_body, asts)), dict[_Access, _Access](), dict[int, _Access]()
        if sum(len(body.steps) for body in bodies) > MOST_TERMS:
            raise Unmatched("it is too long")
        for kernel, body in enumerate(bodies):
            buffers = [None if access.slot is None else slots[kernel][access.slot] for access in body.accesses]
            own = {_Access(kernel, n): writers[b] for n, b in enumerate(buffers) if b is not None and b in writers}
            for (_, number), (writer, _) in own.items():
                if body.accesses[number].guard or body.accesses[number].offset != bodies[writer].accesses[-1].offset:
                    raise Unmatched("a kernel does not read another's result as it was written")
            if kernel and not own:
                raise Unmatched("a kernel reads nothing of those before it")
            links |= own
            writers[slots[kernel][asts[kernel].outputs[0]]] = _Access(kernel, len(buffers) - 1)
        named = _shared_axes(bodies, links)
        self.sizes = [size for _, size in sorted({(axis, loop.size) for own in named for axis, loop in own.items()})]
        self._terms: dict[object, Term] = {}
        self.stores: list[tuple[Operand, Term]] = []
        for kernel, body in enumerate(bodies):
            given = {f"e{n}": self.stores[writer.kernel][1] for (k, n), writer in links.items() if k == kernel}
            self.stores.append(self._join(body, named[kernel], slots[kernel], given))

    def term(self, op: str, *args: Term | float, view: Operand | None = None, reduced: Axes = frozenset()) -> Term:
        terms = tuple(arg if isinstance(arg, Term) else self.constant(arg) for arg in args)
        axes = moving(view.strides if view else ()).union(*(term.axes for term in terms)) - reduced
        key = op, frozenset(terms) if op in ("add", "mul") else terms, view, reduced
        return self._terms.setdefault(key, Term(op, terms, view, None, axes, reduced))

    def constant(self, number: float) -> Term:
        return self._terms.setdefault(repr(number), Term("const", number=number))

    def _replaced(self, term: Term, known: dict[Term, Term]) -> Term:
        if term not in known:
            args = (self._replaced(arg, known) for arg in term.args)
            known[term] = self.term(term.op, *args, view=term.view, reduced=term.reduced) if term.args else term
        return known[term]

    def _whole_lookup(self, term: Term, reduced: Axes) -> Term | None:
        """tinygrad looks up in a long table by summing a look-up in each of its parts, all but one of which give 0."""
        if term.bare.op != "where" or term.bare.args[2].number != 0 or (inside := term.bare.args[0]).op != "and":
            return None
        below, above = sorted(inside.args, key=lambda test: test.op)
        if len(reduced) != 1 or (below.op, above.op) != ("less", "not") or above.args[0].op != "less":
            return None
        (index, end), (same, start), [axis] = below.args, above.args[0].args, reduced
        if index is not same or index.axes & reduced or {start.op, end.op} != {"position"} or start.axes != reduced:
            return None
        assert start.view
        first, step = start.view.offset, start.view.strides[axis]
        if step < 0 or end.view != start.view.model_copy(update={"offset": first + step}):
            return None
        whole = self.term(
            "and",
            self.term("not", self.term("less", index, float(first))),
            self.term("less", index, float(first + step * self.sizes[axis])),
        )
        result = self._replaced(term, {inside: whole})
        return None if result.axes & reduced else result

    def _join(
        self, body: Body, loops: Mapping[int, Loop], slots: Sequence[int], known: dict[str, Term]
    ) -> tuple[Operand, Term]:
        def view(number: int) -> Operand:
            access = body.accesses[number]
            strides = tuple(loops[axis].strides[number] if axis in loops else 0 for axis in range(len(self.sizes)))
            buffer = 0 if access.slot is None else slots[access.slot]
            return Operand(buffer=buffer, dtype=access.dtype, strides=strides, offset=access.offset)

        def find(name: str | float) -> Term:
            if not isinstance(name, str):
                return self.constant(name)
            if name not in known:
                access = body.accesses[number := int(name[1:])]
                kind = "position" if access.slot is None else "load"
                known[name] = self.term(kind, *map(find, access.guard or ()), view=view(number))
            return known[name]

        for number, step in enumerate(body.steps):
            args = list(map(find, step.args))
            reduced = args.pop().axes if step.op in REDUCTIONS else frozenset()
            whole = self._whole_lookup(args[0], reduced) if step.op == "sum" else None
            known[f"t{number}"] = whole or self.term(step.op, *args, reduced=reduced)
        return view(len(body.accesses) - 1), find(body.result)


class Listing:
    """Terms as loads, positions and steps again, with strides along other axes."""

    def __init__(self, restride: Callable[[Strides], Strides]) -> None:
        self._restride = restride
        self.names: dict[Term, str] = {}
        self.loads: list[tuple[Operand, tuple[str | float, ...]]] = []  # each with its guard, if it has one
        self.positions: list[Position] = []
        self.steps: list[Step] = []

    def moved(self, view: Operand) -> Operand:
        return view.model_copy(update={"strides": self._restride(view.strides)})

    def step(self, op: str, *args: str | float) -> str:
        return _listed("t", self.steps, Step.model_validate({"op": op, "args": args}))

    def name(self, term: Term) -> str | float:
        if term.number is not None:
            return term.number
        if term not in self.names:
            args = tuple(map(self.name, term.args))
            if term.view is None:
                self.names[term] = self.step(term.op, *args)
            elif term.op == "load":
                self.names[term] = _listed("e", self.loads, (self.moved(term.view), args))
            else:
                position = Position(strides=self._restride(term.view.strides), offset=term.view.offset)
                self.names[term] = _listed("p", self.positions, position)
        return self.names[term]

    def value(self, term: Term) -> str:
        """A name even for a number."""
        name = self.name(term)
        return name if isinstance(name, str) else self.step("mul", name, 1.0)


def _listed(prefix: str, items: list[T], item: T) -> str:
    if item not in items:
        items.append(item)
    return f"{prefix}{items.index(item)}"
