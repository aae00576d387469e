"""Recognises attention over a cache, whose keys grow with the variable, by matching it at three of its values."""

from collections.abc import Sequence

from tinysweep.core.fused import Attention, Growth
from tinysweep.graph.ast import Ast
from tinysweep.graph.axes import Unmatched
from tinysweep.graph.match.attention import as_attention
from tinysweep.graph.match.flow import Flow
from tinysweep.graph.regions import Wiring
from tinysweep.graph.variables import fixed_at


def flows_of(asts: Sequence[Ast], slots: Sequence[Sequence[int]]) -> dict[int, Flow]:
    """By the variable's value. Near its greatest, no axis has vanished; at it, some may merge."""
    least, most = next(ast.variable for ast in asts if ast.variable)
    values = most - 1, most - 2, (least + 3 * most) // 4 - 2
    if min(values) <= least:
        raise Unmatched("its variable's range is too short")
    return {value: Flow([fixed_at(ast, value) for ast in asts], slots) for value in values}


def as_cached_attention(flows: dict[int, Flow], asts: Sequence[Ast], slots: Sequence[Sequence[int]]) -> Attention:
    """Raises Unmatched with the reason."""
    variable = Wiring(asts=tuple(asts), slots=tuple(map(tuple, slots)), buffers=()).variable
    assert variable
    buffer, least, most = variable

    def at_most(problem: Attention, value: int) -> Attention:
        keys, causal = problem.keys + most - value, None if problem.causal is None else problem.causal + most - value
        scores = problem.scores.model_copy(update={"shape": (*problem.scores.shape[:-1], keys)})
        return problem.model_copy(update={"keys": keys, "causal": causal, "scores": scores})

    [problem, *others] = {at_most(as_attention(flow), value) for value, flow in flows.items()}
    if others or problem.key.computed or problem.value.computed or problem.keys <= most - least:
        raise Unmatched("its variable does more than count the keys")
    if problem.causal is not None and problem.causal + problem.queries != problem.keys:
        raise Unmatched("its last query does not see just its last key")
    return problem.model_copy(update={"growth": Growth(buffer=buffer, least=least, most=most)})
