"""Whether a kernel changed between two runs.

The samples of one run say nothing of what changes between runs, so a ratio's interval has three parts:

  1. Each run's own standard error, from its interval. A time with one sample is given 4%.
  2. The scatter between runs, at least 3%. Default kernels and peers whose code is the same in both serve as controls.
     With six or more on a device, it is estimated from their median absolute deviation.
  3. Bonferroni's correction, so that all the intervals hold together with 95% confidence.

Where the controls drifted the same way as a kernel, up to 5% of that drift is added to the margin. A run in which
everything takes 20% longer therefore still fails. Instruction counts are exact, and have only the margin.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from math import exp, hypot, log, sqrt
from statistics import NormalDist, median
from typing import Literal

from tinysweep.analysis import quantities
from tinysweep.core import stats
from tinysweep.core.records import Measurement
from tinysweep.core.stats import Interval

Verdict = Literal["faster", "slower", "same", "unclear"]
TOLERANCE = 0.10  # a smaller change is no change
LEAST_SCATTER = 0.03  # of the ratio of two runs' medians, beyond what their samples show
FEW_CONTROLS = 6  # below this many, their scatter says little
MOST_DRIFT = 0.05  # that is excused, so that a run in which everything is much slower still fails
LONE_SAMPLE_ERROR = 0.04  # assumed of a time that has no interval
MAD_TO_SIGMA = 1.4826
Judgement = tuple[Verdict, Interval]  # with new over old. All such intervals hold together with 95% confidence
Pair = tuple[Measurement | None, Measurement | None]


@dataclass(frozen=True)
class Noise:
    """How two runs differ for no reason in the code. Both are logarithms of new over old."""

    scatter: float
    drift: float


def _standard_error(time: Interval, samples: int) -> float:
    """Of the logarithm of a median. With few samples the interval is their whole range, which shows less."""
    if not time.low or not time.high:
        return LONE_SAMPLE_ERROR
    error = log(time.high / time.low) / (2 * NormalDist().inv_cdf((1 + stats.CONFIDENCE) / 2))
    return max(error, LONE_SAMPLE_ERROR / sqrt(samples)) if 0 < samples < stats.FEW_SAMPLES else error


def noise_between_runs(controls: Sequence[Pair]) -> Noise:
    """From measurements of code that is the same in both runs."""
    times = (map(quantities.time_us, pair) for pair in controls)
    shifts = [log(after.value / before.value) for before, after in times if before and after]
    drift = median(shifts) if shifts else 0.0
    if len(shifts) < FEW_CONTROLS:
        return Noise(LEAST_SCATTER, drift)
    scatter = MAD_TO_SIGMA * median(abs(shift - drift) for shift in shifts)
    # An estimate from few controls is often too low, so it is widened, as Student's t would.
    return Noise(max(LEAST_SCATTER, scatter * (1 + FEW_CONTROLS / len(shifts))), drift)


def judge(old: Measurement, new: Measurement, noise: Noise, comparisons: int, tolerance: float) -> Judgement | None:
    """None where the two are not both times or both instruction counts."""
    before, after = quantities.time_us(old), quantities.time_us(new)
    counts = quantities.instructions(old), quantities.instructions(new)
    if before and after:
        errors = _standard_error(before, len(old.samples_us)), _standard_error(after, len(new.samples_us))
        bonferroni = NormalDist().inv_cdf(1 - (1 - stats.CONFIDENCE) / 2 / comparisons)
        shift, reach = log(after.value / before.value), bonferroni * hypot(noise.scatter, *errors)
    elif counts[0] and counts[1]:
        shift, reach = log(counts[1] / counts[0]), 0.0
    else:
        return None
    margin = log(1 + tolerance)
    verdict: Verdict = "unclear"
    excused = min(abs(noise.drift), MOST_DRIFT) if noise.drift * shift > 0 else 0.0
    if abs(shift) > max(margin + excused, reach):
        verdict = "slower" if shift > 0 else "faster"
    elif abs(shift) <= margin and abs(shift) + reach <= 2 * margin:
        verdict = "same"
    return verdict, Interval(exp(shift), exp(shift - reach), exp(shift + reach))
