"""Every candidate of a device, cut down to what the figures of searches need."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from sys import intern
from typing import NamedTuple

from tinysweep.analysis import quantities
from tinysweep.analysis.results import DeviceResult, Stage
from tinysweep.core.records import Measurement, Sweep
from tinysweep.core.stats import Interval

WRITTEN_BY_HAND = ("opts", "rules", "source")  # every such config is a rung, unless there are more than:
MOST_CONFIGS = 12


class Attempt(NamedTuple):
    strategy: str
    config: str
    status: str
    cost: Interval | None  # as in measurements.csv
    seen: Interval | None  # as the search saw it; None for a candidate that could not have won
    elapsed_s: float | None
    names: tuple[str, ...]  # of its parameters
    values: tuple[int | float | str, ...]


class Rung(NamedTuple):
    """One bar of a matmul's ladder."""

    strategy: str
    measurement: Measurement
    label: str


Attempts = dict[tuple[str, int | None], list[Attempt]]  # by workload and kernel
Ladders = dict[str, list[Rung]]  # by workload


def _rungs(sweep: Sweep, published: Iterable[tuple[Measurement, Stage]]) -> Iterator[Rung]:
    rows = [pair for pair in published if pair[0].status not in ("invalid", "duplicate")]
    if sweep.kind in WRITTEN_BY_HAND and len(rows) <= MOST_CONFIGS:
        yield from (Rung(sweep.strategy, row, row.config) for row, _ in rows)
        return
    # The search's own times are biased towards its lucky runs, so a finalist's is used where there is one.
    pool = [row for row, stage in rows if stage == "timing"] or [row for row, _ in rows]
    for arithmetic in dict.fromkeys(row.arithmetic for row in pool):
        alike = [row for row in pool if row.arithmetic == arithmetic]
        label = sweep.strategy if arithmetic == "plain" else f"{sweep.strategy}, {arithmetic}"
        yield Rung(sweep.strategy, quantities.cheapest(alike) or alike[0], label)


def read_sweeps(device: DeviceResult) -> tuple[Attempts, Ladders]:
    """Both in one pass, since reading a sweep is the slowest part of drawing it."""
    found: Attempts = defaultdict(list)
    ladders: Ladders = defaultdict(list)
    shared: dict[tuple[str, ...], tuple[str, ...]] = {}  # a million rows have only a few sets of names
    for workload in device.workloads:
        for sweep in workload.sweeps():
            published = list(workload.published(sweep))
            if workload.schedule.kind == "matmul":
                ladders[workload.name] += _rungs(sweep, published)
            for own, (row, _) in zip(sweep.measurements, published, strict=True):
                cost, names = quantities.cost(row), tuple(row.params)
                seen = (cost if row is own else quantities.cost(own)) if cost and row.arithmetic == "plain" else None
                grid = shared.setdefault(names, names), tuple(row.params.values())
                candidate = Attempt(sweep.strategy, row.config, intern(row.status), cost, seen, row.elapsed_s, *grid)
                found[workload.name, row.kernel].append(candidate)
    return found, ladders
