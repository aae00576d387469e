"""Reads the elementwise tail between a kernel's sum and its store."""

import math

import numpy as np

from tinysweep.core.problem import Step, StepOp
from tinysweep.graph.ast import Ast
from tinysweep.graph.axes import Unmatched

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


def read_epilogue(ast: Ast, reduce: int, stored: int) -> tuple[tuple[Step, ...], list[int]]:
    """The steps, and the INDEX of each extra operand. Steps are float32, so float16 values are rounded by one more."""
    steps: list[Step] = []
    extras: list[int] = []
    names: dict[int, str | float] = {reduce: "acc"}

    def emit(op: StepOp, *args: str | float) -> str:
        steps.append(Step(op=op, args=args))
        return f"t{len(steps) - 1}"

    def name(place: int) -> str | float:
        if place not in names:
            names[place] = translate(place)
        return names[place]

    def operand(place: int, dtype: str) -> str | float:
        value = name(place)
        if dtype != "float16" or ast.nodes[place].dtype in ("float16", "bool"):
            return value
        return value if isinstance(value, float) and float(np.float16(value)) == value else emit("half", value)

    def translate(place: int) -> str | float:
        node = ast.nodes[place]
        types = [ast.nodes[source].dtype for source in node.src]
        on_masks = [dtype == "bool" for dtype in types]
        if (constant := ast.constant(place)) is not None and node.dtype != "bool" and not math.isnan(constant):
            return float(np.float16(constant) if node.dtype == "float16" else np.float32(constant))
        if node.op == "INDEX" and node.dtype in ("float32", "float16"):
            extras.append(place)
            return f"e{len(extras) - 1}"
        if node.op == "CAST" and node.dtype in ("float32", "float16"):
            return emit("where", name(node.src[0]), 1.0, 0.0) if on_masks[0] else operand(node.src[0], node.dtype)
        if node.op == "CMPNE" and ast.constant(node.src[1]) is True:
            return emit("not", name(node.src[0]))
        typed = all(on_masks) if node.op in ("AND", "OR") else not any(on_masks[node.op == "WHERE" :])
        dtype = "float16" if node.dtype == "bool" and "float16" in types else node.dtype  # that of its operands
        known = {node.dtype, *types} <= {"float32", "float16", "weakfloat", "weakint", "bool"} and dtype != "weakint"
        if node.op in STEPS and typed and known:
            result = emit(STEPS[node.op], *(operand(source, dtype) for source in node.src))
            exact = node.op in ("MAX", "WHERE") or (node.op == "MUL" and -1 in steps[-1].args)
            return emit("half", result) if node.dtype == "float16" and not exact else result
        raise Unmatched(f"its epilogue has {node.op} on {node.dtype}")

    try:
        with np.errstate(over="ignore"):
            name(stored)
    except RecursionError:
        raise Unmatched("its epilogue is too long") from None
    if steps and steps[-1].op == "half" and ast.nodes[stored].dtype == "float16":
        steps.pop()  # the store rounds
    return tuple(steps), extras
