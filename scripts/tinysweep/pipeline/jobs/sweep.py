"""Lets one strategy try its candidates on each distinct kernel of a workload."""

import logging
import time
from collections.abc import Mapping, Sequence
from contextlib import closing, suppress
from importlib import import_module
from math import inf
from pathlib import Path

from tinysweep.config.devices import DeviceDef, TimingSettings
from tinysweep.config.strategies import Budgeted, SourceDef, Strategy, StrategyDef
from tinysweep.core.errors import UserError
from tinysweep.core.program import Frozen
from tinysweep.core.records import DEFAULT, Entry, Kernel, Measurement, Probe, Region, Regions, Schedule, Sweep
from tinysweep.measure.journal import Journal
from tinysweep.measure.sweeper import OutOfTime, Setting, Sweeper
from tinysweep.measure.timing.checked import spent
from tinysweep.measure.timing.verdict import cost
from tinysweep.measure.workers.group import Workers
from tinysweep.measure.workers.process import Failure
from tinysweep.pipeline.freshness import kept, spec_of
from tinysweep.pipeline.jobs.device import case_folders, workers_for

PROGRESS_EVERY_S = 5
EVEN_SHARE = 0.2  # of a shared budget, so that every kernel gets a try
REGION_WEIGHT = 0.25  # of its kernels' own, since several regions share each of them
GENERATED = ("default", "opts", "rules", "beam", "search", "local_sizes")  # the kinds that need tinygrad
PASSING = ("ok", "too_slow", "duplicate", "compiled")
log = logging.getLogger(__name__)


class Finished(Frozen):
    """One kernel's outcome, as the journal holds it. Its rows are there already."""

    finalists: tuple[Entry, ...]
    cut_short: bool
    notes: tuple[str, ...]


class Progress:
    """Prints between candidates, never from a thread of its own, which would disturb the timing."""

    def __init__(self, title: str) -> None:
        self._title, self._count = title, 0
        self._best: Measurement | None = None
        self._started = self._printed = time.monotonic()

    def __call__(self, row: Measurement) -> None:
        self._count += 1
        if row.status == "ok":
            self._best = min(self._best or row, row, key=cost)
        log.debug("%s: %s: %s %s %s", self._title, row.config, row.status, row.time_us or "", row.detail)
        if time.monotonic() - self._printed > PROGRESS_EVERY_S:
            self.show()

    def show(self) -> None:
        self._printed = time.monotonic()
        best = f", best {spent(self._best)}" if self._best else ""
        log.info("  %s: %d tried in %.0f s%s", self._title, self._count, self._printed - self._started, best)


def _takes(strategy: Strategy, kernel: Kernel) -> bool:
    places = kernel.kernels if isinstance(kernel, Region) else (kernel.index,)
    if isinstance(strategy, SourceDef) and strategy.region:
        return places == strategy.region
    only = strategy.only.kernels
    return only is None or kernel.index in only or set(places) <= set(only)


def budgets(
    definition: Strategy, kernels: Sequence[Kernel], swept: Sequence[int], defaults: Mapping[int | None, Measurement]
) -> dict[int, float | None]:
    if not isinstance(definition, Budgeted):
        return dict.fromkeys(swept)
    if definition.total_seconds is None:
        return dict.fromkeys(swept, definition.seconds)
    costs = {kernel.index: cost(defaults[kernel.same_as]) for kernel in kernels if kernel.same_as in defaults}
    costs |= {r.index: REGION_WEIGHT * sum(costs[k] for k in r.kernels) for r in kernels if isinstance(r, Region)}
    times = {index: costs[index] for index in swept if costs[index] < inf}
    slowest = max(times.values(), default=0) or 1.0  # stands in for a default that failed
    weights = {i: (times.get(i) or slowest) * sum(kernel.same_as == i for kernel in kernels) for i in swept}
    shares = {i: EVEN_SHARE / len(swept) + (1 - EVEN_SHARE) * weights[i] / sum(weights.values()) for i in swept}
    cap = definition.cap_seconds or definition.total_seconds
    return {index: min(cap, definition.total_seconds * share) for index, share in shares.items()}


def _sweep_kernel(
    name: str, definition: StrategyDef, setting: Setting, workers: Workers, journal: Journal, progress: Progress
) -> tuple[list[Measurement], Finished]:
    index = setting.kernel.index
    if (done := journal.replayed.get(f"finished {index}")) is not None:
        rows = (row for key, row in journal.replayed.items() if key.startswith(f"{index} "))
        return list(map(Measurement.model_validate, rows)), Finished.model_validate(done)
    try:
        workers.warm_up(
            setting.case, 1 if definition.kind == DEFAULT else len(workers.builders), definition.kind in GENERATED
        )
    except Failure as failure:
        raise UserError(f"{setting.kernel.title} cannot be set up: {failure}") from None
    strategy = import_module(f"tinysweep.strategies.{definition.kind}")  # before the clock starts, as workers are
    sweeper, cut_short = Sweeper(setting, workers, journal, progress), True
    with suppress(OutOfTime):
        try:
            strategy.run(definition, sweeper)
        except Failure as failure:  # not a candidate's: those become rows
            sweeper.notes.append(f"the strategy stopped early: {failure}")
        else:
            cut_short = False
    finished = Finished(finalists=tuple(sweeper.finish(name)), cut_short=cut_short, notes=tuple(sweeper.notes))
    journal.add(f"finished {index}", finished.model_dump_json())
    progress.show()
    return list(sweeper.rows.values()), finished


def _all_failed(rows: Sequence[Measurement]) -> dict[int | None, Measurement]:
    """The first failure of each kernel that had nothing else. An Opt list that does not apply has not failed."""
    passed = {row.kernel for row in rows if row.status in PASSING}
    return {row.kernel: row for row in reversed(rows) if row.kernel not in passed and row.status != "invalid"}


def sweep(
    name: str,
    probe: Probe,
    schedule: Schedule,
    cases: Path,
    regions: Regions | None,
    region_cases: Path | None,
    earlier: list[Sweep],
    strategy: StrategyDef,
    timing: TimingSettings,
    journal: Path,
    key: str = "",
    mem_mb: float = inf,
) -> Sweep:
    """`earlier` has the default's sweep, and that of the strategy whose time is this one's budget."""
    spec, subject = (
        spec_of(key, probe, schedule, *earlier, *filter(None, [regions])),
        f"{probe.device} {schedule.workload} {name}",
    )
    if record := kept(Sweep, journal, spec):
        return record
    rows_of = {each.strategy: each.measurements for each in earlier}
    defaults = {row.kernel: row for row in rows_of.get(DEFAULT, ())}
    every = (*schedule.kernels, *(regions.regions if regions else ()))
    swept = sorted({kernel.same_as for kernel in every if name == DEFAULT or _takes(strategy, kernel)})
    seconds, folders = budgets(strategy, every, swept, defaults), case_folders(schedule, cases, regions, region_cases)
    if isinstance(strategy, Budgeted) and strategy.as_long_as:  # by each kernel's last row
        seconds |= {row.kernel: row.elapsed_s for row in rows_of[strategy.as_long_as] if row.kernel is not None}
    measurements: list[Measurement] = []
    outcomes: dict[int, Finished] = {}
    bests: list[tuple[Kernel, Measurement]] = []
    with workers_for(probe, timing, mem_mb) as workers, closing(Journal(journal, spec)) as steps:
        for kernel in (kernel for kernel in every if kernel.index in swept):
            setting = Setting(
                device=probe.device,
                target=DeviceDef(**probe.definition).family,
                probe=probe,
                cache=timing.cache,
                kernel=kernel,
                case=folders[kernel.index],
                twins=[twin for twin in every if twin.same_as == kernel.index],
                default=defaults.get(kernel.index),
                seconds=seconds[kernel.index],
                earlier=tuple(bests),
            )
            progress = Progress(f"{subject}, {kernel.title} ({len(outcomes) + 1} of {len(swept)})")
            rows, outcomes[kernel.index] = _sweep_kernel(name, strategy, setting, workers, steps, progress)
            measurements += rows
            finalists = [entry.measurement for entry in outcomes[kernel.index].finalists]
            bests += [(kernel, min(finalists, key=cost))] if finalists else []
    module = import_module(f"tinysweep.strategies.{strategy.kind}")
    notes = module.notes(strategy, schedule.kernels) if hasattr(module, "notes") else []
    titles = {kernel.index: kernel.title for kernel in every}
    notes += [f"{titles[index]}: {note}" for index, outcome in outcomes.items() for note in outcome.notes]
    for note in notes:
        log.info("  %s, %s", subject, note)
    for index, row in reversed(_all_failed(measurements).items()):
        first = f"The first, {row.config}, is {row.status}: {row.detail}"
        notes.append(f"{titles[index or 0]}: every candidate failed. {first}")
        log.warning("tinysweep: %s: %s", subject, notes[-1])
    return Sweep(
        spec=spec,
        device=probe.device,
        workload=schedule.workload,
        strategy=name,
        kind=strategy.kind,
        measurements=tuple(measurements),
        finalists=tuple(entry for outcome in outcomes.values() for entry in outcome.finalists),
        cut_short=tuple(index for index, outcome in outcomes.items() if outcome.cut_short),
        notes=tuple(notes),
    )
