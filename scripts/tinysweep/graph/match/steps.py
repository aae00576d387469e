"""Translates elementwise arithmetic into float32 steps: a kernel's epilogue, or a factor that it computes.

Integers may be cast, added, multiplied and compared where float32 gives the same result for any data.
"""

import math
from collections.abc import Collection
from itertools import product

import numpy as np

from tinysweep.core.dtypes import DTYPES, FLOATS
from tinysweep.core.problem import RowOp, Step, StepOp
from tinysweep.graph.ast import Ast, is_float, numpy_dtype
from tinysweep.graph.axes import Unmatched
from tinysweep.graph.match.gelu import as_gelu

STEPS: dict[str, StepOp] = {
    "ADD": "add",
    "MUL": "mul",
    "MAX": "max",
    "RECIPROCAL": "reciprocal",
    "EXP2": "exp2",
    "LOG2": "log2",
    "SQRT": "sqrt",
    "CMPLT": "less",
    "CMPNE": "unequal",
    "AND": "and",
    "OR": "or",
    "WHERE": "where",
}
EXACT = 2**22  # float32 holds integers up to here, with room for the halves that wrapping needs
ROUNDER = 1.5 * 2**23  # adding this, and taking it away again, rounds to an integer
Value = str | float


def _rounded(value: float, dtype: str) -> float:
    with np.errstate(over="ignore"):
        return float(np.array(value, np.float64).astype(numpy_dtype(dtype if dtype in FLOATS else "float32")))


class Translation:
    """Collects steps, and the INDEX of each load. A narrower value is rounded by one more step, where the AST does."""

    def __init__(self, ast: Ast, subject: str, skipped: Collection[tuple[int, int]] = ()) -> None:
        """`subject` is for messages. Of each pair of `skipped` nodes, the first is taken to equal the second."""
        self._ast, self._subject, self._skipped = ast, subject, dict(skipped)
        self.steps: list[Step] = []
        self.loads: list[int] = []
        self.names: dict[int, Value] = {}
        self._spans: dict[int, tuple[int, int]] = {}  # the least and greatest values of integer nodes

    def emit(self, op: StepOp | RowOp, *args: Value) -> str:
        self.steps.append(Step(op=op, args=args))
        return f"t{len(self.steps) - 1}"

    def value(self, place: int, dtype: str) -> Value:
        """A node as an operand of this type."""
        try:
            return self._operand(place, dtype)
        except RecursionError:
            raise Unmatched(f"{self._subject} is too long") from None

    def stored_as(self, dtype: str) -> tuple[Step, ...]:
        """The steps, less a last rounding that the store does anyway."""
        redundant = self.steps and self.steps[-1].op == DTYPES[dtype].rounding
        return tuple(self.steps[:-1] if redundant else self.steps)

    def _name(self, place: int) -> Value:
        if place not in self.names:
            self.names[place] = self._name(self._skipped[place]) if place in self._skipped else self._translate(place)
        return self.names[place]

    def _round(self, value: Value, dtype: str) -> Value:
        rounding = FLOATS[dtype].rounding if dtype in FLOATS else None
        if rounding is None or (isinstance(value, float) and _rounded(value, dtype) == value):
            return value
        return self.emit(rounding, value)

    def _operand(self, place: int, dtype: str) -> Value:
        value = self._name(place)
        return value if self._ast.nodes[place].dtype in (dtype, "bool") else self._round(value, dtype)

    def _translate(self, place: int) -> Value:
        ast, node = self._ast, self._ast.nodes[place]
        types = [ast.nodes[source].dtype for source in node.src]
        on_masks = [dtype == "bool" for dtype in types]
        known = node.dtype in DTYPES or node.dtype in ("weakfloat", "weakint")
        if (constant := ast.constant(place)) is not None and not math.isnan(constant):
            if isinstance(constant, int):
                self._spans[place] = constant, constant
            return _rounded(constant, node.dtype)
        if node.op == "INDEX" and known:
            if span := DTYPES[node.dtype].span:
                self._spans[place] = span
            self.loads.append(place)
            return f"e{len(self.loads) - 1}"
        if node.op == "CAST" and known and is_float(node.dtype):
            source = node.src[0]
            return (
                self.emit("where", self._name(source), 1.0, 0.0) if on_masks[0] else self._operand(source, node.dtype)
            )
        if node.dtype in FLOATS and (gelu := as_gelu(ast, place)):
            value = self.emit("gelu", self._name(gelu[0]))
            return self._round(value if gelu[1] == 1 else self.emit("mul", value, gelu[1]), node.dtype)
        if node.op == "CMPNE" and ast.constant(node.src[1]) is True:
            return self.emit("not", self._name(node.src[0]))
        is_logic = node.op in ("AND", "OR") or (node.op, node.dtype) == ("WHERE", "bool")
        typed = all(on_masks) if is_logic else not any(on_masks[node.op == "WHERE" :])
        floats = [dtype for dtype in (node.dtype, *types) if is_float(dtype)]
        if known and node.op in STEPS and typed and (floats or all(on_masks)):
            dtype = next((each for each in floats if each in FLOATS), "float32")  # a comparison's is its operands'
            result = self.emit(STEPS[node.op], *(self._operand(source, dtype) for source in node.src))
            exact = node.op in ("MAX", "WHERE") or (node.op == "MUL" and -1 in self.steps[-1].args)
            return result if exact else self._round(result, node.dtype)
        if known and not floats and (whole := self._on_integers(place)) is not None:
            return whole
        raise Unmatched(f"{self._subject} has {node.op} on {node.dtype}")

    def _on_integers(self, place: int) -> Value | None:
        """Only where float32 gives the very same result, whatever the buffers hold."""
        node = self._ast.nodes[place]
        if node.op not in ("CAST", "ADD", "MUL", "CMPLT", "CMPNE") or (node.op, node.dtype) == ("CAST", "bool"):
            return None
        args = [self._name(source) for source in node.src]
        spans = [self._spans.get(source, (0, 1)) for source in node.src]  # the rest are truth values
        if node.op in ("CMPLT", "CMPNE"):  # rounding cannot carry a large number past a small one
            small = any(max(map(abs, span)) <= EXACT for span in spans)
            return self.emit(STEPS[node.op], *args) if small else None
        if node.dtype == "bool":
            return None
        ends = [sum(each) if node.op == "ADD" else math.prod(each) for each in product(*spans)]
        least, greatest = (DTYPES[node.dtype].span if node.dtype in DTYPES else None) or (min(ends), max(ends))
        fits = least <= min(ends) and max(ends) <= greatest
        self._spans[place] = (min(ends), max(ends)) if fits else (least, greatest)
        if node.op == "CAST" and fits:
            return args[0]
        if max(map(abs, (*ends, *self._spans[place]))) > EXACT:
            return None
        value = args[0] if node.op == "CAST" else self.emit(STEPS[node.op], *args)
        return value if fits else self._wrapped(value, least, greatest)

    def _wrapped(self, value: Value, least: int, greatest: int) -> Value:
        """An overflowing integer, less the nearest whole number of turns from the middle of its type's span."""
        period = float(greatest - least + 1)
        turns = self.emit("mul", self.emit("add", value, -(least + greatest) / 2), 1 / period)
        whole = self.emit("add", self.emit("add", turns, ROUNDER), -ROUNDER)
        return self.emit("add", value, self.emit("mul", whole, -period))
