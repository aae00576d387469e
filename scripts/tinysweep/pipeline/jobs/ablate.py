"""Times a workload whole with each technique added in turn."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from math import inf
from pathlib import Path
from typing import Any

from tinysweep.config.devices import TimingSettings
from tinysweep.core.records import (
    DEFAULT,
    Ablation,
    AblationStep,
    Entry,
    KernelTiming,
    Measurement,
    Peers,
    Probe,
    Regions,
    Schedule,
    Sweep,
    Timing,
)
from tinysweep.graph.model import ModelFile
from tinysweep.measure.timing.ablation import REPLAYED
from tinysweep.measure.timing.finalists import STOCK
from tinysweep.measure.timing.verdict import cost, judge
from tinysweep.measure.timing.whole import LineUp, LineUps
from tinysweep.measure.workers.builder import code_of
from tinysweep.measure.workers.process import surviving
from tinysweep.pipeline.freshness import kept, spec_of
from tinysweep.pipeline.jobs.device import case_folders, workers_for
from tinysweep.pipeline.jobs.plan import binaries_of
from tinysweep.pipeline.planner import Planner, best_of

THREADS, OPTS, LIBRARY, PACKED, FUSED = "threads", "Opts", "library", "packed weights", "fused regions"
JOINED, OVERLAP, LAYOUTS, REPLAY = "joins in place", "overlap", "layouts", "native replay"
WRITTEN = ("library", "source")  # the kinds of strategy whose kernels tinygrad does not generate
UNTRIED = "not tried"


def _packing_each_run(timing: KernelTiming) -> KernelTiming:
    """A search tries packed weights first, so its best without them may be only the default. The winner itself,
    with its set-up in every run, then says better what the library gives and what packing adds."""
    if timing.winner is None or not (winner := timing.entries[timing.winner]).program.setup:
        return timing
    row, program = winner.measurement, winner.program
    other_us = inf if timing.unfrozen_winner is None else cost(timing.entries[timing.unfrozen_winner].measurement)
    if other_us <= cost(row) + (row.setup_us or 0):
        return timing
    # A launch that starts early reads its weights without waiting, and now they are still being written.
    waiting = (each.model_copy(update={"overlaps": False}) for each in (*program.setup, program.launches[0]))
    program = program.model_copy(update={"setup": (), "launches": (*waiting, *program.launches[1:])})
    entry = Entry(strategy=PACKED, measurement=row.model_copy(update={"code": code_of(program)}), program=program)
    return timing.model_copy(update={"entries": (*timing.entries, entry), "unfrozen_winner": len(timing.entries)})


def _line_ups(planner: Planner, record: Timing, sweeps: Sequence[Sweep]) -> dict[str, LineUp | None]:
    searches = {sweep.strategy for sweep in sweeps if sweep.kind not in WRITTEN}

    def generated(timing: KernelTiming) -> int | None:
        places = [place for place, entry in enumerate(timing.entries) if entry.strategy in searches]
        best = judge([timing.entries[place] for place in places], planner.probe.resolution).unfrozen_winner
        return None if best is None else places[best]

    fused = [region for region in record.regions if region.index in record.fused]
    found = {
        DEFAULT: planner.line_up(best_of(DEFAULT)),
        OPTS: planner.line_up(generated),
        LIBRARY: planner.line_up(lambda timing: timing.unfrozen_winner),
        PACKED: planner.line_up(lambda timing: timing.winner),
        FUSED: planner.line_up(lambda timing: timing.winner, fused),
    }
    for name, way in ((JOINED, planner.joined), (OVERLAP, planner.overlapping)):
        if (line_up := way(lambda timing: timing.winner, fused)) not in found.values():
            found[name] = line_up
    return found


def _notes(schedule: Schedule, sweeps: Sequence[Sweep]) -> dict[str, str]:
    """Under one budget a search gets only what the library leaves, and would seem weaker than it is."""
    distinct = {kernel.same_as for kernel in schedule.kernels}
    searches = [sweep for sweep in sweeps if sweep.kind not in (DEFAULT, *WRITTEN)]
    tried = distinct & {row.kernel for sweep in searches for row in sweep.measurements}
    share = f"tried on {len(tried)} of {len(distinct)} distinct kernels" if tried else UNTRIED
    notes = {OPTS: share} if tried < distinct else {}
    if any(sweep.kind == "source" for sweep in sweeps):
        return notes | {LIBRARY: "with your own sources"}
    return notes | ({} if any(sweep.kind == "library" for sweep in sweeps) else {LIBRARY: UNTRIED})


def _steps(
    schedule: Schedule, line_ups: Mapping[str, LineUp | None], rows: Mapping[object, Measurement], notes: dict[str, str]
) -> list[AblationStep]:
    names = {STOCK: STOCK, DEFAULT: THREADS} if STOCK in rows else {DEFAULT: STOCK}
    steps = []
    for key in dict.fromkeys([*names, *line_ups]):
        absent = "" if key in rows else "changes no kernel" if line_ups[key] else "a kernel has no program that works"
        note = notes.get(key, "")
        if absent and note == UNTRIED:  # which must not read as if it had been, in vain
            absent, note = note, ""
        times = {"measurement": rows.get(key), "replayed": rows.get(key + REPLAYED)}
        steps.append(AblationStep(name=names.get(key, key), absent=absent, note=note, **times))
    # Layouts are chosen as a model is scheduled, so without them there would be other kernels to tune.
    layouts = "always on, in stock too" if schedule.kind in ("onnx", "torch") else "does not apply"
    last = next((step for step in reversed(steps) if step.measurement), steps[0])
    why = "does not apply" if last.measurement and last.measurement.status == "ok" else "the step before failed"
    replay = AblationStep(name=REPLAY, measurement=last.replayed, absent="" if last.replayed else why)
    return [*steps, AblationStep(name=LAYOUTS, absent=layouts), replay]


def ablate(
    probe: Probe,
    schedule: Schedule,
    model: Path,
    cases: Path,
    regions: Regions | None,
    region_cases: Path | None,
    sweeps: list[Sweep],
    record: Timing,
    timing: TimingSettings,
    journal: Path,
    key: str = "",
    mem_mb: float = inf,
) -> Ablation:
    spec = spec_of(key, probe, schedule, record)
    if ablation := kept(Ablation, journal, spec):
        return ablation
    timed = {each.kernel: _packing_each_run(each) for each in record.kernels}
    planner = Planner(probe, schedule, ModelFile(model).model, record.regions, timed)
    line_ups = _line_ups(planner, record, sweeps)
    before = [None, *line_ups.values()]
    changed = {
        name: each for (name, each), last in zip(line_ups.items(), before, strict=False) if each and each != last
    }
    no_peers = Peers(device=probe.device, workload=schedule.workload, kernels={})
    orders = LineUps(schedule, changed, {}, case_folders(schedule, cases, regions, region_cases), no_peers, {})
    with workers_for(probe, timing, mem_mb) as workers:
        orders = replace(orders, binaries=binaries_of(workers, planner, orders))

        def attempt(lost: dict[object, Measurement]) -> Any:
            rest = model, cases, timing.cache, timing.final_seconds
            return workers.runner.call("ablation", replace(orders, lost=lost), *rest)

        rows = surviving(attempt, {})
    steps = _steps(schedule, line_ups, rows, _notes(schedule, sweeps))
    return Ablation(spec=spec, timing=record.spec, steps=tuple(steps))
