"""Tries each matcher on one kernel."""

from collections.abc import Collection
from typing import NamedTuple

from tinysweep.core.fused import FusedProblem
from tinysweep.core.problem import Conv, Matmul
from tinysweep.graph.ast import Ast
from tinysweep.graph.axes import Unmatched
from tinysweep.graph.match import match
from tinysweep.graph.match.fused import match_rows
from tinysweep.graph.match.indexed import match_indexed
from tinysweep.graph.match.integer import is_on_bytes, match_bytes

FEWEST_ROWS = 4  # of an indexed product: with fewer, packing does not pay if a row kernel can do without


class KernelMatch(NamedTuple):
    problem: Matmul | Conv | None  # which the peers take too
    fused: FusedProblem | None
    unmatched: str


def match_kernel(ast: Ast, constants: Collection[int] = ()) -> KernelMatch:
    try:
        if is_on_bytes(ast):
            return KernelMatch(None, match_bytes(ast, constants), "")
        return KernelMatch(match(ast, constants), None, "")
    except Unmatched as reason:
        unmatched = str(reason)
    rows = match_rows([ast], [range(len(ast.buffers))])
    try:
        indexed = match_indexed(ast, constants)
    except Unmatched as reason:
        has_product = not is_on_bytes(ast) and any(ast.product(place) is not None for place in ast.find("REDUCE"))
        return KernelMatch(None, rows, str(reason) if has_product else unmatched)
    return KernelMatch(None, rows if rows and indexed.m < FEWEST_ROWS else indexed, unmatched)
