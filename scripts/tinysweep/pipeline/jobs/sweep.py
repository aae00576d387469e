"""Lets one strategy try its candidates on each distinct kernel and region of a workload."""

import logging
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing, suppress
from dataclasses import replace
from importlib import import_module
from math import inf
from pathlib import Path

from tinysweep.config.devices import DeviceDef, TimingSettings
from tinysweep.config.strategies import Budget, LibraryDef, SourceDef, Strategy, StrategyDef
from tinysweep.core.digits import duration
from tinysweep.core.errors import UserError
from tinysweep.core.program import Frozen
from tinysweep.core.records import DEFAULT, Entry, Kernel, Measurement, Probe, Region, Regions, Schedule, Sweep
from tinysweep.measure.journal import Journal
from tinysweep.measure.standings import Standings
from tinysweep.measure.sweeper import OutOfTime, Setting, Sweeper, prebuild
from tinysweep.measure.timing.verdict import cost
from tinysweep.measure.workers.group import Workers
from tinysweep.measure.workers.process import Failure
from tinysweep.measure.workers.server import SEARCHES
from tinysweep.pipeline.budgets import by_gain, left_to_others, own_shares
from tinysweep.pipeline.freshness import kept, spec_of
from tinysweep.pipeline.jobs.device import case_folders, workers_for
from tinysweep.pipeline.turns import take_turns
from tinysweep.strategies import default

PROGRESS_EVERY_S = 2
PASSING = ("ok", "too_slow", "duplicate", "compiled")
log = logging.getLogger(__name__)


class Finished(Frozen):
    """One kernel's outcome, as the journal holds it. Its rows are there already."""

    finalists: tuple[Entry, ...]
    cut_short: bool
    notes: tuple[str, ...]


Outcome = tuple[list[Measurement], Finished]


class Progress:
    """Prints between candidates, never from a thread of its own, which would disturb the timing."""

    def __init__(self, standings: Standings, seconds: float | None, shows_time: bool) -> None:
        self._standings, self._shows_time, self._count = standings, shows_time, 0
        self._printed = time.monotonic()
        self._end = None if seconds is None else self._printed + seconds

    def __call__(self, row: Measurement) -> None:
        self._count += 1
        log.debug("kernel %s: %s: %s %s %s", row.kernel, row.config, row.status, row.time_us or "", row.detail)
        if (now := time.monotonic()) - self._printed > PROGRESS_EVERY_S:
            self._printed = now
            best = f", best so far {duration(self._standings.model_us)}" if self._shows_time else ""
            left = f", at most {self._end - now:.0f} s left" if self._end and self._end > now else ""
            log.info("... %d tried%s%s", self._count, best, left)


def _takes(strategy: Strategy, kernel: Kernel) -> bool:
    places = kernel.kernels if isinstance(kernel, Region) else (kernel.index,)
    if isinstance(strategy, SourceDef) and strategy.region:
        return places == strategy.region
    only = strategy.only.kernels
    return only is None or kernel.index in only or set(places) <= set(only)


def _warm_up(workers: Workers, definition: StrategyDef, setting: Setting) -> None:
    try:
        workers.warm_up(setting.case, definition.kind in (DEFAULT, *SEARCHES))
    except Failure as failure:
        raise UserError(f"{setting.kernel.title} cannot be set up: {failure}") from None


def _outcome(name: str, sweeper: Sweeper, cut_short: bool) -> Outcome:
    finished = Finished(finalists=tuple(sweeper.finish(name)), cut_short=cut_short, notes=tuple(sweeper.notes))
    return list(sweeper.rows.values()), finished


def _one_by_one(
    name: str,
    definition: StrategyDef,
    settings: Sequence[Setting],
    journal: Journal,
    make: Callable[[Setting], Sweeper],
) -> dict[int, Outcome]:
    outcomes, bests = dict[int, Outcome](), list[tuple[Kernel, Measurement]]()
    strategy = import_module(f"tinysweep.strategies.{definition.kind}")  # before the clock starts, as workers are
    firsts = {s.kernel.index: make(s) for s in settings if definition.kind == DEFAULT}
    prebuild([(sweeper, default.candidate(sweeper)) for sweeper in firsts.values()])
    for setting in settings:
        if (done := journal.replayed.get(f"finished {(index := setting.kernel.index)}")) is not None:
            rows = (row for key, row in journal.replayed.items() if key.startswith(f"{index} "))
            outcomes[index] = list(map(Measurement.model_validate, rows)), Finished.model_validate(done)
        else:
            _warm_up(make(setting).workers, definition, setting)
            sweeper, cut_short = make(replace(setting, earlier=tuple(bests))), True
            sweeper.prebuilt = firsts[index].prebuilt if firsts else {}
            with suppress(OutOfTime):
                try:
                    strategy.run(definition, sweeper)
                except Failure as failure:  # not a candidate's: those become rows
                    sweeper.notes.append(f"the strategy stopped early: {failure}")
                else:
                    cut_short = False
            outcomes[index] = _outcome(name, sweeper, cut_short)
            journal.add(f"finished {index}", outcomes[index][1].model_dump_json())
        finalists = [entry.measurement for entry in outcomes[index][1].finalists]
        bests += [(setting.kernel, min(finalists, key=cost))] if finalists else []
    return outcomes


def _all_failed(rows: Sequence[Measurement]) -> dict[int | None, Measurement]:
    """The first failure of each kernel that had nothing else. An Opt list that does not apply has not failed."""
    passed = {row.kernel for row in rows if row.status in PASSING}
    return {row.kernel: row for row in reversed(rows) if row.kernel not in passed and row.status != "invalid"}


def _notes(subject: str, strategy: StrategyDef, every: Sequence[Kernel], outcomes: Mapping[int, Outcome]) -> list[str]:
    module, titles = import_module(f"tinysweep.strategies.{strategy.kind}"), {k.index: k.title for k in every}
    kernels = [kernel for kernel in every if not isinstance(kernel, Region)]
    notes: list[str] = module.notes(strategy, kernels) if hasattr(module, "notes") else []
    notes += [f"{titles[index]}: {note}" for index, (_, finished) in outcomes.items() for note in finished.notes]
    for note in notes:
        log.info("  %s, %s", subject, note)
    for index, row in reversed(_all_failed([row for rows, _ in outcomes.values() for row in rows]).items()):
        first = f"The first, {row.config}, is {row.status}: {row.detail}"
        notes.append(f"{titles[index or 0]}: every candidate failed. {first}")
        log.warning("tinysweep: %s: %s", subject, notes[-1])
    return notes


def _carried_on(path: Path, spec: str, record: Sweep | None) -> Journal:
    """A sweep that had a smaller budget goes back into the journal."""
    with closing(Journal(path, spec)) as journal:
        for row in record.measurements if record and not journal.replayed else ():
            journal.add(f"{row.kernel} {row.config}", row.model_dump_json(exclude_defaults=True))
    return Journal(path, spec)


def sweep(
    name: str,
    probe: Probe,
    schedule: Schedule,
    cases: Path,
    regions: Regions | None,
    region_cases: Path | None,
    earlier: list[Sweep],
    strategy: StrategyDef,
    budget: Budget | None,
    timing: TimingSettings,
    journal: Path,
    key: str = "",
    mem_mb: float = inf,
) -> Sweep:
    """`earlier` has the default's sweep, and those whose time bears on this one's budget."""
    before = {each.strategy: each for each in earlier}
    binding = (each for each in earlier if not budget or each.strategy == DEFAULT)
    spec = spec_of(key, probe, schedule, *binding, *filter(None, [regions]))
    if (record := kept(Sweep, journal, spec)) and (not budget or budget.seconds <= (record.budget or 0)):
        return record
    every = (*schedule.kernels, *(regions.regions if regions else ()))
    folders = case_folders(schedule, cases, regions, region_cases)
    swept = sorted({kernel.same_as for kernel in every if name == DEFAULT or _takes(strategy, kernel)})
    standings = Standings(every, probe, timing.cache, (row for each in earlier for row in each.measurements))
    seconds: Mapping[int, float | None]
    if budget is None:
        seconds = own_shares(strategy, every, swept, before)
    elif isinstance(strategy, LibraryDef):
        seconds = dict.fromkeys(swept, inf)
    else:
        served = {row.kernel for each in earlier if each.kind == "library" for row in each.measurements}
        gains = {index: gain for index, gain in left_to_others(standings.gains(), served).items() if index in swept}
        seconds = by_gain((budget.seconds - sum(each.seconds for each in earlier)) / (budget.later + 1), gains)
    defaults = {row.kernel: row for row in before[DEFAULT].measurements} if before else {}
    settings = [
        Setting(
            device=probe.device,
            target=DeviceDef(**probe.definition).family,
            probe=probe,
            cache=timing.cache,
            kernel=kernel,
            case=folders[kernel.index],
            twins=[twin for twin in every if twin.same_as == kernel.index],
            default=defaults.get(kernel.index),
            seconds=seconds[kernel.index],
            is_gguf=schedule.kind == "gguf",
        )
        for kernel in every
        if kernel.index in seconds
    ]
    is_idle = budget is not None and not settings  # then it is not even imported, which takes a search seconds
    with workers_for(probe, timing, mem_mb) as workers, closing(_carried_on(journal, spec, record)) as steps:
        spent_s = max((row.get("elapsed_s", 0) for row in steps.replayed.values()), default=0)
        total_s = None if None in seconds.values() else sum(each or 0 for each in seconds.values())
        shows_time = probe.unit == "time" and name != DEFAULT
        progress = Progress(standings, budget.seconds - spent_s if budget and total_s == inf else total_s, shows_time)

        def make(setting: Setting) -> Sweeper:
            return Sweeper(setting, workers, steps, standings.note, progress)

        if budget and isinstance(strategy, LibraryDef) and settings:
            _warm_up(workers, strategy, settings[0])
            sweepers = {each.kernel.index: make(replace(each, spent_s=spent_s)) for each in settings}
            unfinished = take_turns(strategy, sweepers, standings, budget)
            outcomes = {index: _outcome(name, each, index in unfinished) for index, each in sweepers.items()}
        else:
            outcomes = {} if is_idle else _one_by_one(name, strategy, settings, steps, make)
    clocks = [max((row.elapsed_s or 0 for row in rows), default=0) for rows, _ in outcomes.values()]
    return Sweep(
        spec=spec,
        device=probe.device,
        workload=schedule.workload,
        strategy=name,
        kind=strategy.kind,
        measurements=tuple(row for rows, _ in outcomes.values() for row in rows),
        finalists=tuple(entry for _, finished in outcomes.values() for entry in finished.finalists),
        cut_short=tuple(index for index, (_, finished) in outcomes.items() if finished.cut_short),
        notes=() if is_idle else tuple(_notes(f"{probe.device} {schedule.workload} {name}", strategy, every, outcomes)),
        budget=budget.seconds if budget else None,
        seconds=0 if name == DEFAULT else max(clocks) if total_s == inf else sum(clocks),
    )
