"""Recognises attention in a region's terms: a product, a softmax along one of its axes, and a product over that.

The families round less often than the AST: a NaN in a key that a causal mask skips does not spread, and on CUDA a score
that is only scaled does not overflow float16. A mask that is loaded is only applied, and skips nothing.
"""

from collections.abc import Sequence
from functools import partial, reduce
from itertools import pairwise
from math import e, inf, isclose, log2, prod
from typing import NamedTuple

from tinysweep.core.dtypes import FLOATS, DtypeName
from tinysweep.core.fused import Attention
from tinysweep.core.problem import COMPUTED, Expression, Operand
from tinysweep.graph.axes import Unmatched
from tinysweep.graph.match.flow import Axes, Flow, Listing, Strides, Term, moving

REDUCTIONS = ["sum", "largest", "sum", "sum"]  # in the order in which they are needed
BATCH_AXES = 3
Group = Sequence[int]  # axes that count as one, the outermost first


class Softmax(NamedTuple):
    scores: Term
    value: Term
    scale: float  # of the value: in a 16-bit type, tinygrad leaves it inside the sum
    zero_if_masked: bool


def _need(holds: object, reason: str = "its weights are no softmax of a product") -> None:
    if not holds:
        raise Unmatched(reason)


def _scaled(term: Term) -> tuple[Term, float]:
    """The term without its constant factors, and their product."""
    term = term.bare
    if term.op == "mul":
        for inner, scale in (term.args, term.args[::-1]):
            if (number := scale.bare.number) is not None:
                inner, rest = _scaled(inner)
                return inner, rest * number
    return term, 1.0


def _condition(term: Term) -> tuple[Term, bool]:
    """The term without its negations, and the value that this has where the term holds."""
    if term.op != "not":
        return term, True
    inner, holds = _condition(term.args[0])
    return inner, not holds


def _unguarded(term: Term, largest: Term) -> Term | None:
    """The weights, if the term replaces them by zeros where they are NaN or where no score is above -inf."""
    if term.op != "where" or (test := _condition(term.args[0]))[0].op != "unequal":
        return None
    equal, unequal = (arg.bare for arg in term.args[1:][:: -1 if test[1] else 1])
    compared = {arg.bare if arg.number is None else arg.number for arg in test[0].args}
    if compared == {equal} and unequal.number == 0:
        return equal
    return unequal if compared == {largest, -inf} and equal.number == 0 else None


def _factors(term: Term, largest: Term, guards: list[Term]) -> list[Term]:
    """Of a product, as far as they follow from the softmax. It adds the guards that it passes to `guards`."""
    if largest not in term.upstream():
        return [term]
    if (weights := _unguarded(term := term.bare, largest)) is not None:
        guards.append(term)
        return _factors(weights, largest, guards)
    return [each for arg in term.args for each in _factors(arg, largest, guards)] if term.op == "mul" else [term]


def _softmax(term: Term, largest: Term, total: Term, weighted: Term) -> Softmax | None:
    """If the term is the weighted sum of the values. The division may be inside the sum or after it."""
    guards: list[Term] = []
    if weighted not in (factors := _factors(term, largest, guards)):
        return None
    factors.remove(weighted)
    if any(largest not in factor.upstream() for factor in factors):
        return None
    factors += _factors(weighted.args[0], largest, guards)
    scales = [number for each in factors if (number := each.bare.number) is not None]
    power, factors = total.args[0].bare, [each for each in factors if each.bare.number is None]
    inverses = [each for each in factors if each.op == "reciprocal" and each.args[0].bare is total]
    values = [each for each in factors if not each.reductions]
    if len(factors) != 3 or power not in factors or not inverses or not values:
        return None
    _need(power.op == "exp2")
    difference, scale = _scaled(power.args[0])
    _need(difference.op == "add" and isclose(scale, log2(e), rel_tol=1e-6))
    _need({_scaled(arg) for arg in difference.args} == {_scaled(largest.args[0]), (largest, -1.0)})
    return Softmax(largest.args[0], values[0], prod(scales), bool(guards))


def _without_causal(flow: Flow, term: Term, i: Group, j: Group) -> tuple[Term, int | None]:
    """Scores less a mask that makes them -inf just where j > i + reach, and that reach."""
    if term.op == "where" and (test := _condition(term.args[0]))[0].op == "less":
        (position, bound), (below, above) = test[0].args, term.args[1:][:: 1 if test[1] else -1]
        if position.op == "position" and position.view and bound.number == 0 and position.axes == {*i, *j}:
            steps, offset = [position.view.strides[axis] for axis in (*i, *j)], position.view.offset
            if steps == [-1, 1] and above.bare.number == -inf:
                return below, -offset - 1
            if steps == [1, -1] and below.bare.number == -inf:
                return above, offset
    if term.op == "add" or term.bare is not term:  # these keep -inf
        for place, arg in enumerate(term.args):
            rest, reach = _without_causal(flow, arg, i, j)
            if reach is not None:
                args = [*term.args[:place], rest, *term.args[place + 1 :]]
                is_idle = term.op == "add" and rest.bare.number == 0
                return args[1 - place] if is_idle else flow.term(term.op, *args), reach
    return term, None


class _Layout:
    def __init__(self, flow: Flow, groups: Sequence[Group]) -> None:
        self._sizes, self._groups = flow.sizes, groups
        self.shape = tuple(prod(flow.sizes[axis] for axis in group) for group in groups)

    def fits(self, strides: Strides) -> bool:
        pairs = (pair for group in self._groups for pair in pairwise(group))
        even = all(strides[outer] == strides[inner] * self._sizes[inner] for outer, inner in pairs)
        return even and moving(strides) <= {axis for group in self._groups for axis in group}

    def restride(self, strides: Strides) -> Strides:
        _need(self.fits(strides), "an operand does not have the axes of attention")
        return tuple(strides[group[-1]] if group else 0 for group in self._groups)

    def expression(self, term: Term, acc: Term | None = None, scale: Term | None = None) -> Expression:
        """The term `acc` is given, but for its factor `scale`."""
        listing = Listing(self.restride)
        if acc:
            listing.names[acc] = listing.step("mul", "acc", listing.name(scale)) if scale else "acc"
        listing.value(term)
        _need(not any(guard for _, guard in listing.loads), "an operand is padded or looked up")
        _need(not any(step.op in REDUCTIONS for step in listing.steps))
        loads, positions = tuple(load for load, _ in listing.loads), tuple(listing.positions)
        return Expression(shape=self.shape, loads=loads, steps=tuple(listing.steps), positions=positions)


def _without_scales(term: Term, summed: Axes) -> tuple[Term, list[Term]]:
    """A query or a key less the factors that are the same all along it, and those. Exporters scale both."""
    if term.bare.op == "mul":
        for inner, scale in (term.bare.args, term.bare.args[::-1]):
            if not scale.axes & summed:
                inner, scales = _without_scales(inner, summed)
                return inner, [*scales, scale]
    return term, []


def _narrowest(term: Term) -> DtypeName:
    """A float type that holds all of its values."""
    if term.op == "where":
        one, other = map(_narrowest, term.args[1:])
        return one if one == other else "float32"
    loaded = term.view.dtype if term.view else None
    return next((row.name for row in FLOATS.values() if row.name == loaded or row.rounding == term.op), "float32")


def _factor(flow: Flow, term: Term, groups: Sequence[Group]) -> Operand:
    layout = _Layout(flow, groups)
    loaded = term.view if term.op == "load" and term.view and term.view.dtype in FLOATS else None
    if loaded and not term.args and layout.fits(loaded.strides) and min(loaded.strides) >= 0:
        return loaded.model_copy(update={"strides": layout.restride(loaded.strides)})
    axes = [axis for group in groups for axis in group if axis in term.axes]
    steps = {axis: prod(flow.sizes[inner] for inner in axes[place + 1 :]) for place, axis in enumerate(axes)}
    return Operand(
        buffer=COMPUTED,
        dtype=_narrowest(term),
        strides=layout.restride(tuple(steps.get(axis, 0) for axis in range(len(flow.sizes)))),
        computed=_Layout(flow, [[axis] for axis in axes] or [[]]).expression(term),
    )


def _reductions(flow: Flow) -> list[Term]:
    found = {term for _, value in flow.stores for term in value.reductions}
    return sorted(found, key=lambda term: (len(term.reductions), term.args[0].bare.op == "mul"))


def may_begin_attention(flow: Flow) -> bool:
    found = _reductions(flow)
    in_order = [term.op for term in found] == REDUCTIONS[: len(found)]
    return in_order and bool(flow.stores[0][1].reductions) and _scaled(found[0].args[0])[0].op == "mul"


def as_attention(flow: Flow) -> Attention:
    """Raises Unmatched with the reason."""
    _need(may_begin_attention(flow) and len(_reductions(flow)) == len(REDUCTIONS))
    _need(all(out.buffer < 0 for out, _ in flow.stores[:-1]), "something else reads its scores")
    (out, result), (product, largest, total, weighted) = flow.stores[-1], _reductions(flow)
    _need(largest.reduced == total.reduced == weighted.reduced and len(largest.reduced) == 1)
    found = ((term, softmax) for term in result.upstream() if (softmax := _softmax(term, largest, total, weighted)))
    _need(outermost := next(found, None))
    assert outermost
    attended, softmax = outermost

    both, scale = _scaled(product.args[0])
    factors = sorted(both.args, key=lambda factor: bool(factor.axes & largest.reduced))
    (query, scales), (key, more) = (_without_scales(factor, product.reduced) for factor in factors)
    scales += more + [flow.constant(scale)] * (scale != 1)
    _need(not query.axes & largest.reduced)
    own = sorted(largest.axes - key.axes - softmax.value.axes, key=lambda axis: (flow.sizes[axis], -out.strides[axis]))
    loads = [term.view for term in query.upstream() if term.op == "load" and term.view]
    d = sorted(product.reduced, key=lambda axis: -max((load.strides[axis] for load in loads), default=0))
    i, j, across = own[-1:], list(largest.reduced), sorted(moving(out.strides) - largest.axes)
    shared = sorted(largest.axes - set(i), key=lambda axis: -out.strides[axis])
    _need(len(shared) <= BATCH_AXES and len(across) <= 1, "it has too many axes")
    batch: list[Group] = [*[()] * (BATCH_AXES - len(shared)), *([axis] for axis in shared)]

    scores, causal = _without_causal(flow, softmax.scores, i, j)
    layout = _Layout(flow, [*batch, i, across])
    tail = layout.expression(result, attended, None if softmax.scale == 1 else flow.constant(softmax.scale))
    _need(not tail.positions, "its epilogue depends on positions")
    return Attention(
        batch=(layout.shape[0], layout.shape[1], layout.shape[2]),
        queries=layout.shape[3],
        keys=flow.sizes[j[0]],
        depth=prod(flow.sizes[axis] for axis in d),
        width=layout.shape[4],
        query=_factor(flow, query, [*batch, i, d]),
        key=_factor(flow, key, [*batch, j, d]),
        value=_factor(flow, softmax.value, [*batch, j, across]),
        scores=_Layout(flow, [*batch, i, j]).expression(
            scores, product, reduce(partial(flow.term, "mul"), scales) if scales else None
        ),
        causal=causal,
        zero_if_masked=softmax.zero_if_masked,
        out=out.model_copy(update={"strides": layout.restride(out.strides)}),
        extras=tail.loads,
        epilogue=tail.steps,
    )
