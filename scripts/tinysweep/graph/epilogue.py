"""Reads the elementwise tail between a kernel's sum and its store."""

import math

from tinysweep.graph.ast import Ast, is_float
from tinysweep.graph.axes import Unmatched
from tinysweep.problem import Step, StepOp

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
    """The steps, and the INDEX of each extra operand. Float casts fall away, since the tail runs in float32."""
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

    def translate(place: int) -> str | float:
        node = ast.nodes[place]
        on_masks = [ast.nodes[source].dtype == "bool" for source in node.src]
        if (constant := ast.constant(place)) is not None and node.dtype != "bool" and not math.isnan(constant):
            return float(constant)
        if node.op == "INDEX" and node.dtype in ("float32", "float16"):
            extras.append(place)
            return f"e{len(extras) - 1}"
        if node.op == "CAST" and node.dtype in ("float32", "float16"):
            return emit("where", name(node.src[0]), 1.0, 0.0) if on_masks[0] else name(node.src[0])
        if node.op == "CMPNE" and ast.constant(node.src[1]) is True:
            return emit("not", name(node.src[0]))
        typed = all(on_masks) if node.op in ("AND", "OR") else not any(on_masks[node.op == "WHERE" :])
        if node.op in STEPS and typed and node.dtype != "float64" and (is_float(node.dtype) or node.dtype == "bool"):
            return emit(STEPS[node.op], *map(name, node.src))
        raise Unmatched(f"its epilogue has {node.op} on {node.dtype}")

    try:
        name(stored)
    except RecursionError:
        raise Unmatched("its epilogue is too long") from None
    return tuple(steps), extras
