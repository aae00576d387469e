"""The best time so far of each kernel and region of a model, and what each could still gain."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from math import inf

from tinysweep.core.plan import best_cover
from tinysweep.core.records import Cache, Kernel, Measurement, Probe, Region
from tinysweep.measure.timing.verdict import cost

LEAST_GAIN = 0.1  # of its time: a roofline is itself uncertain
UNUSED = 0.2  # the weight of what is not in the plan, and would be if it got faster
WITHIN_REACH = 1.5  # times its parts: a region that is further behind counts for next to nothing
NEGLIGIBLE = 0.002  # of the model's time


def fastest_us(kernel: Kernel, probe: Probe, cache: Cache) -> float:
    """The least time that the probed ceilings allow with plain arithmetic."""
    is_counted = kernel.problem or isinstance(kernel, Region)
    peak = probe.peak_gflops.get(probe.peak_name(kernel.dtype)) if is_counted else None
    in_memory = cache == "cold" or kernel.bytes > 4 * max(probe.limits.cache_bytes, default=0)
    bandwidth = probe.bandwidth_gbps if in_memory else probe.cache_gbps
    return max(kernel.flops / peak if peak else 0, kernel.bytes / bandwidth if bandwidth else 0) / 1e3


class Standings:
    def __init__(self, every: Sequence[Kernel], probe: Probe, cache: Cache, rows: Iterable[Measurement]) -> None:
        """`every` has the kernels, and then the regions."""
        self._every = {kernel.index: kernel for kernel in every}
        self._regions = [kernel for kernel in every if isinstance(kernel, Region)]
        self._floors = {k.index: max(fastest_us(k, probe, cache), probe.empty_launch_us or 0) for k in every}
        self._best: dict[int | None, float] = {}
        for row in rows:
            self.note(row)

    def note(self, row: Measurement) -> None:
        if row.status == "ok" and row.arithmetic == "plain":
            self._best[row.kernel] = min(cost(row), self._best.get(row.kernel, inf))

    def _time(self, index: int) -> float:
        """A kernel that nothing has run yet stands with the slowest, and such a region with its parts."""
        kernel = self._every[index]
        if kernel.same_as in self._best:
            return self._best[kernel.same_as]
        return self._parts(kernel) if isinstance(kernel, Region) else max(self._best.values(), default=1)

    def _parts(self, region: Region) -> float:
        return sum(map(self._time, region.kernels))

    def _plan(self) -> set[int]:
        options = [(region.kernels, self._parts(region) - self._time(region.index)) for region in self._regions]
        fused = [self._regions[number] for number in best_cover(options)]
        covered = {place for region in fused for place in region.kernels} | {region.index for region in self._regions}
        return (self._every.keys() - covered) | {region.index for region in fused}

    @property
    def model_us(self) -> float:
        return sum(map(self._time, self._plan()))

    def gains(self) -> dict[int, float]:
        """In microseconds of the model's time, for each distinct kernel and region that is worth more tries."""
        plan, weights = self._plan(), defaultdict[int, float](float)
        for index, kernel in self._every.items():
            is_far = isinstance(kernel, Region) and self._time(index) > WITHIN_REACH * self._parts(kernel)
            weights[kernel.same_as] += 1 if index in plan else UNUSED ** (1 + is_far)
        gains = {i: n * max(self._time(i) - self._floors[i], LEAST_GAIN * self._time(i)) for i, n in weights.items()}
        least = NEGLIGIBLE * sum(map(self._time, plan))
        return {index: gain for index, gain in gains.items() if gain > least}
