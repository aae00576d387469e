"""A kernel as one sum of products: its factors, its epilogue, and the stride of each access along each loop."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from itertools import permutations
from math import prod

from tinysweep.core.dtypes import DTYPES, FLOATS
from tinysweep.core.problem import COMPUTED, Expression, Operand, Step
from tinysweep.graph.ast import Ast
from tinysweep.graph.axes import SampledAxes, Unmatched
from tinysweep.graph.bounded import Array
from tinysweep.graph.match.factor import ProductFactor, read_factor
from tinysweep.graph.match.steps import Translation

# Accesses are numbered: the two factors, the output, the extras, then the loads of computed factors.
SIDES, OUT, FIRST_EXTRA = (0, 1), 2, 3
Terms = tuple[tuple[Step, ...], Sequence[int], Sequence[ProductFactor]]  # the epilogue, its loads, and the factors


@dataclass(frozen=True)
class Loop:
    """An axis with its stride in each access. One of size 1 stands for an axis that the kernel lacks."""

    size: int
    strides: tuple[int, ...]
    summed: bool = False
    column: int | None = None  # in the space's points


def merged(loops: Sequence[Loop]) -> list[Loop]:
    """Joins loops that together walk every access evenly."""
    for inner, outer in permutations(loops, 2):
        if inner.summed == outer.summed and all(
            big == small * inner.size for small, big in zip(inner.strides, outer.strides, strict=True)
        ):
            rest = [loop for loop in loops if loop is not inner and loop is not outer]
            return merged([*rest, replace(inner, size=inner.size * outer.size, column=None)])
    return list(loops)


def _unscaled(ast: Ast, term: int) -> tuple[int, list[int]]:
    """The product, and the constants around it: tinygrad turns (a * 0.5) * b into (a * b) * 0.5."""
    scales: list[int] = []
    while True:
        inner, scale = sorted(ast.nodes[term].src, key=lambda source: ast.constant(source) is not None)
        if ast.constant(scale) is None or ast.nodes[inner].op != "MUL":
            return term, scales
        term = inner
        scales.append(scale)


def _dense(sizes: Sequence[int], strides: Sequence[int]) -> tuple[list[int], list[int]]:
    """The axes that move, outermost first, and every axis's stride when they are packed densely in that order."""
    order = sorted((axis for axis, size in enumerate(sizes) if size > 1 and strides[axis]), key=lambda a: -strides[a])
    steps = {axis: prod(sizes[inner] for inner in order[place + 1 :]) for place, axis in enumerate(order)}
    return order, [steps.get(axis, 0) for axis in range(len(sizes))]


class Reading:
    """A computed factor's access is that of its widest load, whose layout its packed values will follow."""

    def __init__(self, ast: Ast, constants: Collection[int]) -> None:
        self.ast, self._constants = ast, constants
        reduces, stores = ast.find("REDUCE"), ast.find("STORE")
        if len(reduces) != 1 or len(stores) != 1 or (term := ast.product(reduces[0])) is None:
            raise Unmatched("it is not one sum of products")
        if ast.in_place:
            raise Unmatched("it works in place")
        target, stored = ast.nodes[stores[0]].src
        self.epilogue, extras, self.factors = self._arithmetic(reduces[0], term, stored, ast.nodes[target].dtype)
        self.space = SampledAxes(ast)

        self.accesses = [*(self._widest(factor.loads) for factor in self.factors), target, *extras]
        self._extras = range(FIRST_EXTRA, len(self.accesses))
        self.loads: list[range] = []  # each factor's accesses, if it is computed
        for factor in self.factors:
            first = len(self.accesses)
            self.accesses += factor.loads if factor.is_computed else ()
            self.loads.append(range(first, len(self.accesses)))
        self.padded = [not self.valid(side, self.space.points).all() for side in SIDES]
        self._check_padding()

        fits = [self.space.strides(index) for index in self.accesses]
        self.offsets = [offset for _, offset in fits]
        self.loops = [
            Loop(axis.size, tuple(fit[column] for fit, _ in fits), axis.range not in ast.ranges[stores[0]], column)
            for column, axis in enumerate(self.space.axes)
        ]
        self.absent = Loop(1, (0,) * len(fits))

    def _arithmetic(self, reduce: int, term: int, stored: int, dtype: str) -> Terms:
        ast = self.ast
        if ast.nodes[reduce].dtype != "float32":
            raise Unmatched(f"it sums in {ast.nodes[reduce].dtype}")
        if dtype not in FLOATS:
            raise Unmatched(f"it stores {dtype}")
        term, scales = _unscaled(ast, term)
        tail, total = Translation(ast, "its epilogue"), "acc"
        for scale in scales:
            total = tail.emit("mul", total, tail.value(scale, ast.nodes[term].dtype))
        tail.names[reduce] = total
        tail.value(stored, dtype)
        factors = [read_factor(ast, source, ast.nodes[term].dtype) for source in ast.nodes[term].src]
        return tail.stored_as(dtype), tail.loads, factors

    def _widest(self, loads: Sequence[int]) -> int:
        """The load that moves wherever any does. Without one, the factor could be as large as m × n × k."""
        moves = {index: {axis for axis, step in enumerate(self.space.strides(index)[0]) if step} for index in loads}
        widest = max(loads, key=lambda index: len(moves[index]))
        if not all(axes <= moves[widest] for axes in moves.values()):
            raise Unmatched("a factor has more axes than any of its loads")
        return widest

    def _is_loaded(self, access: int, points: Array) -> Array:
        return self.space.at(self.ast.nodes[self.accesses[access]].src[1], points) >= 0

    def valid(self, side: int, points: Array) -> Array:
        """Where a factor is not padding."""
        inside = self._is_loaded(side, points)
        for condition, holds in self.factors[side].masks:
            inside = inside & (self.space.at(condition, points) == holds)
        return inside

    def _check_padding(self) -> None:
        points = self.space.points
        if all(self.padded) or not all(self._is_loaded(access, points).all() for access in (OUT, *self._extras)):
            raise Unmatched("more than its image is padded")
        for factor, loads in zip(self.factors, self.loads, strict=True):
            for access in loads:
                accounted = self._is_loaded(access, points)
                for condition, holds in factor.masks:
                    accounted = accounted | (self.space.at(condition, points) != holds)
                if not accounted.all():
                    raise Unmatched("a factor is computed from padding")

    def operand(self, access: int, strides: Sequence[int], shift: int = 0) -> Operand:
        index = self.accesses[access]
        slot, dtype, offset = self.ast.slot(index), DTYPES[self.ast.nodes[index].dtype], self.offsets[access] + shift
        constant = slot in self._constants
        return Operand(buffer=slot, dtype=dtype.name, strides=tuple(strides), offset=offset, constant=constant)

    def along(self, access: int, loops: Sequence[Loop]) -> Operand:
        return self.operand(access, [loop.strides[access] for loop in loops])

    def extras(self, loops: Sequence[Loop]) -> tuple[Operand, ...]:
        return tuple(self.along(access, loops) for access in self._extras)

    def computed(self, side: int, sizes: Sequence[int], layout: Sequence[int], loads: Sequence[Operand]) -> Operand:
        """A factor over axes of these sizes, which `loads` have too, packed in the order of `layout`'s strides."""
        order, strides = _dense(sizes, layout)
        walks = [Loop(sizes[axis], (strides[axis], *(load.strides[axis] for load in loads))) for axis in order]
        walks = sorted(merged(walks), key=lambda loop: -loop.strides[0]) or [Loop(1, (0,) * (1 + len(loads)))]
        expression = Expression(
            shape=tuple(loop.size for loop in walks),
            loads=tuple(
                load.model_copy(update={"strides": tuple(loop.strides[number] for loop in walks)})
                for number, load in enumerate(loads, 1)
            ),
            steps=self.factors[side].steps,
        )
        dtype, constant = self.factors[side].dtype, all(load.constant for load in loads)
        return Operand(buffer=COMPUTED, dtype=dtype, strides=tuple(strides), constant=constant, computed=expression)

    def packed(self, side: int, loops: Sequence[Loop], layout: Sequence[int] = ()) -> tuple[Operand, list[Loop]]:
        """A factor along `loops`, and those loops as a product then sees them: its loads no longer keep them apart.

        With `layout`, even a loaded factor is packed, in the order of those strides.
        """
        operand, loads = self.along(side, loops), self.loads[side]
        if not loads and not layout:
            return operand, list(loops)
        sizes, views = [loop.size for loop in loops], [self.along(access, loops) for access in loads]
        operand = self.computed(side, sizes, layout or operand.strides, views or [operand])

        def walking(loop: Loop, stride: int) -> Loop:
            strides = [0 if access in loads else each for access, each in enumerate(loop.strides)]
            strides[side] = stride
            return replace(loop, strides=tuple(strides))

        return operand, list(map(walking, loops, operand.strides))


def seen_along(factor: Operand, side: int, loops: Sequence[Loop]) -> Operand:
    """A factor from `Reading.packed`, along some of the loops that came with it."""
    return factor.model_copy(update={"strides": tuple(loop.strides[side] for loop in loops)})
