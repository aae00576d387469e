"""Shares a strategy's time among a model's kernels and regions."""

from collections.abc import Container, Mapping, Sequence
from math import inf

from tinysweep.config.strategies import Budgeted, Strategy
from tinysweep.core.records import DEFAULT, Kernel, Measurement, Region, Sweep
from tinysweep.measure.timing.verdict import cost

EVEN_SHARE = 0.2  # of `total_seconds`, so that every kernel gets a try
REGION_WEIGHT = 0.25  # of its kernels' own, since several regions share each of them
AFTER_THE_LIBRARY = 0.05  # of a gain: other strategies seldom beat the library where it has a family
LEAST_SEARCH_S = 2


def own_shares(
    definition: Strategy, kernels: Sequence[Kernel], swept: Sequence[int], earlier: Mapping[str, Sweep]
) -> dict[int, float | None]:
    """By the strategy's own settings."""
    if not isinstance(definition, Budgeted):
        return dict.fromkeys(swept)
    seconds: dict[int, float | None] = dict.fromkeys(swept, definition.seconds)
    if definition.total_seconds is not None:
        defaults = {row.kernel: row for row in earlier[DEFAULT].measurements}
        seconds |= _by_time(definition.total_seconds, definition.cap_seconds or inf, kernels, swept, defaults)
    rows = earlier[definition.as_long_as].measurements if definition.as_long_as else ()
    return seconds | {row.kernel: row.elapsed_s for row in rows if row.kernel in seconds}  # each kernel's last row


def _by_time(
    total: float,
    cap: float,
    kernels: Sequence[Kernel],
    swept: Sequence[int],
    defaults: Mapping[int | None, Measurement],
) -> dict[int, float]:
    costs = {kernel.index: cost(defaults[kernel.same_as]) for kernel in kernels if kernel.same_as in defaults}
    costs |= {r.index: REGION_WEIGHT * sum(costs[k] for k in r.kernels) for r in kernels if isinstance(r, Region)}
    times = {index: costs[index] for index in swept if costs[index] < inf}
    slowest = max(times.values(), default=0) or 1.0  # stands in for a default that failed
    weights = {i: (times.get(i) or slowest) * sum(kernel.same_as == i for kernel in kernels) for i in swept}
    shares = {i: EVEN_SHARE / len(swept) + (1 - EVEN_SHARE) * weights[i] / sum(weights.values()) for i in swept}
    return {index: min(cap, total * share) for index, share in shares.items()}


def left_to_others(gains: Mapping[int, float], served: Container[int | None]) -> dict[int, float]:
    """The gains that strategies after the library may hope for. It has had candidates for those that are `served`."""
    return {index: gain * (AFTER_THE_LIBRARY if index in served else 1) for index, gain in gains.items()}


def by_gain(seconds: float, gains: Mapping[int, float]) -> dict[int, float]:
    """In proportion, among as many of the largest as can each have enough for a search."""
    ranked = sorted(gains, key=gains.__getitem__, reverse=True)
    while ranked and seconds * gains[ranked[-1]] < LEAST_SEARCH_S * sum(map(gains.__getitem__, ranked)):
        ranked.pop()
    return {index: seconds * gains[index] / sum(map(gains.__getitem__, ranked)) for index in ranked}
