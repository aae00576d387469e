"""Medians, their intervals and speed-ups. docs/methodology.md states these rules."""

from collections.abc import Sequence
from functools import cache
from math import comb
from typing import NamedTuple

CONFIDENCE = 0.95
FEW_SAMPLES = 6  # below this, even [min, max] holds the median less than 95% of the time
RESAMPLES = 2000


class Interval(NamedTuple):
    """An estimate with its 95% interval. One sample gives no interval."""

    value: float
    low: float | None
    high: float | None


@cache
def _rank(count: int) -> int:
    """How many samples may be dropped from each end while the rest still spans the median with CONFIDENCE."""
    dropped, tail = 0, 1
    while (tail := tail + comb(count, dropped + 1)) / 2**count <= (1 - CONFIDENCE) / 2:
        dropped += 1
    return dropped


def median(samples: Sequence[float]) -> Interval:
    """The median with its distribution-free interval, from order statistics."""
    ordered, count = sorted(samples), len(samples)
    value = (ordered[(count - 1) // 2] + ordered[count // 2]) / 2
    if count == 1:
        return Interval(value, None, None)
    return Interval(value, ordered[_rank(count)], ordered[-1 - _rank(count)])


def speedup(baseline: Sequence[float], contender: Sequence[float]) -> Interval | None:
    """The baseline's median over the contender's, or None where either has no positive time.

    The interval is a seeded bootstrap. Equally many samples are drawn in pairs, since they come from the same
    rounds and share their drift. With few samples it is the widest ratio that they allow, and a side with one
    sample adds no width of its own.
    """
    if not baseline or not contender or min(*baseline, *contender) <= 0:
        return None
    value = median(baseline).value / median(contender).value
    if len(baseline) == len(contender) == 1:
        return Interval(value, None, None)
    if min(len(baseline), len(contender)) < FEW_SAMPLES:
        return Interval(value, min(baseline) / max(contender), max(baseline) / min(contender))
    import numpy as np  # planning has no time for it

    rng = np.random.default_rng(0)
    draws = {count: rng.integers(0, count, (RESAMPLES, count)) for count in (len(baseline), len(contender))}
    tops, bottoms = (np.median(np.array(side)[draws[len(side)]], axis=1) for side in (baseline, contender))
    low, high = np.quantile(tops / bottoms, [(1 - CONFIDENCE) / 2, (1 + CONFIDENCE) / 2])
    return Interval(value, min(float(low), value), max(float(high), value))


def is_faster(contender: Sequence[float], baseline: Sequence[float], resolution: float) -> bool:
    """Whether the whole interval of the speed-up lies above 1 + resolution. Anything less is a tie or a loss."""
    gain = speedup(baseline, contender)
    if gain is None:
        return False
    # Two single launches have no spread to judge by, so only a wide gap counts.
    return gain.value > 1 + 10 * resolution if gain.low is None else gain.low > 1 + resolution
