"""Every candidate of a device, cut down to what the figures of searches need."""

from collections import defaultdict
from sys import intern
from typing import NamedTuple

from tinysweep.analysis import quantities
from tinysweep.analysis.results import DeviceResult
from tinysweep.stats import Interval


class Candidate(NamedTuple):
    strategy: str
    config: str
    status: str
    cost: Interval | None  # as in measurements.csv
    seen: Interval | None  # as the search saw it; None for a candidate that could not have won
    elapsed_s: float | None
    names: tuple[str, ...]  # of its parameters
    values: tuple[int | float | str, ...]


Candidates = dict[tuple[str, int | None], list[Candidate]]  # by workload and kernel


def read_candidates(device: DeviceResult) -> Candidates:
    found: Candidates = defaultdict(list)
    shared: dict[tuple[str, ...], tuple[str, ...]] = {}  # a million rows have only a few sets of names
    for workload in device.workloads:
        for sweep in workload.sweeps():
            for own, (row, _) in zip(sweep.measurements, workload.published(sweep), strict=True):
                cost, names = quantities.cost(row), tuple(row.params)
                seen = (cost if row is own else quantities.cost(own)) if cost and row.arithmetic == "plain" else None
                grid = shared.setdefault(names, names), tuple(row.params.values())
                candidate = Candidate(sweep.strategy, row.config, intern(row.status), cost, seen, row.elapsed_s, *grid)
                found[workload.name, row.kernel].append(candidate)
    return found
