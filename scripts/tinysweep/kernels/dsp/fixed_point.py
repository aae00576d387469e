"""Requantises in integers, with the very results of float32.

That serves an epilogue of one constant scale, a rounding and a zero point. The build tries every sum that does not
saturate, and lists the few on which float32 rounds otherwise. Any other epilogue runs on the scalar unit.
"""

from functools import cache
from math import ceil, frexp
from typing import NamedTuple

import numpy as np

MOST_SUMS, MOST_CORRECTIONS = 1 << 22, 16
REACH = 257  # a result beyond this saturates, whatever the zero point


class FixedPoint(NamedTuple):
    """round(sum × scale) is (sum × multiplier / 2³¹ + 2^(shift - 1)) >> shift, but for a few sums."""

    multiplier: int
    shift: int
    corrections: tuple[tuple[int, int], ...]  # each of those sums, and what its result lacks


@cache
def fixed_point(scale: float) -> FixedPoint | None:
    """float32 rounds the product before it is rounded to a whole number, so every sum that matters is tried."""
    if not REACH / MOST_SUMS < scale < 0.5:
        return None
    (fraction, exponent), last = frexp(scale), ceil(REACH / scale)
    multiplier, shift, sums = int(fraction * 2**31), -exponent, np.arange(-last, last + 1)
    wanted = np.rint(sums.astype(np.float32) * np.float32(scale)).astype(np.int64)
    lacks = wanted - ((sums * multiplier >> 31) + (1 << shift - 1) >> shift)
    wrong = np.flatnonzero(lacks)
    corrections = tuple(zip(sums[wrong].tolist(), lacks[wrong].tolist(), strict=True))
    return FixedPoint(multiplier, shift, corrections) if len(wrong) <= MOST_CORRECTIONS else None
