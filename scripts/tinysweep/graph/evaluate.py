"""Runs an AST in NumPy: the reference that every candidate is held against. It shares nothing with a compiler."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from copy import copy
from dataclasses import dataclass
from functools import partial
from itertools import product
from math import prod
from types import MappingProxyType

import numpy as np
from numpy.lib.stride_tricks import as_strided

from tinysweep.graph import bounded, forks, sums
from tinysweep.graph.ast import INVALID, Ast, is_float, numpy_dtype
from tinysweep.graph.bounded import Array, Bounded
from tinysweep.graph.pieces import in_pieces, is_large
from tinysweep.graph.quantised import weights_at

BLOCK = 1 << 22  # the most elements that an intermediate should have
FORKED_BLOCKS = 2  # the fewest that repay a process of their own
LONG_CHAIN = 12  # nodes, from which a table pays
WIDENINGS = {("float16", "float32"), ("bfloat16", "float32")}  # they lose nothing
MASKED = np.int64(-(2**62))


def _factors(ast: Ast, reduce: int) -> tuple[int | None, tuple[int, ...]]:
    """The product that a sum runs over, if any, and what to evaluate: the term, two factors, or those and a scale."""
    if (term := ast.product(reduce)) is None:
        return None, ast.nodes[reduce].src[:1]
    for inner, scale in (ast.nodes[term].src, ast.nodes[term].src[::-1]):
        if ast.nodes[inner].op == "MUL" and is_float(ast.nodes[inner].dtype) and not ast.ranges[scale]:
            return term, (*ast.nodes[inner].src, scale)
    return term, ast.nodes[term].src


def _window(ast: Ast, index: int, data: Array, grid: Mapping[int, Array]) -> Array | None:
    """The elements that an INDEX points at over a block, as a view, if they lie at even steps."""
    if not grid or ast.nodes[index].arg or (address := ast.nodes[index].src[1]) not in ast.strides:
        return None
    offset, factors = ast.strides[address]
    steps = [factors.get(loop, 0) for loop in grid]
    shape = [points.size if step else 1 for step, points in zip(steps, grid.values(), strict=True)]
    if not all(shape):
        return None
    first = offset + sum(step * int(points.flat[0]) for step, points in zip(steps, grid.values(), strict=True) if step)
    spans = [step * (size - 1) for step, size in zip(steps, shape, strict=True)]
    if first + sum(min(span, 0) for span in spans) < 0 or first + sum(max(span, 0) for span in spans) >= len(data):
        return None
    plain = data.view(f"u{data.itemsize}")[first:]  # `as_strided` knows only NumPy's own types
    return as_strided(plain, shape, [step * data.strides[0] for step in steps]).view(data.dtype)


class Evaluation:
    """Values of nodes, given an array for each RANGE. The arrays broadcast against one another."""

    rounding: bounded.Rounding = staticmethod(bounded.rounded)
    reduce_rows: Callable[[str, Bounded, str], Bounded] = staticmethod(sums.reduce_rows)
    contract: Callable[[Bounded, Bounded, str, str], Bounded] = staticmethod(sums.contract)
    grid: Mapping[int, Array] = MappingProxyType({})  # the ranges, where they are a block with an axis for each

    def __init__(self, ast: Ast, buffers: Sequence[Array | Bounded], ranges: Mapping[int, Array]) -> None:
        self._ast, self._buffers = ast, buffers
        self._known = {place: Bounded(values) for place, values in ranges.items()}
        self._literals: dict[tuple[int, str], Bounded] = {}
        self._rank = max((values.ndim for values in ranges.values()), default=0)

    def __call__(self, place: int) -> Bounded:
        """Reductions are computed whole. The elementwise work after them goes in pieces that stay in the cache."""
        order, given = self._needs(place)
        if not order or given.keys() == {~place} or not is_large(self._shape(*given.values())):
            self._run(order)
        else:
            self._known[place] = self._from_table(place) or self._in_pieces(*self._needs(place))
        return self._known[place]

    def _needs(self, place: int) -> tuple[list[int], dict[int, Bounded]]:
        """The elementwise nodes that are left to compute, in order, and the values that they start from."""
        needed, pending = set[int](), [place]
        while pending:  # not recursive: long elementwise chains outgrow Python's stack
            if (each := pending.pop()) not in needed:
                needed.add(each)
                if each not in self._known and self._ast.nodes[each].op == "REDUCE":
                    self._known[each] = self._reduce(each)
                elif each not in self._known and self._ast.nodes[each].op == "INDEX":
                    self._view(each)
                pending += () if each in self._known else self._sources(each)
        return sorted(needed - self._known.keys()), {each: self._known[each] for each in needed & self._known.keys()}

    def _view(self, place: int) -> None:
        """A load at even steps needs no addresses. Its source is the data as it lies, which is known as `~place`."""
        source = self._buffers[self._ast.slot(place)]
        data, errors = source if isinstance(source, Bounded) else (source, None)
        if (window := _window(self._ast, place, data, self.grid)) is not None:
            self._known[~place] = Bounded(
                window, None if errors is None else _window(self._ast, place, errors, self.grid)
            )

    def _from_table(self, place: int) -> Bounded | None:
        """An activation of an exact 16-bit value has fewer possible arguments than a large kernel has results."""
        nodes, argument, frontier = self._ast.nodes, place, {place}
        while frontier and nodes[last := max(frontier)].op not in ("INDEX", "RANGE", "REDUCE"):
            frontier = frontier - {last} | {source for source in nodes[last].src if self._ast.ranges[source]}
            if len(frontier) == 1 and nodes[max(frontier)].dtype in ("float16", "bfloat16"):
                argument = max(frontier)
        if place - argument < LONG_CHAIN or (x := self(argument)).error is not None:
            return None
        with np.errstate(all="ignore"):
            dtype, corner = numpy_dtype(nodes[argument].dtype), x.value.flat[:8]
            if not np.array_equal(corner.astype(dtype), corner):
                return None
            narrow, every = x.value.astype(dtype), np.arange(1 << 16, dtype=np.uint16).view(dtype).astype(np.float64)
        if not np.array_equal(narrow, x.value):
            return None
        own = copy(self)
        own._known, own._rank = {argument: Bounded(every)}, 1
        (values, errors), bits = own(place), narrow.view(np.uint16)
        return Bounded(values.take(bits), None if errors is None else np.broadcast_to(errors, values.shape).take(bits))

    def _sources(self, place: int) -> tuple[int, ...]:
        node = self._ast.nodes[place]
        return node.src if node.op != "INDEX" else (~place,) if ~place in self._known else node.src[1:]

    def _run(self, order: Sequence[int], spent: Mapping[int, Sequence[int]] | None = None) -> None:
        with np.errstate(all="ignore"):
            for place in order:
                value, error = self._compute(place)
                self._known[place] = Bounded(np.asarray(value), None if error is None else np.asarray(error))
                for source in spent.get(place, ()) if spent else ():
                    del self._known[source]

    def _in_pieces(self, order: Sequence[int], given: Mapping[int, Bounded]) -> Bounded:
        own, spent = copy(self), dict[int, list[int]]()
        for source, last_reader in {source: place for place in order for source in self._sources(place)}.items():
            spent.setdefault(last_reader, []).append(source)

        def computed(*operands: Bounded) -> Bounded:
            own._known = dict(zip(given, operands, strict=True))
            own._run(order, spent)
            return own._known[order[-1]]

        return in_pieces(computed, *given.values())

    def _as(self, place: int, dtype: str) -> Bounded:
        """An operand. Literals take the type of what they meet."""
        node = self._ast.nodes[place]
        same = (node.dtype == dtype and node.op != "CONST") or node.arg == INVALID
        if same:
            return self._known[place]
        if node.op == "CONST" and (place, dtype) not in self._literals:
            self._literals[place, dtype] = bounded.convert(self._known[place], dtype, self.rounding)
        return self._literals.get((place, dtype)) or bounded.convert(self._known[place], dtype, self.rounding)

    def _compute(self, place: int) -> Bounded:
        node = self._ast.nodes[place]
        match node.op:
            case "CONST" if node.arg == INVALID:
                return Bounded(np.asarray(MASKED))
            case "CONST":
                return Bounded(np.asarray(self._ast.constant(place)))
            case "VARIABLE":
                return Bounded(np.asarray(self._buffers[-1][0], numpy_dtype(node.dtype)).reshape(()))
            case "INDEX":
                return self._load(place)
            case "CAST" if (self._ast.nodes[node.src[0]].dtype, node.dtype) in WIDENINGS and self._ast.ranges[place]:
                return self._known[node.src[0]]
            case "CAST":
                return bounded.convert(self._known[node.src[0]], node.dtype, self.rounding)
            case "BITCAST":
                return bounded.bitcast(self._known[node.src[0]], self._ast.nodes[node.src[0]].dtype, node.dtype)
            case "WHERE":
                operands = [self._known[node.src[0]], *(self._as(source, node.dtype) for source in node.src[1:])]
                return bounded.apply(node.op, node.dtype, operands)
            case "CMPNE" if node.src[0] == node.src[1]:
                return bounded.is_nan(self._known[node.src[0]])
        dtype = node.dtype
        if node.op in bounded.COMPARISONS:
            types = [self._ast.nodes[source].dtype for source in node.src]
            dtype = max(types, key=lambda name: (is_float(name), not name.startswith("weak"), name != "bool"))
        return bounded.apply(node.op, node.dtype, [self._as(source, dtype) for source in node.src], self.rounding)

    def _load(self, place: int) -> Bounded:
        if view := self._known.get(~place):
            floats = is_float(self._ast.nodes[place].dtype)
            return Bounded(view.value.astype(np.float64, copy=False), view.error) if floats else view
        source, (index, unsure) = self._buffers[self._ast.slot(place)], self._known[self._ast.nodes[place].src[1]]
        data, errors = source if isinstance(source, Bounded) else (source, None)
        index = index.astype(np.int64, copy=False)
        blocks, error = self._ast.nodes[place].arg, None if errors is None else errors.take(index, mode="clip")
        value = weights_at(data, str(blocks), index) if blocks else data.take(index, mode="clip")
        if is_float(self._ast.nodes[place].dtype):
            value = value.astype(np.float64)
        if index.min() < 0:
            value = np.where(index < 0, np.zeros((), value.dtype), value)
            error = None if error is None else np.where(index < 0, 0, error)
        return Bounded(value, bounded.total(error, None if unsure is None else np.where(unsure > 0, np.inf, 0)))

    def _shape(self, *parts: Bounded) -> tuple[int, ...]:
        arrays = (array for part in parts for array in part if array is not None)
        return np.broadcast_shapes((1,) * self._rank, *(array.shape for array in arrays))

    def _reduce(self, place: int) -> Bounded:
        node, (term, factors) = self._ast.nodes[place], _factors(self._ast, place)
        for source in factors:
            self(source)
        with np.errstate(all="ignore"):
            dtype = node.dtype if term is None else self._ast.nodes[term].dtype
            operands = [self._as(source, dtype) for source in factors]
            if len(operands) == 3:
                operands[1:] = [
                    in_pieces(lambda *x: bounded.apply("MUL", dtype, list(x), self.rounding), *operands[1:])
                ]
            return self._reduced(place, operands, dtype)

    def _reduced(self, place: int, operands: Sequence[Bounded], term_dtype: str) -> Bounded:
        node = self._ast.nodes[place]
        loops = [self._known[loop] for loop in self._ast.upstream(node.src[1:]) if self._ast.nodes[loop].op == "RANGE"]
        summed = [axis for axis, size in enumerate(self._shape(*loops)) if size > 1]

        def arrange(x: Bounded, *groups: list[int]) -> Bounded:
            shape = self._shape(x, *loops)
            sizes = [prod(shape[axis] for axis in group) for group in groups]
            order = [axis for group in groups for axis in group]
            order += [axis for axis in range(self._rank) if axis not in order]
            moved = [None if a is None else np.broadcast_to(a, shape).transpose(order).reshape(sizes) for a in x]
            assert moved[0] is not None
            return Bounded(moved[0], moved[1])

        def kept(x: Bounded) -> list[int]:
            return [axis for axis, size in enumerate(self._shape(x)) if size > 1 and axis not in summed]

        if len(operands) == 1:
            order = kept(operands[0])
            result = self.reduce_rows(str(node.arg), arrange(operands[0], order, summed), node.dtype)
        else:
            a, b = operands
            batch = [axis for axis in kept(a) if axis in kept(b)]
            rows, columns = ([axis for axis in kept(x) if axis not in batch] for x in operands)
            if rows[-1:] > columns[-1:]:  # the result then lies as the block does
                a, b, rows, columns = b, a, columns, rows
            order = batch + rows + columns
            left, right = arrange(a, batch, rows, summed), arrange(b, batch, columns, summed)
            result = self.contract(left, right, term_dtype, node.dtype)
        full = self._shape(*operands)
        shape = [size if axis in order else 1 for axis, size in enumerate(full)]

        def restore(array: Array) -> Array:
            return array.reshape([full[axis] for axis in order]).transpose(np.argsort(order)).reshape(shape)

        return Bounded(restore(result.value), None if result.error is None else restore(result.error))


@dataclass(frozen=True)
class Output:
    """What a kernel must leave in one buffer. Elements that it does not write must keep their values."""

    expected: Array  # float64, or the buffer's own integers
    error: Array
    written: Array


def _blocks(ast: Ast, store: int, extents: Mapping[int, int]) -> Iterator[dict[int, Array]]:
    """Cuts the output's ranges until no intermediate is much larger than BLOCK."""
    outer, (_, factors) = ast.ranges[store], ast.strides.get(ast.nodes[ast.nodes[store].src[0]].src[1], (0, {}))
    ranges = sorted(ast.find("RANGE"), key=lambda place: (place not in outer, -factors.get(place, 0)))  # as in memory
    step = {place: max(1, extents[place]) for place in ranges}
    fused = set[int]()  # products that are never formed
    for place in ast.find("REDUCE"):
        fused |= ast.upstream(ast.nodes[place].src[:1]) - ast.upstream(_factors(ast, place)[1])
    spans = {free for place, free in enumerate(ast.ranges) if place not in fused}
    for span in sorted(spans, key=lambda span: prod(extents[place] for place in span), reverse=True):
        while prod(step[place] for place in span) > BLOCK and (cuttable := [p for p in span & outer if step[p] > 1]):
            widest = max(cuttable, key=step.__getitem__)
            step[widest] = -(-step[widest] // 2)
    for starts in product(*(range(0, extents[place], step[place]) for place in ranges)):
        spans_of = [np.arange(s, min(s + step[p], extents[p])) for s, p in zip(starts, ranges, strict=True)]
        yield dict(zip(ranges, np.ix_(*spans_of), strict=True))


def evaluate(
    ast: Ast, buffers: Sequence[Array | Bounded], kind: Callable[..., Evaluation] = Evaluation
) -> dict[int, Output]:
    """`buffers` are flat, by slot, and hold what the kernel finds when it starts. An input may have an error."""
    sizes, stores = Evaluation(ast, buffers, {}), ast.find("STORE")
    extents = {place: int(sizes(ast.nodes[place].src[0]).value) for place in ast.find("RANGE")}
    blocks = {store: list(_blocks(ast, store, extents)) for store in stores}
    shares = min(forks.cores(), min(map(len, blocks.values()), default=0) // FORKED_BLOCKS) if forks.may_fork() else 1
    zeros, outputs = forks.shared_zeros if shares > 1 else np.zeros, {}
    for slot in ast.outputs:
        (size, dtype), start = ast.buffers[slot], buffers[slot]
        assert not isinstance(start, Bounded)
        expected = zeros(size, np.float64 if is_float(dtype) else numpy_dtype(dtype))
        if not ast.fills(slot):
            expected[:] = start
        outputs[slot] = Output(expected, zeros(size, np.float64), zeros(size, bool))

    def run(store: int, share: Sequence[Mapping[int, Array]]) -> None:
        target, source = ast.nodes[store].src
        output, dtype = outputs[ast.slot(target)], ast.nodes[target].dtype
        for grid in share:
            values = kind(ast, buffers, grid)
            values.grid = grid
            value, error = values(source)
            if ast.nodes[source].dtype != dtype or ast.nodes[source].op == "CONST":
                with np.errstate(all="ignore"):
                    value, error = bounded.convert(Bounded(value, error), dtype, values.rounding)
            parts = [(output.expected, value), (output.written, np.ones((), bool))]
            parts += [(output.error, np.zeros(()) if error is None else error)] * (error is not None or len(stores) > 1)
            for whole, part in parts:
                window = _window(ast, target, whole, grid)
                if window is not None and window.shape == np.broadcast_shapes(window.shape, part.shape):
                    window[...] = part
                else:
                    index, part = np.broadcast_arrays(values(ast.nodes[target].src[1]).value, part)
                    index, part = (index[index >= 0], part[index >= 0]) if index.min() < 0 else (index, part)
                    whole[index] = part

    for store, every in blocks.items():
        others = [forks.aside(partial(run, store, every[n::shares]), BLOCK, held=0) for n in range(1, shares)]
        run(store, every[:: max(1, shares)])
        for wait in others:
            wait()
    return outputs
