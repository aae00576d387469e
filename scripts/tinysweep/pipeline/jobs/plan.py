"""Chooses the regions that gain the most together, and then checks and times the workload whole."""

import logging
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from math import inf
from pathlib import Path
from typing import Any

from tinysweep.config.devices import TimingSettings
from tinysweep.core.errors import UserError
from tinysweep.core.plan import Plan, best_cover
from tinysweep.core.records import (
    DEFAULT,
    Entry,
    KernelTiming,
    Measurement,
    Peers,
    Probe,
    Region,
    Regions,
    Rounds,
    Schedule,
    Timing,
)
from tinysweep.core.stats import is_faster
from tinysweep.graph.model import Model, ModelFile, View
from tinysweep.graph.planning import Placed, make_plan, shares_memory
from tinysweep.measure.timing.checked import spent
from tinysweep.measure.timing.finalists import STOCK
from tinysweep.measure.timing.verdict import cost
from tinysweep.measure.timing.whole import PEER, TUNED, LineUp, LineUps
from tinysweep.measure.workers.builder import Binary
from tinysweep.measure.workers.group import Workers
from tinysweep.measure.workers.process import surviving
from tinysweep.pipeline.freshness import kept, spec_of
from tinysweep.pipeline.jobs.device import case_folders, workers_for

UNFUSED, RELAXED, BY_STRATEGY = "unfused", "relaxed", "with "
Pick = Callable[[KernelTiming], int | None]
log = logging.getLogger(__name__)


def _best_of(*strategies: str) -> Pick:
    """The fastest plain entry of the first of them that has one."""

    def pick(timing: KernelTiming) -> int | None:
        ranked = sorted(enumerate(timing.entries), key=lambda pair: cost(pair[1].measurement))
        usable = [(p, e) for p, e in ranked if e.measurement.status == "ok" and e.program.arithmetic == "plain"]
        return next((place for name in strategies for place, entry in usable if entry.strategy == name), None)

    return pick


@dataclass(frozen=True)
class Planner:
    schedule: Schedule
    regions: Sequence[Region]
    timed: Mapping[int, KernelTiming]
    path: Path

    @cached_property
    def model(self) -> Model:
        return ModelFile(self.path).model

    @cached_property
    def entries(self) -> dict[str, Entry]:
        return {entry.measurement.code: entry for timing in self.timed.values() for entry in timing.entries}

    def best_regions(self) -> list[Region]:
        tried = [(region, timing) for region in self.regions if (timing := self.timed.get(region.same_as))]
        return [tried[n][0] for n in best_cover([(r.kernels, timing.gain_us(timing.winner)) for r, timing in tried])]

    def _views(self, region: Region) -> tuple[View, ...]:
        calls = (self.model.calls[place] for place in region.kernels)
        views = {
            s: v for call, own in zip(calls, region.slots, strict=True) for s, v in zip(own, call.views, strict=True)
        }
        return tuple(views[slot] for slot in sorted(views) if slot >= 0)

    def line_up(self, pick: Pick, fused: Sequence[Region] = ()) -> LineUp | None:
        """None if a kernel has no program that works. A fused region runs where its last kernel stood."""
        homes, choices = {place: region for region in fused for place in region.kernels}, []
        for kernel in self.schedule.kernels:
            if (region := homes.get(kernel.index)) and kernel.index != region.kernels[-1]:
                continue
            timing = self.timed[(region or kernel).same_as]
            if (place := pick(timing)) is None:
                return None
            views = self._views(region) if region else self.model.calls[kernel.index].views
            choices.append(Placed((region or kernel).index, timing.entries[place].measurement.code, views))
        return tuple(choices)

    def line_ups(self, strategies: Sequence[str]) -> dict[str, LineUp]:
        fused = self.best_regions()
        found = {
            TUNED: self.line_up(lambda timing: timing.winner, fused),
            UNFUSED: self.line_up(lambda timing: timing.winner) if fused else None,
            RELAXED: self.line_up(lambda timing: timing.relaxed_winner, fused),
            DEFAULT: self.line_up(_best_of(DEFAULT)),
            **{BY_STRATEGY + name: self.line_up(_best_of(name, DEFAULT)) for name in strategies if name != DEFAULT},
        }
        return {name: line_up for name, line_up in found.items() if line_up}


def _run_whole(
    workers: Workers, entries: Mapping[str, Entry], orders: LineUps, *rest: object
) -> dict[str, Measurement]:
    workers.runner.start()
    codes = {choice.code: choice.region for line_up in orders.line_ups.values() for choice in line_up}
    tasks = [(orders.cases[region], entries[code].program, frozenset[str]()) for code, region in codes.items()]
    binaries = dict(zip(codes, workers.build(tasks), strict=True))
    if not all(isinstance(built, Binary) for built in binaries.values()):
        raise UserError("a kernel that has just been timed no longer builds")

    def attempt(lost: dict[object, Measurement]) -> Any:
        return workers.runner.call("whole", replace(orders, binaries=binaries, lost=lost), *rest)

    rows: dict[str, Measurement] = surviving(attempt, {})
    return rows


def _timing(planner: Planner, whole: Mapping[str, Measurement], resolution: float, **fields: Any) -> Timing:
    """Regions that won one by one, and yet lose together, are given up."""
    fused, tuned, unfused = planner.best_regions(), whole.get(TUNED), whole.get(UNFUSED)
    relaxed = whole.get(RELAXED) if any(t.relaxed_winner != t.winner for t in planner.timed.values()) else None
    if tuned and unfused and is_faster(unfused.samples_us, tuned.samples_us, resolution):
        fused, tuned, unfused, relaxed = [], unfused.model_copy(update={"config": TUNED}), None, None
    return Timing(
        kernels=tuple(planner.timed.values()),
        regions=tuple(planner.regions),
        fused=tuple(region.index for region in fused),
        tuned=tuned,
        unfused=unfused,
        relaxed=relaxed,
        default=whole.get(DEFAULT),
        stock=whole.get(STOCK),
        peer=whole.get(PEER),
        by_strategy={n.removeprefix(BY_STRATEGY): row for n, row in whole.items() if n.startswith(BY_STRATEGY)},
        **fields,
    )


def plan(
    probe: Probe,
    schedule: Schedule,
    model: Path,
    cases: Path,
    regions: Regions | None,
    region_cases: Path | None,
    rounds: Rounds,
    peers: Peers,
    plan: Path,
    timing: TimingSettings,
    journal: Path,
    key: str = "",
    mem_mb: float = inf,
) -> Timing:
    """It saves the plan, and gives the published figures."""
    spec, tried = spec_of(key, probe, schedule, peers, rounds), regions.regions if regions else ()
    planner = Planner(schedule, tried, {each.kernel: each for each in rounds.kernels}, model)
    if not (record := kept(Timing, journal, spec)):
        line_ups, whole = {} if probe.unit == "none" else planner.line_ups(rounds.strategies), {}
        if line_ups and schedule.is_its_kernel:
            rest = {PEER: rounds.kernels[0].peer, STOCK: rounds.kernels[0].stock}
            rows = {entry.measurement.code: entry.measurement for entry in reversed(rounds.kernels[0].entries)}
            whole = {name: rows[only.code] for name, (only,) in line_ups.items()} | {k: v for k, v in rest.items() if v}
        elif probe.unit != "none":
            orders = LineUps(schedule, line_ups, {}, case_folders(schedule, cases, regions, region_cases), peers, {})
            with workers_for(probe, timing, mem_mb) as workers:
                whole = _run_whole(workers, planner.entries, orders, model, cases, timing.cache, timing.final_seconds)
        names = {"device": probe.device, "workload": schedule.workload}
        record = _timing(planner, whole, probe.resolution, spec=spec, peers=peers.whole, **names)
    if (tuned := record.tuned) and (tuned.time_us or tuned.instructions):
        log.info("  %s %s, run whole: %s", probe.device, schedule.workload, spent(tuned))
    cover = planner.line_up(lambda each: each.winner, [region for region in tried if region.index in record.fused])
    programs, made = {code: entry.program for code, entry in planner.entries.items()}, Plan()
    if cover and tuned and tuned.status == "ok" and len(schedule.kernels) == schedule.total_kernels:
        made = make_plan(planner.model, cover, programs, shares_memory(probe.limits))
    made.model_copy(update={"spec": spec}).save(plan)
    return record
