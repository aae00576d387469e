"""Reads any sum of products as a matrix product, whatever its addresses, and whatever is done with it afterwards.

It declines two products in one kernel, addresses that depend on data, and work in place. It also declines the image's
gradient of a strided convolution where the image's size is odd, since tinygrad then leaves the axes entangled.
"""

from collections.abc import Collection, Iterable, Sequence
from itertools import product

from tinysweep.core.indexed import IndexedProduct, Scatter
from tinysweep.core.problem import COMPUTED
from tinysweep.graph.ast import Ast
from tinysweep.graph.axes import Unmatched
from tinysweep.graph.match.formula import Counter, Formula, IndexListing, count, flat
from tinysweep.graph.match.gathers import Gathering, Reach, by_slope, longest, scatter
from tinysweep.graph.match.phases import Masked, Phases, find_phases, unmasked
from tinysweep.graph.match.scattered import MOST_ELEMENTS, digits_of, loops_of, stored

FEWEST_COLUMNS = 8
ONCE_COST = 0.25  # of a copy in every run: the last pass and the tiles still prefer many columns


def masked_product(ast: Ast, reduce: int) -> Masked | None:
    """The MUL that a sum runs over. tinygrad masks it where the sum's own result is padded afterwards."""
    term = unmasked(ast, ast.product(reduce) or ast.nodes[reduce].src[0])
    return term if ast.nodes[reduce].arg == "ADD" and ast.nodes[term.value].op == "MUL" else None


class IndexedReading:
    """The innermost sum is the product. An outer sum of nothing else joins it, and any other reduction is a fold."""

    def __init__(self, ast: Ast, constants: Collection[int]) -> None:
        self._ast, self._constants = ast, constants
        self._digits, reduces = digits_of(ast), ast.find("REDUCE")
        if not reduces or not (found := masked_product(ast, reduces[0])):
            raise Unmatched("it is not one sum of products")
        (self._sum, *folds), (term, self._masks) = reduces, found
        self._summed, self._dtype = loops_of(ast, self._sum), ast.nodes[term].dtype
        if folds and ast.nodes[folds[0]].arg == "ADD":
            inner, masks = unmasked(ast, ast.nodes[folds[0]].src[0])
            if inner == self._sum:
                self._summed, self._sum = loops_of(ast, inner, folds[0]), folds.pop(0)
                self._masks += masks
        if len(folds) > 1 or any(self._sum not in ast.upstream([place]) for place in folds):
            raise Unmatched("it has several sums")
        self._fold = folds[0] if folds else None
        self._factors = [unmasked(ast, source) for source in ast.nodes[term].src]
        self._phases = self._all_phases()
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
        truths = gathering.truths((*masks, *(self._masks if side else ())))
        gathering.finish(value, self._dtype, [*truths, *(each.valid[side] for each in self._phases)])
        if not gathering.reaches:
            raise Unmatched("it is not one sum of products")
        return gathering

    def _result(self, matrices: Sequence[Counter]) -> Scatter:
        address = Formula()
        renamed: dict[object, Formula] = {}
        for each in self._phases:
            renamed[each.pixel], renamed[each.phase] = divmod(self._ranges[each.place], each.phase.size)
        for counter, step in flat(matrices).terms:
            address += renamed.get(counter, Formula(((counter, 1),))) * step
        sums = Reach(COMPUTED, "float32", count(matrices), address)
        return stored(self._ast, self._digits, self._constants, self._fold, {self._sum: sums})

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
            b=b.gather(IndexListing({"batch": batch, "lane": columns, "tap": taps}), taps, channel),
            result=self._result([*batch, *rows, *columns]),
        )

    def best(self) -> IndexedProduct:
        """A is copied whole, so it is the factor with fewer elements, or one that need be copied only once."""

        def cost(found: IndexedProduct) -> float:
            return found.m * (ONCE_COST if all(load.constant for load in found.a.value.loads) else 1)

        readings = list(map(self.product, [each.weights for each in self._phases[:1]] or (0, 1)))
        return min(readings, key=lambda found: (found.n < FEWEST_COLUMNS, cost(found)))


def match_indexed(ast: Ast, constants: Collection[int] = ()) -> IndexedProduct:
    """Raises Unmatched with the reason."""
    found = IndexedReading(ast, constants).best()
    if found.n < FEWEST_COLUMNS:
        raise Unmatched("its factors share nearly every axis, so little is reused")
    if found.batch * found.m * max(found.n, found.k) > MOST_ELEMENTS:
        raise Unmatched("it is too large to gather")
    return found
