"""Tries each matcher on one kernel, the special ones first."""

from collections.abc import Collection
from contextlib import suppress
from math import prod
from typing import NamedTuple

from tinysweep.core.fused import FusedProblem
from tinysweep.core.indexed import IndexedProduct
from tinysweep.core.problem import Conv, Matmul
from tinysweep.graph.ast import Ast
from tinysweep.graph.axes import Unmatched
from tinysweep.graph.match import match
from tinysweep.graph.match.fused import match_rows
from tinysweep.graph.match.indexed import masked_product, match_indexed
from tinysweep.graph.match.integer import is_on_bytes, match_bytes
from tinysweep.graph.match.linear import match_blocks, match_halves
from tinysweep.graph.match.scattered import match_scattered
from tinysweep.graph.match.twins import match_twins

FEWEST_ROWS = 4  # of an indexed product: with fewer, packing does not pay if a row kernel can do without


class KernelMatch(NamedTuple):
    problem: Matmul | Conv | None  # which the peers take too
    fused: FusedProblem | None
    unmatched: str  # why there is no problem


def _weight_gradient(ast: Ast, constants: Collection[int], problem: Matmul | Conv) -> IndexedProduct | None:
    """It is a convolution whose window is a whole image, and whose few outputs leave a convolution's tiles empty."""
    with suppress(Unmatched):
        if isinstance(problem, Conv) and prod(problem.window) > prod(problem.out_size):
            return match_indexed(ast, constants)
    return None


def match_kernel(ast: Ast, constants: Collection[int] = ()) -> KernelMatch:
    if ast.variable:
        return KernelMatch(None, None, "it has a variable, and the library takes those only in attention")
    try:
        if ast.blocks:
            return KernelMatch(None, match_blocks(ast, constants), "")
        if is_on_bytes(ast):
            return KernelMatch(None, match_bytes(ast, constants), "")
        problem = match(ast, constants)
        return KernelMatch(problem, _weight_gradient(ast, constants, problem) or match_halves(ast, problem), "")
    except Unmatched as reason:
        unmatched = str(reason)
    if ast.blocks:
        return KernelMatch(None, None, unmatched)
    with suppress(Unmatched):
        return KernelMatch(None, match_twins(ast, constants), unmatched)
    rows = match_rows([ast], [range(len(ast.buffers))])
    if is_on_bytes(ast):
        return KernelMatch(None, rows, unmatched)
    if any(masked_product(ast, place) for place in ast.find("REDUCE")):
        with suppress(Unmatched):
            indexed = match_indexed(ast, constants)
            return KernelMatch(None, rows if rows and indexed.m < FEWEST_ROWS else indexed, unmatched)
    try:
        return KernelMatch(None, rows or match_scattered(ast), unmatched)
    except Unmatched as reason:
        return KernelMatch(None, None, str(reason))
