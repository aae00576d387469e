"""tinygrad's kernel AST as a list of nodes, so that it can be stored as JSON and read without tinygrad."""

import hashlib
from collections.abc import Iterable, Sequence
from functools import cache, cached_property
from importlib import import_module
from math import prod
from typing import Any, NamedTuple

import numpy as np

from tinysweep.core.linear import FORMATS
from tinysweep.core.program import Frozen

WEAK_TYPES = {"weakint": "int64", "weakfloat": "float32"}  # those of tinygrad's literals and index arithmetic
ML_TYPES = {"bfloat16": "bfloat16", "fp8e4m3": "float8_e4m3fn", "fp8e5m2": "float8_e5m2"}
INVALID = "invalid"  # the constant that marks a masked index
STRUCTURE = frozenset({"SINK", "END", "STORE", "INDEX", "PARAM", "RANGE", "CONST", "VARIABLE", "CAST", "BITCAST"})


@cache
def numpy_dtype(name: str) -> np.dtype[Any]:
    # ml_dtypes takes longer to import than all the rest of a worker.
    scalar = getattr(import_module("ml_dtypes"), ML_TYPES[name]) if name in ML_TYPES else WEAK_TYPES.get(name, name)
    dtype: np.dtype[Any] = np.dtype(scalar)
    return dtype


@cache
def float_info(name: str) -> Any:
    return import_module("ml_dtypes" if name in ML_TYPES else "numpy").finfo(numpy_dtype(name))


def is_float(name: str) -> bool:
    return "float" in name or name.startswith("fp8")


class Node(NamedTuple):
    """`src` holds earlier nodes' places. `arg` is a PARAM's slot, a REDUCE's operation, a RANGE's number and type,
    a VARIABLE's least and greatest values, or a CONST's value, with floats in hexadecimal text. An INDEX with an
    `arg` counts the weights in blocks of that format."""

    op: str
    dtype: str
    src: tuple[int, ...] = ()
    arg: bool | int | str | tuple[int | str, ...] | None = None


def add_index_node(nodes: list[Node], op: str, *sources: int, arg: int | None = None) -> int:
    """Gives its place."""
    nodes.append(Node(op, "weakint", sources, arg))
    return len(nodes) - 1


class Buffer(NamedTuple):
    size: int
    dtype: str

    @property
    def bytes(self) -> int:
        return self.size * numpy_dtype(self.dtype).itemsize


VARIABLE = Buffer(1, "int32")  # a kernel reads its variable from its last buffer, so no launch ever changes


class Ast(Frozen):
    nodes: tuple[Node, ...]
    buffers: tuple[Buffer, ...]  # by slot

    @cached_property
    def key(self) -> str:
        return hashlib.sha256(self.model_dump_json().encode()).hexdigest()[:20]

    def find(self, op: str) -> list[int]:
        return [place for place, node in enumerate(self.nodes) if node.op == op]

    def constant(self, place: int) -> bool | int | float | None:
        """The value of a CONST, and None for anything else."""
        node = self.nodes[place]
        if node.op != "CONST" or node.arg == INVALID or not isinstance(node.arg, int | str):
            return None
        return float.fromhex(node.arg) if isinstance(node.arg, str) else node.arg

    @cached_property
    def variable(self) -> tuple[int, int] | None:
        """Its least and greatest values."""
        ends = [node.arg for node in self.nodes if node.op == "VARIABLE" and isinstance(node.arg, tuple)]
        return (int(ends[0][0]), int(ends[0][1])) if ends else None

    @property
    def in_place(self) -> list[int]:
        """The slots that it both reads and writes."""
        return sorted({*self.inputs} & {*self.outputs})

    def extent(self, place: int) -> int:
        """0 where it follows from the variable."""
        return int(self.constant(self.nodes[place].src[0]) or 0)

    def slot(self, index: int) -> int:
        """The buffer that an INDEX points into."""
        slot = self.nodes[self.nodes[index].src[0]].arg
        assert isinstance(slot, int)
        return slot

    def upstream(self, places: Iterable[int], through_addresses: bool = True) -> set[int]:
        seen: set[int] = set()
        pending = list(places)
        while pending:
            if (place := pending.pop()) not in seen:
                seen.add(place)
                if through_addresses or self.nodes[place].op != "INDEX":
                    pending += self.nodes[place].src
        return seen

    def reached_from(self, root: int) -> "Ast":
        """Only what that node needs, with sources first."""
        places, pending = dict[int, int](), [root]
        while pending:
            if missing := [source for source in self.nodes[pending[-1]].src if source not in places]:
                pending += reversed(missing)
            else:
                places.setdefault(pending.pop(), len(places))
        nodes = (self.nodes[p]._replace(src=tuple(places[source] for source in self.nodes[p].src)) for p in places)
        return Ast(nodes=tuple(nodes), buffers=self.buffers)

    @cached_property
    def blocks(self) -> dict[int, str]:
        """The format of each buffer of quantised weights."""
        return {self.slot(place): str(name) for place in self.find("INDEX") if (name := self.nodes[place].arg)}

    @cached_property
    def ranges(self) -> list[frozenset[int]]:
        """For each node, the RANGEs that its value varies with."""
        free: list[frozenset[int]] = []
        for place, node in enumerate(self.nodes):
            inherited = frozenset[int]().union(*(free[source] for source in node.src))
            closed = frozenset[int]().union(*(free[s] for s in node.src[1:] if node.op in ("REDUCE", "END")))
            free.append(frozenset({place}) if node.op == "RANGE" else inherited - closed)
        return free

    @cached_property
    def strides(self) -> dict[int, tuple[int, dict[int, int]]]:
        """For each index that is a sum of multiples of RANGEs: its offset, and each RANGE's factor."""
        found: dict[int, tuple[int, dict[int, int]]] = {}
        for place, node in enumerate(self.nodes):
            if node.op == "RANGE":
                found[place] = 0, {place: 1}
            elif node.dtype != "weakint" or not all(source in found for source in node.src):
                continue
            elif isinstance(value := self.constant(place), int):
                found[place] = value, {}
            elif node.op == "ADD":
                (one, a), (other, b) = (found[source] for source in node.src)
                found[place] = one + other, {loop: a.get(loop, 0) + b.get(loop, 0) for loop in a | b}
            elif node.op == "MUL" and not (right := found[node.src[1]])[1]:
                offset, factors = found[node.src[0]]
                found[place] = offset * right[0], {loop: factor * right[0] for loop, factor in factors.items()}
        return found

    @cached_property
    def loads(self) -> list[int]:
        stores = [self.nodes[place].src for place in self.find("STORE")]
        read = self.upstream(source for target, value in stores for source in (value, *self.nodes[target].src))
        return [place for place in self.find("INDEX") if place in read]

    @cached_property
    def inputs(self) -> list[int]:
        return sorted({self.slot(place) for place in self.loads}) + [len(self.buffers) - 1] * bool(self.variable)

    @cached_property
    def outputs(self) -> list[int]:
        return sorted({self.slot(self.nodes[place].src[0]) for place in self.find("STORE")})

    def points(self, ranges: Iterable[int]) -> int:
        return prod(map(self.extent, ranges))

    def fills(self, slot: int) -> bool:
        """Whether it surely writes every element of a buffer."""
        targets = (index for place in self.find("STORE") if self.slot(index := self.nodes[place].src[0]) == slot)
        plain = (t for t in targets if all(self.nodes[p].arg != INVALID for p in self.upstream([t])))
        return any(self.points(self.ranges[target]) == self.buffers[slot].size for target in plain)

    def product(self, reduce: int) -> int | None:
        """The MUL that a sum runs over, looking through a widening of floats."""
        node = self.nodes[reduce]
        term = node.src[0]
        if self.nodes[term].op == "CAST" and is_float(node.dtype):
            term = self.nodes[term].src[0]
        fits = node.arg == "ADD" and self.nodes[term].op == "MUL"
        return term if fits and is_float(self.nodes[term].dtype) == is_float(node.dtype) else None

    @cached_property
    def flops(self) -> int:
        """Operations on data, each counted once for every point where it can differ. Masks are not counted."""
        total = 0
        for place in self.upstream((self.nodes[s].src[1] for s in self.find("STORE")), through_addresses=False):
            node = self.nodes[place]
            if node.op == "REDUCE":
                total += self.points(self.ranges[node.src[0]])
            elif node.op not in (*STRUCTURE, "WHERE") and node.dtype not in ("weakint", "bool"):
                total += self.points(self.ranges[place])
        return total

    @cached_property
    def bytes(self) -> int:
        """The least traffic: each element that is read or written, once."""
        total = 0
        for accesses in (self.loads, [self.nodes[place].src[0] for place in self.find("STORE")]):
            for slot, buffer in enumerate(self.buffers):
                touched = sum(self.points(self.ranges[index]) for index in accesses if self.slot(index) == slot)
                touched = (
                    touched * blocks.bytes // blocks.size
                    if (blocks := FORMATS.get(self.blocks.get(slot, "")))
                    else touched
                )
                total += buffer._replace(size=min(touched, buffer.size)).bytes
        return total


def opaque(name: str, buffers: tuple[Buffer, ...], ins: Sequence[int], outs: Sequence[int]) -> Ast:
    """An AST whose outputs are an unknown function of its inputs."""
    nodes, indexes = [Node("CONST", "weakint", arg=0)], []
    for slot in (*ins, *outs):
        nodes += [Node("PARAM", buffers[slot].dtype, arg=slot), Node("INDEX", buffers[slot].dtype, (len(nodes), 0))]
        indexes.append(len(nodes) - 1)
    nodes.append(Node("OPAQUE", "void", tuple(indexes[: len(ins)]), name))
    stores = [Node("STORE", "void", (index, len(nodes) - 1)) for index in indexes[len(ins) :]]
    return Ast(nodes=(*nodes, *stores), buffers=buffers)
