"""Finds the taps that count in a transposed convolution, or in a convolution's gradient.

tinygrad sums over more than the window there, and masks most terms out. In the gradient, even the weight that a term
takes depends on the pixel. So outputs are sorted into phases, y modulo a period, and each phase lists its own taps.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from tinysweep.graph.ast import INVALID, Ast
from tinysweep.graph.bounded import Array
from tinysweep.graph.evaluate import Evaluation
from tinysweep.graph.match.factor import is_padding
from tinysweep.graph.match.formula import TRUE, Counter, Formula, applied, flat, masked_address

LONGEST_PERIOD, LARGEST_GRID, LARGEST_TABLE = 16, 1 << 22, 1 << 14
PHASE_COST = 0.05  # of the work, for each phase: more phases have fewer pixels each
Mask = tuple[int, bool]  # a condition, and the value that it must have


class Masked(NamedTuple):
    """A value, and the masks outside which it is zero."""

    value: int
    masks: tuple[Mask, ...]


class Phases(NamedTuple):
    """New counters for a place and a tap, and both of those RANGEs in their terms: for the weights, then the image."""

    place: int
    tap: int
    weights: int  # which factor they are
    phase: Counter
    pixel: Counter
    term: Counter
    ranges: tuple[dict[int, Formula], dict[int, Formula]]
    valid: tuple[Formula, Formula]


def unmasked(ast: Ast, place: int) -> Masked:
    masks = []
    while (node := ast.nodes[place]).op == "WHERE":
        if ast.nodes[node.src[2]].arg == INVALID:  # a branch that is never taken
            place = node.src[1]
        elif is_padding(ast, place):
            holds = ast.constant(node.src[2]) == 0
            masks.append((node.src[0], holds))
            place = node.src[1 if holds else 2]
        else:
            break
    return Masked(place, tuple(masks))


def _parts(ast: Ast, place: int, op: str) -> Iterator[int]:
    if ast.nodes[place].op == op:
        for source in ast.nodes[place].src:
            yield from _parts(ast, source, op)
    else:
        yield place


def _conditions(ast: Ast, factor: Masked) -> list[Mask]:
    """Each of them alone makes it zero, where it fails."""
    own = masked_address(ast, factor.value)[0] if ast.nodes[factor.value].op == "INDEX" else None
    masks = [*factor.masks, *([] if own is None else [(own, True)])]
    return [(part, holds) for place, holds in masks for part in (_parts(ast, place, "AND") if holds else [place])]


def _labels(ast: Ast, factor: Masked, pair: frozenset[int], grid: Evaluation) -> Array | None:
    """The part of a load's address that the pair decides, if nothing else that the pair bears on depends on more."""
    if ast.nodes[factor.value].op != "INDEX":
        return None
    terms = [term for term in _parts(ast, masked_address(ast, factor.value)[1], "ADD") if ast.ranges[term] & pair]
    touched = [*terms, *(place for place, _ in _conditions(ast, factor) if ast.ranges[place] & pair)]
    is_apart = all(ast.ranges[place] <= pair for place in touched)
    return sum((grid(term).value for term in terms), np.zeros((1, 1), np.int64)) if is_apart else None


def _looked_up(table: Array, key: Formula) -> Formula:
    return applied("table", key, table=table.ravel().tolist())


def _taps_by_phase(labels: Array, valid: Array) -> list[Array]:
    """The labels that each phase uses, for the period that leaves the least work."""

    def phases(period: int) -> list[Array]:
        return [np.unique(labels[phase::period][valid[phase::period]]) for phase in range(period)]

    def work(found: Sequence[Array]) -> float:
        return max(map(len, found)) * -(-len(valid) // len(found)) * len(found) * (1 + PHASE_COST * len(found))

    return min(map(phases, range(1, min(LONGEST_PERIOD, len(valid)) + 1)), key=work)


def find_phases(ast: Ast, factors: Sequence[Masked], masks: Sequence[Mask], place: int, tap: int) -> Phases | None:
    """For a free RANGE and a summed one. `masks` are those of the whole product. None where they gain nothing."""
    pair, shape = frozenset({place, tap}), (ast.extent(place), ast.extent(tap))
    conditions = [each for side in (*factors, Masked(tap, tuple(masks))) for each in _conditions(ast, side)]
    if not any(ast.ranges[each] == pair for each, _ in conditions) or shape[0] * shape[1] > LARGEST_GRID:
        return None
    ys, taps = np.indices(shape)
    grid, valid = Evaluation(ast, (), {place: ys, tap: taps}), np.ones(shape, bool)
    for condition, holds in (each for each in conditions if ast.ranges[each[0]] <= pair):
        valid &= grid(condition).value == holds
    moves = [any(place in ast.ranges[each] for each in (f.value, *(mask for mask, _ in f.masks))) for f in factors]
    options = ((_labels(ast, factor, pair, grid) if moves[side] else taps, side) for side, factor in enumerate(factors))
    known = [(np.broadcast_to(labels, shape), side) for labels, side in options if labels is not None]
    if not known or not valid.any():
        return None
    labels, weights = min(known, key=lambda each: (moves[each[1]], len(np.unique(each[0][valid]))))
    used = _taps_by_phase(labels, valid)
    period, most = len(used), max(map(len, used))
    if most >= shape[1] and not moves[weights]:
        return None

    examples, sources = np.full((2, period, most), -1), np.full((shape[0], most), -1)
    for phase, own in enumerate(used):
        y, r = np.nonzero(valid & (ys % period == phase))
        term = np.searchsorted(own, labels[y, r])
        examples[:, phase, term], sources[y, term] = (y, r), r
    if (sources >= 0).sum() < valid.sum() or (moves[weights] and sources.size > LARGEST_TABLE):
        return None  # two terms of one output take the same weight

    counters = Counter(f"phase{place}", period), Counter(f"pixel{place}", -(-shape[0] // period))
    terms, y_now = Counter(f"term{tap}", most), flat(counters[::-1])
    if shape[0] % period:  # the last pixel of some phases is never read
        y_now = applied("where", applied("less", y_now, Formula(number=shape[0])), y_now, Formula())
    key = flat([counters[0], terms])
    lookups = (examples[1], key), ((sources, y_now * most + flat([terms])) if moves[weights] else (examples[1], key))
    tap_a, tap_b = (_looked_up(np.maximum(table, 0), at) for table, at in lookups)
    valid_a, valid_b = (_looked_up((table >= 0) * 1, at) if (table < 0).any() else TRUE for table, at in lookups)
    ranges = {place: _looked_up(np.maximum(examples[0], 0), key), tap: tap_a}, {place: y_now, tap: tap_b}
    return Phases(place, tap, weights, *counters, terms, ranges, (valid_a, valid_b))
