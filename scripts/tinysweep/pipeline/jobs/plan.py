"""Checks and times a workload whole, and saves the plan and the weights that `load` and `export` read."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from math import inf
from pathlib import Path
from typing import Any

from tinysweep.config.devices import TimingSettings
from tinysweep.core.errors import UserError
from tinysweep.core.files import write_atomically
from tinysweep.core.plan import Plan, WeightsIndex
from tinysweep.core.records import DEFAULT, Measurement, Peers, Probe, Region, Regions, Rounds, Schedule, Timing
from tinysweep.core.stats import is_faster
from tinysweep.deploy.calling import Calls
from tinysweep.deploy.weights import write_weights
from tinysweep.deploy.winners import why_withheld
from tinysweep.graph.model import ModelFile
from tinysweep.measure.timing.checked import spent
from tinysweep.measure.timing.finalists import STOCK
from tinysweep.measure.timing.positions import AT
from tinysweep.measure.timing.whole import CALL, PEER, TUNED, LineUp, LineUps
from tinysweep.measure.verify.outputs import ModelOutputs
from tinysweep.measure.workers.builder import Binary
from tinysweep.measure.workers.group import Workers
from tinysweep.measure.workers.process import surviving
from tinysweep.pipeline.freshness import kept, spec_of
from tinysweep.pipeline.jobs.device import case_folders, workers_for
from tinysweep.pipeline.planner import BY_STRATEGY, RELAXED, UNFROZEN, UNFUSED, Planner

log = logging.getLogger(__name__)


def binaries_of(workers: Workers, planner: Planner, orders: LineUps) -> dict[str, Any]:
    workers.runner.start()
    codes = {choice.code: choice.region for line_up in orders.line_ups.values() for choice in line_up}
    tasks = [(orders.cases[region], planner.entries[code].program, frozenset[str]()) for code, region in codes.items()]
    binaries = dict(zip(codes, workers.build(tasks), strict=True))
    if not all(isinstance(built, Binary) for built in binaries.values()):
        raise UserError("a kernel that has just been timed no longer builds")
    return binaries


def _run_whole(workers: Workers, planner: Planner, orders: LineUps, *rest: object) -> dict[str, Measurement]:
    binaries = binaries_of(workers, planner, orders)
    if planner.schedule.is_its_kernel:  # all but its call has been timed
        orders, rest = replace(orders, line_ups={}), (*rest[:-1], 0)

    def attempt(lost: dict[object, Measurement]) -> Any:
        return workers.runner.call("whole", replace(orders, binaries=binaries, lost=lost), *rest)

    rows: dict[str, Measurement] = surviving(attempt, {})
    return rows


def _of_one_kernel(rounds: Rounds, line_ups: Mapping[str, LineUp]) -> dict[str, Measurement]:
    [timed] = rounds.kernels
    rows = {entry.measurement.code: entry.measurement for entry in reversed(timed.entries)}
    others = {name: row for name, row in ((PEER, timed.peer), (STOCK, timed.stock)) if row}
    return {name: rows[only.code] for name, (only,) in line_ups.items()} | others


def _timing(planner: Planner, fused: Sequence[Region], whole: Mapping[str, Measurement], **fields: Any) -> Timing:
    return Timing(
        device=planner.probe.device,
        workload=planner.schedule.workload,
        kernels=tuple(planner.timed.values()),
        regions=tuple(planner.regions),
        fused=tuple(region.index for region in fused),
        joined=tuple(planner.dropped(fused)),
        by_strategy={n.removeprefix(BY_STRATEGY): row for n, row in whole.items() if n.startswith(BY_STRATEGY)},
        by_position={int(n.removeprefix(AT)): row for n, row in whole.items() if n.startswith(AT)},
        **{name: whole.get(name) for name in (TUNED, UNFUSED, UNFROZEN, RELAXED, CALL, DEFAULT, STOCK, PEER)},
        **fields,
    )


def _widened(weights: WeightsIndex, record: Timing) -> WeightsIndex:
    """An export that rounds its activations checks itself against twice the error that was measured."""
    tuned, relaxed = record.tuned, record.relaxed
    if not (tuned and tuned.bound and relaxed and relaxed.bound is None and relaxed.error):
        return weights
    factor = 1 + 2 * relaxed.error / tuned.bound
    recorded = tuple(each._replace(tolerance=each.tolerance * factor) for each in weights.recorded)
    return weights.model_copy(update={"recorded": recorded})


def _shipped(planner: Planner, record: Timing, weights: WeightsIndex) -> Plan:
    """Winners that lose to the default as a whole give way to it. Those that fail leave no plan to load."""
    line_ups = planner.line_ups((), [region for region in planner.regions if region.index in record.fused])
    fields = {"spec": record.spec, "weights": weights}
    if failed := next((row for row in (record.tuned, record.call) if row and row.status != "ok"), None):
        return planner.plan(None, **fields, unfit=f"run whole, it is {failed.status} ({failed.detail})")
    if why_withheld(record) and record.default and record.default.status == "ok":
        return planner.plan(line_ups[DEFAULT], **fields)
    relaxed = None
    if record.relaxed and record.relaxed.status == "ok":
        relaxed = planner.plan(line_ups[RELAXED], **fields | {"weights": _widened(weights, record)})
    return planner.plan(line_ups.get(TUNED), **fields, relaxed=relaxed)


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
    weights: Path,
    timing: TimingSettings,
    journal: Path,
    key: str = "",
    mem_mb: float = inf,
) -> Timing:
    """It saves the plan and the weights, and gives the published figures."""
    spec, file = spec_of(key, probe, schedule, peers, rounds), ModelFile(model)
    planner = Planner(
        probe, schedule, file.model, regions.regions if regions else (), {k.kernel: k for k in rounds.kernels}
    )
    if planner.unfit:
        write_atomically(weights, b"")
    index = WeightsIndex() if planner.unfit else write_weights(weights, file, ModelOutputs.load(cases))

    def measured(fused: Sequence[Region]) -> dict[str, Measurement]:
        line_ups = planner.line_ups(rounds.strategies, fused)
        known = _of_one_kernel(rounds, line_ups) if line_ups and schedule.is_its_kernel else {}
        tuned = planner.plan(line_ups.get(TUNED), weights=index)
        calls = None if tuned.unfit else partial(Calls, tuned, weights, model, cases)
        if known and not calls:
            return known
        orders = LineUps(schedule, line_ups, {}, case_folders(schedule, cases, regions, region_cases), peers, {}, calls)
        with workers_for(probe, timing, mem_mb) as workers:
            return known | _run_whole(workers, planner, orders, model, cases, timing.cache, timing.final_seconds)

    if not (record := kept(Timing, journal, spec)):
        fused = planner.best_regions()
        whole = {} if probe.unit == "none" else measured(fused)
        tuned, unfused = whole.get(TUNED), whole.get(UNFUSED)
        if tuned and unfused and is_faster(unfused.samples_us, tuned.samples_us, probe.resolution):
            fused, whole = [], measured([])  # regions that won one by one, and yet lose together
        record = _timing(planner, fused, whole, spec=spec, peers=peers.whole)
    if (tuned := record.tuned) and (tuned.time_us or tuned.instructions):
        log.info("  %s %s, run whole: %s", probe.device, schedule.workload, spent(tuned))
    _shipped(planner, record, index).save(plan)
    return record
