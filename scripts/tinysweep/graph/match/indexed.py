"""Reads any sum of products as a matrix product, whatever its addresses, and whatever is done with it afterwards."""

from collections.abc import Collection, Iterable, Sequence
from itertools import product

from tinysweep.core.dtypes import FLOATS
from tinysweep.core.indexed import IndexedProduct, Scatter
from tinysweep.core.problem import COMPUTED, RowOp
from tinysweep.graph.ast import INVALID, Ast
from tinysweep.graph.axes import SampledAxes, Unmatched
from tinysweep.graph.match.factor import is_padding
from tinysweep.graph.match.formula import Counter, Formula, Listing, applied, count, flat
from tinysweep.graph.match.gathers import Gathering, Reach, by_slope, longest, scatter
from tinysweep.graph.match.phases import Mask, Masked, Phases, find_phases

FOLDS: dict[object, RowOp] = {"ADD": "sum", "MAX": "largest"}
FEWEST_COLUMNS = 8
MOST_ELEMENTS = 1 << 28  # in a buffer or a matrix: addresses are int32, and the matrices are scratch


def _unmasked(ast: Ast, place: int) -> Masked:
    masks = []
    while (node := ast.nodes[place]).op == "WHERE":
        if ast.nodes[node.src[2]].arg == INVALID:  # a branch that is never taken
            place = node.src[1]
        elif is_padding(ast, place):
            holds = ast.constant(node.src[2]) == 0
            masks.append((node.src[0], holds))
            place = node.src[1 if holds else 2]
        else:
            break
    return Masked(place, tuple(masks))


def _loops(ast: Ast, *reduces: int) -> list[int]:
    return sorted(ast.upstream(s for place in reduces for s in ast.nodes[place].src[1:]) & set(ast.find("RANGE")))


class IndexedReading:
    """The innermost sum is the product. An outer sum of nothing else joins it, and any other reduction is a fold."""

    def __init__(self, ast: Ast, constants: Collection[int]) -> None:
        self._ast, self._constants = ast, constants
        reduces, stores = ast.find("REDUCE"), ast.find("STORE")
        if not reduces or len(stores) != 1 or (term := ast.product(reduces[0])) is None:
            raise Unmatched("it is not one sum of products")
        self._sum, *folds = reduces
        self._summed, self._masks, self._dtype = _loops(ast, self._sum), tuple[Mask, ...](), ast.nodes[term].dtype
        if folds and ast.nodes[folds[0]].arg == "ADD":
            inner, masks = _unmasked(ast, ast.nodes[folds[0]].src[0])
            if inner == self._sum:
                self._summed, self._masks, self._sum = _loops(ast, inner, folds[0]), masks, folds.pop(0)
        if len(folds) > 1 or any(self._sum not in ast.upstream([place]) for place in folds):
            raise Unmatched("it has several sums")
        if any(ast.nodes[place].dtype != "float32" or ast.nodes[place].arg not in FOLDS for place in reduces):
            raise Unmatched("it reduces otherwise than by a sum or a maximum of float32")
        if set(ast.inputs) & set(ast.outputs):
            raise Unmatched("it works in place")
        self._fold = folds[0] if folds else None
        self._factors = [_unmasked(ast, source) for source in ast.nodes[term].src]
        self._phases = self._all_phases()
        self._digits: dict[int, list[Counter]] = {place: [] for place in ast.find("RANGE")}
        for axis in reversed(SampledAxes(ast).axes):
            self._digits[axis.range].append(Counter(f"{axis.range}:{axis.scale}", axis.size))
        self._ranges = {place: flat(digits) for place, digits in self._digits.items()}

    def _all_phases(self) -> list[Phases]:
        found: list[Phases] = []
        for pair in product(sorted(self._ast.ranges[self._sum]), self._summed):
            is_free = all(set(pair).isdisjoint(each[:2]) for each in found)
            phases = find_phases(self._ast, self._factors, self._masks, *pair) if is_free else None
            if phases and all(each.weights == phases.weights for each in found):
                found.append(phases)
        return found

    def _counters(self, ranges: Iterable[int]) -> list[Counter]:
        return [digit for place in ranges for digit in self._digits[place]]

    def _factor(self, factor: int, side: int) -> Gathering:
        """As A, which is side 0, or as B, which also gets the masks of the whole product."""
        ranges = self._ranges | {place: new for each in self._phases for place, new in each.ranges[side].items()}
        value, masks = self._factors[factor]
        gathering = Gathering(self._ast, "a factor", ranges, self._constants)
        tests = ((gathering.formulas(place), holds) for place, holds in (*masks, *(self._masks if side else ())))
        truths = [test if holds else applied("unequal", test, Formula(number=1)) for test, holds in tests]
        gathering.finish(value, self._dtype, [*truths, *(each.valid[side] for each in self._phases)])
        if not gathering.reaches:
            raise Unmatched("it is not one sum of products")
        return gathering

    def _result(self, matrices: Sequence[Counter]) -> Scatter:
        ast, address = self._ast, Formula()
        renamed: dict[object, Formula] = {}
        for each in self._phases:
            renamed[each.pixel], renamed[each.phase] = divmod(self._ranges[each.place], each.phase.size)
        for counter, step in flat(matrices).terms:
            address += renamed.get(counter, Formula(((counter, 1),))) * step
        target, stored = ast.nodes[ast.find("STORE")[0]].src
        if (dtype := ast.nodes[target].dtype) not in FLOATS:
            raise Unmatched(f"it stores {dtype}")
        value, terms = (Gathering(ast, "its epilogue", self._ranges, self._constants) for _ in range(2))
        reader = value if self._fold is None else terms
        reader.names[self._sum] = reader.load(Reach(COMPUTED, "float32", count(matrices), address))
        if self._fold is None:
            value.finish(stored, dtype)
            return scatter(value, value.reach(target))
        fold, value.names[self._fold] = ast.nodes[self._fold], "acc"
        terms.finish(fold.src[0], fold.dtype)
        value.finish(stored, dtype)
        return scatter(value, value.reach(target), terms, self._counters(_loops(ast, self._fold)), FOLDS[fold.arg])

    def product(self, first: int) -> IndexedProduct:
        """With this factor as A."""
        a, b = self._factor(first, 0), self._factor(1 - first, 1)
        replaced = {each.tap for each in self._phases}
        summed = self._counters(each for each in self._summed if each not in replaced) + [p.term for p in self._phases]
        left, right, image = a.counters.difference(summed), b.counters.difference(summed), b.reaches[0].address
        batch, rows = (sorted(group, key=lambda each: each.name) for group in (left & right, left - right))
        columns, channel = by_slope(right - left, image), longest(summed, b.uneven())
        taps = by_slope((each for each in summed if each != channel), image)
        dense = [*batch, *rows, *taps, *filter(None, [channel])]
        return IndexedProduct(
            batch=count(batch),
            m=count(rows),
            n=count(columns),
            a=scatter(a, Reach(COMPUTED, "float32", count(dense), flat(dense))),
            b=b.gather(Listing({"batch": batch, "lane": columns, "tap": taps}), taps, channel),
            result=self._result([*batch, *rows, *columns]),
        )

    def best(self) -> IndexedProduct:
        """A is copied whole, so it is the factor with fewer elements."""
        return min(map(self.product, [each.weights for each in self._phases[:1]] or (0, 1)), key=lambda each: each.m)


def match_indexed(ast: Ast, constants: Collection[int] = ()) -> IndexedProduct:
    """Raises Unmatched with the reason."""
    found = IndexedReading(ast, constants).best()
    if found.n < FEWEST_COLUMNS:
        raise Unmatched("its factors share nearly every axis, so little is reused")
    sizes = (*(buffer.size for buffer in ast.buffers), found.batch * found.m * max(found.n, found.k))
    if max(sizes) > MOST_ELEMENTS:
        raise Unmatched("it is too large to gather")
    return found
