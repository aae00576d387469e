"""Runs an AST in NumPy: the reference that every candidate is held against. It shares nothing with a compiler."""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from itertools import product
from math import prod

import numpy as np

from tinysweep.graph import bounded, sums
from tinysweep.graph.ast import INVALID, Ast, is_float, numpy_dtype
from tinysweep.graph.bounded import Array, Bounded
from tinysweep.graph.quantised import weights_at

BLOCK = 1 << 22  # the most elements that an intermediate should have
SIDE_BY_SIDE = min(6, -(-len(os.sched_getaffinity(0)) // 3))  # blocks; BLAS needs cores too, and each block memory
MASKED = np.int64(-(2**62))


class Evaluation:
    """Values of nodes, given an array for each RANGE. The arrays broadcast against one another."""

    rounding: bounded.Rounding = staticmethod(bounded.rounded)
    reduce_rows: Callable[[str, Bounded, str], Bounded] = staticmethod(sums.reduce_rows)
    contract: Callable[[Bounded, Bounded, str, str], Bounded] = staticmethod(sums.contract)

    def __init__(self, ast: Ast, buffers: Sequence[Array | Bounded], ranges: Mapping[int, Array]) -> None:
        self._ast, self._buffers = ast, buffers
        self._known = {place: Bounded(values) for place, values in ranges.items()}
        self._rank = max((values.ndim for values in ranges.values()), default=0)

    def __call__(self, place: int) -> Bounded:
        pending = [place]
        while pending:  # not recursive: long elementwise chains outgrow Python's stack
            missing = [source for source in self._needs(pending[-1]) if source not in self._known]
            if missing:
                pending += missing
            elif (ready := pending.pop()) not in self._known:
                with np.errstate(all="ignore"):
                    value, error = self._compute(ready)
                self._known[ready] = Bounded(np.asarray(value), None if error is None else np.asarray(error))
        return self._known[place]

    def _needs(self, place: int) -> tuple[int, ...]:
        node = self._ast.nodes[place]
        if place in self._known:
            return ()
        if node.op == "REDUCE" and (term := self._ast.product(place)) is not None:
            return self._ast.nodes[term].src
        return node.src[1:] if node.op == "INDEX" else node.src

    def _as(self, place: int, dtype: str) -> Bounded:
        """An operand. Literals take the type of what they meet."""
        node = self._ast.nodes[place]
        same = (node.dtype == dtype and node.op != "CONST") or node.arg == INVALID
        return self._known[place] if same else bounded.convert(self._known[place], dtype, self.rounding)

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
            case "REDUCE":
                return self._reduce(place)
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

        if (term := self._ast.product(place)) is None:
            operands = [self._as(node.src[0], node.dtype)]
            order = kept(operands[0])
            result = self.reduce_rows(str(node.arg), arrange(operands[0], order, summed), node.dtype)
        else:
            term_dtype = self._ast.nodes[term].dtype
            a, b = operands = [self._as(source, term_dtype) for source in self._ast.nodes[term].src]
            batch = [axis for axis in kept(a) if axis in kept(b)]
            rows, columns = ([axis for axis in kept(x) if axis not in batch] for x in operands)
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
    ranges, outer = ast.find("RANGE"), ast.ranges[store]
    step = {place: max(1, extents[place]) for place in ranges}
    fused = {term for place in ast.find("REDUCE") if (term := ast.product(place)) is not None}
    fused |= {ast.nodes[place].src[0] for place in ast.find("REDUCE") if ast.product(place) is not None}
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
    outputs = {}
    for slot in ast.outputs:
        size, dtype = ast.buffers[slot]
        start = buffers[slot]
        assert not isinstance(start, Bounded)
        expected = start.astype(np.float64 if is_float(dtype) else numpy_dtype(dtype))
        outputs[slot] = Output(expected, np.zeros(size), np.zeros(size, bool))

    def block(store: int, ranges: Mapping[int, Array]) -> Sequence[Array]:
        target, source = ast.nodes[store].src
        values, dtype = kind(ast, buffers, ranges), ast.nodes[target].dtype
        result = values(source)
        if ast.nodes[source].dtype != dtype or ast.nodes[source].op == "CONST":
            with np.errstate(all="ignore"):
                result = bounded.convert(result, dtype, values.rounding)
        error = np.zeros(()) if result.error is None else result.error
        index, value, error = np.broadcast_arrays(values(ast.nodes[target].src[1]).value, result.value, error)
        return (index[index >= 0], value[index >= 0], error[index >= 0]) if index.min() < 0 else (index, value, error)

    sizes = Evaluation(ast, buffers, {})
    extents = {place: int(sizes(ast.nodes[place].src[0]).value) for place in ast.find("RANGE")}
    with ThreadPoolExecutor(SIDE_BY_SIDE) as pool:
        for store in ast.find("STORE"):
            output, blocks = outputs[ast.slot(ast.nodes[store].src[0])], list(_blocks(ast, store, extents))
            for index, value, error in (pool.map if len(blocks) > 1 else map)(partial(block, store), blocks):
                output.expected[index], output.error[index], output.written[index] = value, error, True
    return outputs
