"""Translates elementwise arithmetic whose loads and masks may be any formula of the loops."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import NamedTuple

from tinysweep.core.dtypes import DTYPES, DtypeName
from tinysweep.core.indexed import Gather, IndexedAccess, Scatter
from tinysweep.core.problem import COMPUTED, RowOp
from tinysweep.graph.ast import INVALID, Ast, is_float
from tinysweep.graph.axes import Unmatched
from tinysweep.graph.match.formula import TRUE, Counter, Formula, Formulas, IndexListing, applied, count
from tinysweep.graph.match.steps import Translation, Value


class Reach(NamedTuple):
    """An access, as formulas."""

    buffer: int
    dtype: DtypeName
    size: int
    address: Formula
    valid: Formula = TRUE
    as_bits: bool = False


class Gathering(Translation):
    def __init__(self, ast: Ast, subject: str, ranges: Mapping[int, Formula], constants: Collection[int]) -> None:
        super().__init__(ast, subject)
        self.formulas, self._constants = Formulas(ast, ranges), constants
        self.reaches: list[Reach] = []
        self._positions: list[Formula] = []
        self._guard = TRUE

    def reach(self, index: int) -> Reach:
        size, dtype = self._ast.buffers[slot := self._ast.slot(index)]
        if dtype not in DTYPES:
            raise Unmatched(f"{self._subject} has {dtype}")
        return Reach(slot, DTYPES[dtype].name, size, *self.formulas.address(index))

    def load(self, reach: Reach) -> str:
        self.reaches.append(reach)
        return f"e{len(self.reaches) - 1}"

    def _position(self, formula: Formula) -> str:
        self._positions.append(formula)
        return f"p{len(self._positions) - 1}"

    def truths(self, masks: Iterable[tuple[int, bool]]) -> list[Formula]:
        """Whether each condition has the value that is given with it."""
        return [self.formulas(c) if holds else applied("unequal", self.formulas(c), TRUE) for c, holds in masks]

    def finish(self, place: int, dtype: str, masks: Iterable[Formula] = ()) -> None:
        """Makes a node's value the last step's, with zero where a mask fails."""
        value = self.value(place, dtype)
        for mask in (mask for mask in masks if mask != TRUE):
            value = self.emit("where", self._position(mask), value, 0.0)
            self._guard = applied("and", self._guard, mask)
        if value != (f"t{len(self.steps) - 1}" if self.steps else "e0"):
            self.emit("mul", value, 1.0)

    def _translate(self, place: int) -> Value:
        ast, node = self._ast, self._ast.nodes[place]
        if node.op == "INDEX":
            self._spans[place] = DTYPES[(reach := self.reach(place)).dtype].span or (0, 0)
            return self.load(reach)
        if node.op == "WHERE" and ast.nodes[node.src[2]].arg == INVALID:  # a branch that is never taken
            return self._operand(node.src[1], node.dtype)
        if node.op == "CMPNE" and all(ast.nodes[source][:2] == ("INDEX", "int32") for source in node.src):
            return self.emit("differs", *(self.load(self.reach(s)._replace(as_bits=True)) for s in node.src))
        if ast.ranges[place] and not is_float(node.dtype):
            above = (ast.nodes[source] for source in ast.upstream([place], through_addresses=False))
            if not any(each.op == "INDEX" or is_float(each.dtype) for each in above):
                self._spans[place] = (0, 1) if node.dtype == "bool" else DTYPES["int32"].span or (0, 0)
                return self._position(self.formulas(place))
        return super()._translate(place)

    @property
    def counters(self) -> frozenset[Counter]:
        return self.uneven().union(*(reach.address.counters for reach in self.reaches))

    def uneven(self, *more: Reach) -> frozenset[Counter]:
        """The counters that cannot be the channel."""
        reaches = [*self.reaches, *more]
        backwards = (
            term for r in reaches for term, times in r.address.terms if isinstance(term, Counter) and times < 0
        )
        masks = [*self._positions, *(reach.valid for reach in reaches)]
        return frozenset(backwards).union(*(r.address.uneven for r in reaches), *(mask.counters for mask in masks))

    def access(self, reach: Reach, listing: IndexListing, channel: Counter | None) -> IndexedAccess:
        return IndexedAccess(
            buffer=reach.buffer,
            dtype=reach.dtype,
            size=reach.size,
            address=listing(reach.address),
            step=int(reach.address.slope(channel)),
            valid=listing(reach.valid),
            constant=reach.buffer != COMPUTED and reach.buffer in self._constants,
            as_bits=reach.as_bits,
        )

    def gather(self, listing: IndexListing, taps: Sequence[Counter], channel: Counter | None) -> Gather:
        loads = tuple(self.access(reach, listing, channel) for reach in self.reaches)
        positions, guard = tuple(map(listing, self._positions)), listing(self._guard)
        sizes = {"taps": count(taps), "channels": channel.size if channel else 1}
        return Gather(
            index=tuple(listing.steps), loads=loads, positions=positions, steps=tuple(self.steps), guard=guard, **sizes
        )


def longest(counters: Iterable[Counter], but: Collection[Counter]) -> Counter | None:
    return max((each for each in counters if each not in but), key=lambda each: each.size, default=None)


def by_slope(counters: Iterable[Counter], address: Formula) -> list[Counter]:
    """The one that moves the address least comes last, where the lanes are."""
    return sorted(counters, key=lambda each: (-abs(address.slope(each)), each.name))


def scatter(
    value: Gathering, out: Reach, terms: Gathering | None = None, taps: Sequence[Counter] = (), fold: RowOp = "sum"
) -> Scatter:
    counters = by_slope(out.address.counters | out.valid.counters, out.address)
    channel = longest(counters[:-1], value.uneven(out) | (terms.uneven() if terms else frozenset()))
    lanes = [each for each in counters if each != channel]
    stored = value.access(out, listing := IndexListing({"lane": lanes}), channel)
    folded = terms and terms.gather(IndexListing({"lane": lanes, "tap": taps}), taps, channel)
    return Scatter(lanes=count(lanes), value=value.gather(listing, (), channel), out=stored, terms=folded, fold=fold)
