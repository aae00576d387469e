"""Reads any kernel with one store as steps, among them its reductions, positions and look-ups."""

from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from tinysweep.core.dtypes import DTYPES, FLOATS, DtypeName
from tinysweep.core.problem import Step
from tinysweep.graph.ast import INVALID, Ast, is_float
from tinysweep.graph.axes import SampledAxes, Unmatched
from tinysweep.graph.bounded import Array
from tinysweep.graph.match.reading import Loop, merged
from tinysweep.graph.match.steps import EXACT, STEPS, Translation, Value

ON_POSITIONS = frozenset({"RANGE", "CONST", "CAST", "ADD", "MUL", "FLOORDIV", "FLOORMOD", "CDIV", "CMOD"})
WIDE = ("weakint", "int32", "int64")
ORIGIN = (0, 0)  # the span of no more than 0


class Guard(NamedTuple):
    """Of a load that data moves by `row` × `stride`, or that would leave its buffer where it is masked."""

    valid: Value
    row: Value
    stride: int
    size: int  # of the buffer


@dataclass(frozen=True)
class Access:
    """With no slot it is a position, or it moves along just the axes that a reduction runs over."""

    offset: int
    slot: int | None = None
    dtype: DtypeName = "int32"
    guard: Guard | None = None


class Body(NamedTuple):
    """Access `i` defines `e<i>`, and the last is the store. A reduction's second argument names its axes."""

    loops: tuple[Loop, ...]
    accesses: tuple[Access, ...]
    steps: tuple[Step, ...]
    result: Value


class _BodyTranslation(Translation):
    def __init__(self, ast: Ast) -> None:
        super().__init__(ast, "it")
        self.space = SampledAxes(ast)
        self.accesses: list[tuple[Access, list[int]]] = []
        self._indexing = ast.upstream(ast.nodes[place].src[1] for place in ast.loads)

    def _add(self, access: Access, strides: list[int]) -> str:
        self.accesses.append((access, strides))
        return f"e{len(self.accesses) - 1}"

    def _ends(self, strides: list[int], offset: int) -> tuple[int, int]:
        moves = [stride * (axis.size - 1) for stride, axis in zip(strides, self.space.axes, strict=True)]
        return offset + sum(min(move, 0) for move in moves), offset + sum(max(move, 0) for move in moves)

    def _is_position(self, place: int) -> bool:
        nodes = [self._ast.nodes[source] for source in self._ast.upstream([place])]
        return all(node.op in ON_POSITIONS and node.dtype in WIDE for node in nodes)

    def _sampled(self, place: int) -> Array:
        return self.space.at(place, self.space.points).astype(np.int64)

    def _position(self, values: Array) -> tuple[str, tuple[int, int]]:
        strides, offset = self.space.fit(values)
        if max(map(abs, span := self._ends(strides, offset))) > EXACT:
            raise Unmatched("it counts beyond what float32 holds")
        return self._add(Access(offset), strides), span

    def _translate(self, place: int) -> Value:
        ast, node = self._ast, self._ast.nodes[place]
        if node.op == "REDUCE":
            return self._reduce(place)
        if node.op == "INDEX" and node.dtype in DTYPES:
            self._spans[place] = DTYPES[node.dtype].span or ORIGIN
            return self.access(place)
        if node.op in ("CMPLT", "CMPNE") and all(map(self._is_position, node.src)):  # as a causal mask is recognised
            difference, _ = self._position(self._sampled(node.src[0]) - self._sampled(node.src[1]))
            return self.emit(STEPS[node.op], difference, 0.0)
        if ast.ranges[place] and self._is_position(place):
            name, self._spans[place] = self._position(self._sampled(place))
            return name
        return super()._translate(place)

    def _on_integers(self, place: int) -> Value | None:
        """An index that is too large for float32 is outside any table, and a small sum leaves it there."""
        node = self._ast.nodes[place]
        if (exact := super()._on_integers(place)) is not None or node.op not in ("ADD", "WHERE", "CMPLT", "CMPNE"):
            return exact
        if node.op in ("CMPLT", "CMPNE"):
            difference = self._difference(*node.src)
            return difference and self.emit(STEPS[node.op], difference, 0.0)
        args, spans = map(self._name, node.src), (self._spans.get(source, (0, 1)) for source in node.src[-2:])
        names, (small, large) = list(args), sorted(spans, key=lambda span: max(map(abs, span)))
        if node.op == "WHERE":
            self._spans[place] = min(small[0], large[0]), max(small[1], large[1])
            return self.emit("where", *names)
        if place not in self._indexing or node.dtype not in WIDE or max(map(abs, small)) > EXACT:
            return None
        self._spans[place] = large
        return self.emit("add", *names)

    def _difference(self, *places: int) -> Value | None:
        """Of two loaded integers, with the right sign however large they are: each is loaded 16 bits at a time."""
        names = [str(self._name(place)) for place in places]
        loads = [self.accesses[int(name[1:])] for name in names if name.startswith("e")]
        types = {access.dtype if access.slot is not None and not access.guard else "" for access, _ in loads}
        if len(loads) < 2 or types not in ({"int32"}, {"int64"}):
            return None
        count = DTYPES[types.pop()].bytes // 2
        total: Value = 0.0
        for digit in reversed(range(count)):
            dtype: DtypeName = "int16" if digit == count - 1 else "uint16"
            one, other = (
                self._add(Access(access.offset * count + digit, access.slot, dtype), [s * count for s in strides])
                for access, strides in loads
            )
            step = self.emit("add", one, self.emit("mul", other, -1.0))
            total = self.emit("add", self.emit("mul", total, 2.0**16), step)
        return total

    def _reduce(self, place: int) -> Value:
        ast, node = self._ast, self._ast.nodes[place]
        if (node.arg, node.dtype) != ("ADD", "float32") and not (node.arg == "MAX" and node.dtype in FLOATS):
            raise Unmatched(f"it reduces by {node.arg} in {node.dtype}")
        if (product := ast.product(place)) is None:
            term = self._operand(node.src[0], node.dtype)
        else:  # the products inside a sum are not rounded
            term = self.emit("mul", *(self._operand(s, ast.nodes[product].dtype) for s in ast.nodes[product].src))
        summed, axes, count = ast.upstream(node.src[1:]), self.space.axes, 1
        strides = [0] * len(axes)
        # In the loads' own order, so that the axes of an image merge into one row.
        for n in sorted(range(len(axes)), key=lambda n: max((steps[n] for _, steps in self.accesses), default=0)):
            if axes[n].range in summed:
                strides[n], count = count, count * axes[n].size
        return self.emit("sum" if node.arg == "ADD" else "largest", term, self._add(Access(0), strides))

    def _terms(self, place: int) -> list[int]:
        node = self._ast.nodes[place]
        is_mixed = node.op == "ADD" and node.dtype == "weakint" and not self._is_position(place)
        return [term for source in node.src for term in self._terms(source)] if is_mixed else [place]

    def access(self, place: int) -> Value:
        ast, node = self._ast, self._ast.nodes[place]
        address, slot, valid = node.src[1], ast.slot(place), None
        if ast.nodes[address].op == "WHERE" and ast.nodes[ast.nodes[address].src[2]].arg == INVALID:
            valid, address = self._name(ast.nodes[address].src[0]), ast.nodes[address].src[1]
        terms, fixed = self._terms(address), np.zeros(len(self.space.points), np.int64)
        moving = [term for term in terms if any(ast.nodes[each].op == "INDEX" for each in ast.upstream([term]))]
        strides, offset = self.space.fit(sum((self._sampled(term) for term in terms if term not in moving), fixed))
        size, (first, last), guard = ast.buffers[slot].size, self._ends(strides, offset), None
        if moving:
            index, stride = moving[0], 1
            if ast.nodes[index].op == "MUL" and (scale := ast.constant(ast.nodes[index].src[1])):
                index, stride = ast.nodes[index].src[0], int(scale)
            if len(moving) > 1 or stride < 0 or size // stride > EXACT:
                raise Unmatched("it looks up by several indices, or in too long a table")
            guard = Guard(valid or 1.0, self._name(index), stride, size)
        elif first < 0 or last >= size:
            guard = Guard(valid or 1.0, 0.0, 0, size)
        name = self._add(Access(offset, slot, DTYPES[node.dtype].name, guard), strides)
        return name if valid is None else self.emit("where", valid, name, 0.0)


@lru_cache(maxsize=1024)
def _read(ast: Ast) -> Body | str:
    if len(stores := ast.find("STORE")) != 1 or ast.in_place:
        return "it has several stores, or works in place"
    target, stored = ast.nodes[stores[0]].src
    if (dtype := ast.nodes[target].dtype) not in FLOATS or not is_float(ast.nodes[stored].dtype):
        return f"it stores {dtype}"
    if not all(map(ast.extent, ast.find("RANGE"))):
        return "a loop has no fixed length"
    try:
        translation = _BodyTranslation(ast)
        result, before = translation.value(stored, dtype), len(translation.steps)
        translation.access(target)
    except Unmatched as reason:
        return str(reason)
    accesses, strides = zip(*translation.accesses, strict=True)
    if accesses[-1].guard or len(translation.steps) > before:
        return "its store is masked, or depends on data"
    columns = zip(translation.space.axes, zip(*strides, strict=True), strict=True)
    loops = merged([Loop(axis.size, column) for axis, column in columns])
    return Body(tuple(loops), accesses, tuple(translation.steps), result)


def read_body(ast: Ast) -> Body:
    """Raises Unmatched with the reason."""
    if isinstance(body := _read(ast), str):
        raise Unmatched(body)
    return body
