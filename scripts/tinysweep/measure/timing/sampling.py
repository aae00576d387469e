"""How many launches make a sample, when to stop taking samples, and what they come to."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from math import ceil
from typing import Any

from tinysweep.core.records import Cache, Flag, Measurement
from tinysweep.core.stats import FEW_SAMPLES, median
from tinysweep.devices.launcher import INSTRUCTIONS_PER_US, Batch

LONG_US = 2e5  # from here on, a sweep's samples are its two checked launches on real data
SLOW_US = 2e6  # from here on, the launch that verifies is also the only sample
IN_PLACE_REPEATS = 16  # between resets: too few for x * 0.5 to reach subnormals
MINOR, MAJOR = 0.05, 0.5  # shares of a model's time
FAR_BEHIND = 3  # times the fastest: no more samples could change the order
NOISY = 0.05  # an interval that reaches further than this from the median


@dataclass(frozen=True)
class StoppingRule:
    """Sampling stops at `most`, or after `fewest` once the interval is within `tight` or `seconds` have passed."""

    sample_us: float  # launches are repeated until a sample lasts this long
    fewest: int
    most: int
    tight: float
    seconds: float
    peer_turn: int = 1  # a peer takes this many rounds' samples in one turn

    def fewest_for(self, launch_us: float, wall_us: float) -> int:
        """A sample may cost far more than it reports: llama.cpp reads a whole prompt for a chunk's time."""
        if wall_us >= SLOW_US:
            return max(1, self.fewest // 6)
        return self.fewest if launch_us < 5e4 else max(2, self.fewest // 2)


SWEEP = StoppingRule(sample_us=300, fewest=FEW_SAMPLES, most=24, tight=0.01, seconds=0.02)


def final_rule(seconds: float, resolution: float, share: float = 1) -> StoppingRule:
    """`share` is a kernel's part of its model's time. One that can hardly change the total gets short rounds.

    A peer's threads take a while to wake and to rest, which a model's many kernels could not afford in every round.
    """
    sample_us, fewest = (2000, 20) if share >= MINOR else (500, 10)
    seconds, peer_turn = seconds * min(1, share / MAJOR), 1 if share >= MAJOR else 5
    return StoppingRule(sample_us, fewest, most=400, tight=resolution / 2, seconds=seconds, peer_turn=peer_turn)


def spread(samples: Sequence[float]) -> float:
    value, low, high = median(samples)
    return 0.0 if low is None or high is None or value <= 0 else max(value - low, high - value) / value


@dataclass
class Sampler:
    batch: Batch
    cache: Cache
    reset: Callable[[], None] | None = None
    repeats: int = 1
    samples: list[float] = field(default_factory=list)
    wakes_slowly: bool = False  # a peer's thread pool does
    taken: int = 0  # samples, with those that were not kept
    spent_us: float = 0  # on them, by the wall clock

    def once(self) -> float:
        if self.reset:
            self.reset()
        started, sample = time.monotonic(), self.batch.time(self.repeats, self.cache == "cold")
        self.taken, self.spent_us = self.taken + 1, self.spent_us + (time.monotonic() - started) * 1e6
        return sample

    def calibrate(self, rule: StoppingRule, launch_us: float) -> float:
        """Warms up and picks `repeats`. A first launch is far slower than later ones, so it takes a few steps."""
        most = min(self.batch.most_repeats, IN_PLACE_REPEATS if self.reset else self.batch.most_repeats)
        if self.cache == "cold":
            most = min(most, self.batch.most_cold_repeats)
        while launch_us < 10 * rule.sample_us:
            self.repeats = min(most, ceil(rule.sample_us / max(launch_us, 1e-3)))
            launch_us = self.once()
            if self.repeats == most or launch_us * self.repeats >= rule.sample_us / 2:
                break
        return launch_us

    def is_done(self, rule: StoppingRule, started: float) -> bool:
        count = len(self.samples)
        if not count or count < rule.fewest_for(self.samples[0], self.spent_us / max(self.taken, 1)):
            return False
        return count >= rule.most or spread(self.samples) <= rule.tight or time.monotonic() - started > rule.seconds

    def with_energy(self, row: Measurement) -> Measurement:
        """After the rounds, since it heats the card. A cold cache's evictions would be counted in."""
        if self.cache == "cold" or not row.time_us:
            return row
        if self.reset:
            self.reset()
        return row.model_copy(update=self.batch.energy(self.repeats))

    def fields(self, throttled: bool, fastest_us: float) -> dict[str, Any]:
        """For a Measurement. `fastest_us` is the least time that the device's ceilings allow."""
        if self.batch.counts:
            return {"instructions": round(self.samples[0] * INSTRUCTIONS_PER_US)}
        samples = [float(f"{sample:.6g}") for sample in self.samples]
        value, low, high = median(samples)
        raised: dict[Flag, bool] = {
            "few_samples": len(samples) < FEW_SAMPLES,
            "noisy": spread(samples) > NOISY,
            "throttled": throttled,
            "impossible_rate": value <= fastest_us,
        }
        # A clock too coarse for the kernel gives no time at all, rather than zero.
        times = {"time_us": value, "ci_low_us": low, "ci_high_us": high} if value > 0 else {}
        return {
            **times,
            **self.batch.remarks(),
            "samples_us": tuple(samples),
            "launches_per_sample": self.repeats,
            "cache": self.cache,
            "flags": tuple(flag for flag, is_raised in raised.items() if is_raised),
        }
