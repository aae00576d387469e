"""Cuts the heavy part out of a kernel that no family matches whole.

A decoder fuses its norms, rotations and cache into its products, and reads its weights from a file's bytes. What is
left before and after a product is small, and stays tinygrad's own code. The parts meet in scratch.
"""

from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import reduce

import numpy as np

from tinysweep.core.linear import FLOAT_FORMATS, FORMATS, Linear
from tinysweep.core.problem import AROUND, Operand
from tinysweep.graph.ast import INVALID, Ast, Buffer, Node, is_float, numpy_dtype
from tinysweep.graph.blocks import FINITE
from tinysweep.graph.bounded import Array
from tinysweep.graph.evaluate import Evaluation
from tinysweep.graph.quantised import dequantised

FACTOR, SUMS = AROUND, AROUND + 1
SAMPLES, DRAWN_BLOCKS = 4096, 1009  # a prime, so that a row is unlike its neighbours
FLOAT_DTYPES = {name: dtype for dtype, name in FLOAT_FORMATS.items()}


def with_scratch(ast: Ast, slots: Sequence[int], count: int) -> list[int]:
    """The slots of one of its parts: the scratch comes after its own, but before the variable."""
    own = len(slots) - bool(ast.variable)
    return [*slots[:own], *(FACTOR, SUMS)[:count], *slots[own:]]


def _one_sum(ast: Ast) -> tuple[int, int, list[int]] | None:
    """Its place, its loop and its term's factors, if it is the only reduction and has a fixed length."""
    if len(sums := ast.find("REDUCE")) != 1 or (node := ast.nodes[sums[0]])[1::2] != ("float32", "ADD"):
        return None
    term, loop, *more = node.src
    return (
        None if more or ast.nodes[loop].op != "RANGE" or not ast.extent(loop) else (sums[0], loop, _factors(ast, term))
    )


def _factors(ast: Ast, place: int) -> list[int]:
    node = ast.nodes[place]
    return [f for source in node.src for f in _factors(ast, source)] if node[:2] == ("MUL", "float32") else [place]


def _drawn(name: str) -> tuple[Array, Array]:
    """Some blocks' bytes, and their weights."""
    data = np.random.default_rng(0).integers(0, 256, DRAWN_BLOCKS * FORMATS[name].bytes, np.uint8) & FINITE
    return data, data.view(numpy_dtype(FLOAT_DTYPES[name])) if name in FLOAT_DTYPES else dequantised(data, name)


def _layouts(ast: Ast, weight: int, loop: int) -> Iterator[tuple[str, int, int]]:
    """Each format in which the node is a row's weight number `loop`; a load that tells the row; and its unit."""
    loads = [place for place in sorted(ast.upstream([weight])) if ast.nodes[place].op == "INDEX"]
    buffer, depth, rng = ast.buffers[ast.slot(loads[0])], ast.extent(loop), np.random.default_rng(0)
    points = {place: rng.integers(0, max(ast.extent(place), 1), SAMPLES) for place in ast.find("RANGE")}
    at_start = Evaluation(ast, (), points | {loop: np.zeros(SAMPLES, np.int64)})
    named = ast.nodes[loads[0]].arg or FLOAT_FORMATS.get(buffer.dtype)
    for name in [str(named)] if named else FORMATS if buffer.dtype == "uint8" else ():
        blocks = FORMATS[name]
        if depth % blocks.size or buffer.bytes % (row_bytes := depth // blocks.size * blocks.bytes):
            continue
        data, values = _drawn(name)
        data = np.resize(data, buffer.bytes).view(numpy_dtype(buffer.dtype))
        got = Evaluation(ast, [data] * len(ast.buffers), points)(weight)
        for load in loads:
            starts, unit = at_start(ast.nodes[load].src[1]).value, depth if named else row_bytes
            wanted = (starts >= 0) * values.take(starts.clip(0) // unit * depth + points[loop], mode="wrap").astype(
                float
            )
            if wanted.any() and np.allclose(got.value, wanted, 1e-6, 1e-6 * np.abs(wanted).max()):
                yield name, load, unit


class Parts:
    """A kernel's nodes, with more added. Each part is what one root needs."""

    def __init__(self, ast: Ast, *sizes: int) -> None:
        self.nodes, self._ast, self._first = list(ast.nodes), ast, len(ast.buffers) - bool(ast.variable)
        scratch = (Buffer(size, "float32") for size in sizes)
        self._buffers = (*ast.buffers[: self._first], *scratch, *ast.buffers[self._first :])

    def put(self, node: Node) -> int:
        self.nodes.append(node)
        return len(self.nodes) - 1

    def whole(self, op: str, *sources: int, arg: int | None = None) -> int:
        return self.put(Node(op, "weakint", sources, arg))

    def scratch(self, number: int, address: int) -> Node:
        size = self.whole("CONST", arg=self._buffers[slot := self._first + number].size)
        return Node("INDEX", "float32", (self.put(Node("PARAM", "float32", (size,), slot)), address))

    def dense(self, loops: Sequence[int]) -> int:
        address, *rest = loops
        for loop in rest:
            address = self.whole("ADD", self.whole("MUL", address, self.nodes[loop].src[0]), loop)
        return address

    def product(self, factors: Iterable[int]) -> int:
        return reduce(lambda a, b: self.put(Node("MUL", "float32", (a, b))), factors)

    def copy(self, place: int, changed: dict[int, int]) -> int:
        """With other nodes in place of some of its loops."""
        if place not in changed and not self._ast.ranges[place].isdisjoint(changed):
            sources = tuple(self.copy(source, changed) for source in self.nodes[place].src)
            changed[place] = self.put(self.nodes[place]._replace(src=sources))
        return changed.get(place, place)

    def filling(self, factors: Sequence[int], loops: Sequence[int]) -> Ast:
        """The kernel that stores their product in the first scratch, densely along those loops."""
        plain = [self.put(self.nodes[loop]._replace(arg=(number, "WEAK"))) for number, loop in enumerate(loops)]
        changed = dict(zip(loops, plain, strict=True))
        value = self.product(self.copy(factor, changed) for factor in factors)
        store = self.put(Node("STORE", "void", (self.put(self.scratch(0, self.dense(plain))), value)))
        return self.part(self.put(Node("SINK", "void", (self.put(Node("END", "void", (store, *plain))),))))

    def part(self, root: int) -> Ast:
        return Ast(nodes=tuple(self.nodes), buffers=self._buffers).reached_from(root)


def _row(parts: Parts, address: int, loop: int, unit: int) -> int:
    """The row of weights that an address lies in. A masked one stays masked."""
    start, size = parts.copy(address, {loop: parts.whole("CONST", arg=0)}), parts.whole("CONST", arg=unit)
    if (node := parts.nodes[start]).op == "WHERE" and parts.nodes[node.src[2]].arg == INVALID:
        return parts.whole("WHERE", node.src[0], parts.whole("FLOORDIV", node.src[1], size), node.src[2])
    return parts.whole("FLOORDIV", start, size)


def hoisted_product(ast: Ast, constants: Collection[int]) -> tuple[Ast, Linear, Ast] | None:
    """Where its one sum is a vector times narrow weights: the part that makes the vector, the product, and the rest."""
    if not (found := _one_sum(ast)):
        return None
    total, loop, factors = found
    others = [place for place in factors if ast.ranges[place] <= {loop}]
    if not others or len(factors) != len(others) + 1:
        return None
    [weight], depth = set(factors) - set(others), ast.extent(loop)
    while ast.nodes[weight].op == "CAST" and is_float(ast.nodes[ast.nodes[weight].src[0]].dtype):
        [weight] = ast.nodes[weight].src  # as in `match_blocks`, weights are not rounded again
    above = ast.upstream([weight])
    slots = {ast.slot(place) for place in above.intersection(ast.find("INDEX"))}
    if len(slots) != 1 or not slots <= set(constants) or above.intersection(ast.find("VARIABLE")):
        return None
    [slot] = slots
    for name, load, unit in _layouts(ast, weight, loop):
        parts = Parts(ast, depth, rows := ast.buffers[slot].bytes // FORMATS[name].bytes * FORMATS[name].size // depth)
        before = parts.filling(others, [loop])
        parts.nodes[total] = parts.scratch(1, _row(parts, ast.nodes[load].src[1], loop, unit))
        after = parts.part(len(ast.nodes) - 1)
        x, out = (Operand(buffer=number, dtype="float32", strides=(0, 1)) for number in (FACTOR, SUMS))
        product = Linear(m=1, n=rows, k=depth, x=x, weight=slot, format=name, out=out)
        return None if before.blocks or after.blocks else (before, product, after)
    return None


def hoisted_queries(ast: Ast) -> tuple[Ast, Ast] | None:
    """Of the scores over a growing cache, whose queries follow from the position: the part for those, and the rest."""
    if not (ast.variable and not ast.blocks and (found := _one_sum(ast))):
        return None
    total, loop, factors = found
    own = [place for place in factors if all(map(ast.extent, ast.ranges[place]))]
    loops = [*sorted({each for place in own for each in ast.ranges[place]} - {loop}), loop]
    if own == factors or not ast.upstream(own).intersection(ast.find("VARIABLE")):
        return None
    parts = Parts(ast, ast.points(loops))
    before, queries = parts.filling(own, loops), parts.put(parts.scratch(0, parts.dense(loops)))
    term = parts.product([queries, *(place for place in factors if place not in own)])
    parts.nodes[total] = parts.nodes[total]._replace(src=(term, loop))
    return before, parts.part(len(ast.nodes) - 1)
