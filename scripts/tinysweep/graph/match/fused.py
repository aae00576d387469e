"""Recognises a region as one of the problems that may span several kernels."""

from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

from tinysweep.core.fused import FusedProblem, Rows
from tinysweep.core.problem import Conv, Matmul
from tinysweep.graph.ast import Ast
from tinysweep.graph.axes import Unmatched
from tinysweep.graph.match.attention import as_attention, may_begin_attention
from tinysweep.graph.match.cached import as_cached_attention, flows_of
from tinysweep.graph.match.chain import match_chain
from tinysweep.graph.match.flow import Flow
from tinysweep.graph.match.rows import as_rows
from tinysweep.graph.match.siblings import match_siblings

MOST_KERNELS = 8
Slots = Sequence[Sequence[int]]


class FusedMatch(NamedTuple):
    problem: FusedProblem | None
    may_grow: bool  # it is a problem, or may be the beginning of one
    otherwise: FusedProblem | None = None  # another reading, for a device that declines the first


def match_rows(asts: Sequence[Ast], slots: Slots) -> Rows | None:
    with suppress(Unmatched):
        return as_rows(Flow(asts, slots))
    return None


def match_fused(asts: Sequence[Ast], problems: Sequence[Matmul | Conv | None], slots: Slots) -> FusedMatch:
    """From each kernel's mathematics, problem and slots."""
    chain, siblings = match_chain(problems, slots), match_siblings(problems, slots)
    if chain or siblings:
        return FusedMatch(siblings or chain, True, siblings and chain)
    may_grow = False
    with suppress(Unmatched):
        if len(asts) > MOST_KERNELS or any(ast.blocks for ast in asts):
            return FusedMatch(None, False)
        if any(ast.variable for ast in asts):
            may_grow = all(map(may_begin_attention, (flows := flows_of(asts, slots)).values()))
            return FusedMatch(as_cached_attention(flows, asts, slots), True)
        may_grow = may_begin_attention(flow := Flow(asts, slots))
        with suppress(Unmatched):
            return FusedMatch(as_attention(flow), True)
        if not any(problems):  # a product has better families
            return FusedMatch(as_rows(flow), True)
    return FusedMatch(None, may_grow)
