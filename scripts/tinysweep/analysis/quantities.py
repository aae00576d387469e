"""What follows from measurements: costs, speed-ups, rates and ceilings. None means not measured."""

from collections.abc import Iterable, Sequence
from functools import lru_cache
from math import inf
from statistics import geometric_mean
from typing import Literal, NamedTuple

from tinysweep.analysis.results import WorkloadResult
from tinysweep.core import stats
from tinysweep.core.records import AblationStep, Kernel, Measurement, Probe
from tinysweep.core.stats import Interval

_bootstrap = lru_cache(maxsize=4096)(stats.speedup)  # several tables and figures show the same speed-up


def time_us(measurement: Measurement | None) -> Interval | None:
    if measurement is None or measurement.status != "ok" or not measurement.time_us:
        return None
    return Interval(measurement.time_us, measurement.ci_low_us, measurement.ci_high_us)


def instructions(measurement: Measurement | None) -> int | None:
    return measurement.instructions if measurement and measurement.status == "ok" else None


def cost(measurement: Measurement | None) -> Interval | None:
    """What candidates are ranked by: microseconds, or a simulator's exact count of instructions."""
    count = instructions(measurement)
    return time_us(measurement) or (Interval(count, count, count) if count else None)


def cheapest(measurements: Iterable[Measurement | None]) -> Measurement | None:
    ranked = [(spent.value, each) for each in measurements if (spent := cost(each))]
    return min(ranked, key=lambda pair: pair[0])[1] if ranked else None


def speedup(baseline: Measurement | None, contender: Measurement | None) -> Interval | None:
    before, after = cost(baseline), cost(contender)
    if not (baseline and contender and before and after):
        return None
    if baseline == contender:
        return Interval(1.0, 1.0, 1.0)
    if time_us(baseline) and time_us(contender):
        return _bootstrap(baseline.samples_us or (before.value,), contender.samples_us or (after.value,))
    if time_us(baseline) or time_us(contender):
        return None
    ratio = before.value / after.value
    return Interval(ratio, ratio, ratio)


def giga_rate(amount: int, measurement: Measurement | None) -> Interval | None:
    """GFLOPS from operations, or GB/s from bytes."""
    time = time_us(measurement)
    if time is None or amount <= 0:
        return None
    giga = amount / 1e3
    return Interval(giga / time.value, giga / time.high if time.high else None, giga / time.low if time.low else None)


def mean_speedup(known: Sequence[Interval]) -> Interval:
    """The geometric mean. Its interval is that of the ends, which holds however the errors are correlated."""
    value = geometric_mean(each.value for each in known)
    if all(each.low is None for each in known):
        return Interval(value, None, None)
    low = geometric_mean(each.low or each.value for each in known)
    return Interval(value, low, geometric_mean(each.high or each.value for each in known))


def best_beam(workload: WorkloadResult) -> tuple[str, Measurement] | None:
    """Of the BEAM strategies that finished, the one whose kernels run the whole workload fastest."""
    whole = workload.timing.by_strategy
    names = (name for name, each in workload.searches.items() if each.kind == "beam" and name in whole)
    beams = {name: whole[name] for name in names if not workload.is_unfinished_beam(name)}
    return min(beams.items(), key=lambda beam: (cost(beam[1]) or (inf,))[0], default=None)


def outcome(probe: Probe, workload: WorkloadResult) -> str:
    """Against its peer, where both have a time. It is level unless the whole interval is beyond the resolution."""
    ours, theirs = workload.timing.tuned, workload.timing.peer
    if not (ours and theirs and time_us(ours) and time_us(theirs)):
        return ""
    if stats.is_faster(ours.samples_us, theirs.samples_us, probe.resolution):
        return "faster"
    return "slower" if stats.is_faster(theirs.samples_us, ours.samples_us, probe.resolution) else "level"


def ablation_gains(workload: WorkloadResult) -> list[tuple[AblationStep, Interval | None]]:
    """Each step, with its speed-up over the last one that was run."""
    gains, before = [], None
    for step in workload.ablation.steps if workload.ablation else ():
        gains.append((step, speedup(before, step.measurement)))
        before = step.measurement or before
    return gains


def peak_gflops(probe: Probe, kernel: Kernel) -> float | None:
    """No integer peak is probed."""
    return probe.peak_gflops.get(probe.peak_name(kernel.dtype))


class Roof(NamedTuple):
    """The least time that the probed ceilings allow, and the ceiling that sets it."""

    time_us: float
    bound: Literal["compute", "memory", "cache"]


def roof(probe: Probe, kernel: Kernel, measurement: Measurement) -> Roof | None:
    roofs = []
    if peak := peak_gflops(probe, kernel):
        roofs.append(Roof(kernel.flops / peak / 1e3, "compute"))
    # A warm kernel whose data stays in a cache never waits for main memory.
    cached = measurement.cache == "warm" and kernel.bytes <= max(probe.limits.cache_bytes, default=0)
    if cached and probe.cache_gbps:
        roofs.append(Roof(kernel.bytes / probe.cache_gbps / 1e3, "cache"))
    elif probe.bandwidth_gbps:
        roofs.append(Roof(kernel.bytes / probe.bandwidth_gbps / 1e3, "memory"))
    return max((each for each in roofs if each.time_us > 0), default=None)


def roofline_fraction(probe: Probe, kernel: Kernel, measurement: Measurement | None) -> float | None:
    time, limit = time_us(measurement), measurement and roof(probe, kernel, measurement)
    return limit.time_us / time.value if time and limit else None
