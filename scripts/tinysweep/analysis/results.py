"""Reads a results folder. Sweeps can be huge, so they are read one at a time and not kept."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from math import ceil, inf
from pathlib import Path
from typing import Literal

from tinysweep.core.errors import UserError
from tinysweep.core.paths import Paths
from tinysweep.core.records import (
    DEFAULT,
    Ablation,
    Entry,
    Kernel,
    KernelTiming,
    Measurement,
    Probe,
    Run,
    Schedule,
    Sweep,
    Timing,
    baseline,
)

NAME = re.compile(r"(?!\.+\Z)[\w.-]+")
JOIN = "+"  # between names in a file's name: no name can hold it, so two files cannot collide
GAIN = 0.05  # of a time: less than this, a sweep's short timings cannot tell
SOURCE_MODELS = ("onnx", "torch", "gguf")  # the kinds of workload that another runtime can run from their files
Stage = Literal["sweep", "timing"]


@dataclass(frozen=True)
class Search:
    """A sweep without its measurements."""

    kind: str
    cut_short: frozenset[int]
    tried: frozenset[int | None]  # the kernels that got a candidate
    notes: tuple[str, ...]
    seconds: float
    late_gains: dict[int, float]  # for each that was cut short: what the last third of its candidates took off its time


def _late_gain(rows: list[Measurement]) -> float:
    costs = [cost for row in rows if (cost := row.time_us or row.estimate_us or row.instructions)]
    return 1 - min(costs) / min(costs[: ceil(2 * len(costs) / 3)], default=inf) if costs else 0


def _search(sweep: Sweep) -> Search:
    rows = defaultdict[int | None, list[Measurement]](list)
    for row in sweep.measurements:
        rows[row.kernel].append(row)
    seconds = sweep.seconds or sum(max(row.elapsed_s or 0 for row in own) for own in rows.values())
    plain = {index: [row for row in rows.get(index, ()) if row.arithmetic == "plain"] for index in sweep.cut_short}
    gains = {index: _late_gain(own) for index, own in plain.items()}
    return Search(sweep.kind, frozenset(sweep.cut_short), frozenset(rows), sweep.notes, seconds, gains)


@dataclass(frozen=True)
class KernelResult:
    """One selected kernel with its timing, which is its twin's where it repeats an earlier kernel."""

    kernel: Kernel
    timing: KernelTiming

    def _entry(self, place: int | None) -> Entry | None:
        return None if place is None else self.timing.entries[place]

    @property
    def winner(self) -> Entry | None:
        return self._entry(self.timing.winner)

    @property
    def relaxed_winner(self) -> Entry | None:
        return None if self.timing.relaxed_winner == self.timing.winner else self._entry(self.timing.relaxed_winner)

    @property
    def tuned(self) -> Measurement | None:
        return self.winner.measurement if self.winner else None

    @property
    def default(self) -> Measurement | None:
        own = next((entry.measurement for entry in self.timing.entries if entry.strategy == DEFAULT), None)
        return baseline(own, self.timing.stock)

    @property
    def ties(self) -> list[Entry]:
        return [self.timing.entries[place] for place in self.timing.ties if place != self.timing.winner]


@dataclass(frozen=True)
class WorkloadResult:
    """One workload on one device."""

    paths: Paths
    device: str
    name: str
    strategies: tuple[str, ...]
    schedule: Schedule
    timing: Timing
    _searches: dict[str, Search] = field(default_factory=dict, repr=False)

    @cached_property
    def kernels(self) -> list[KernelResult]:
        timed = {timing.kernel: timing for timing in self.timing.kernels}
        untimed = KernelTiming(kernel=-1, entries=(), winner=None, relaxed_winner=None)
        return [KernelResult(kernel, timed.get(kernel.same_as, untimed)) for kernel in self.schedule.kernels]

    @cached_property
    def plan(self) -> list[tuple[KernelResult, list[KernelResult]]]:
        """Its regions in order, each with its kernels."""
        timed, own = {t.kernel: t for t in self.timing.kernels}, {each.kernel.index: each for each in self.kernels}
        fused = [region for region in self.timing.regions if region.index in self.timing.fused]
        steps = [
            (KernelResult(each, timed[each.same_as]), [own.pop(place) for place in each.kernels]) for each in fused
        ]
        steps += [(each, [each]) for place, each in own.items() if place not in self.timing.joined]
        return sorted(steps, key=lambda step: step[1][-1].kernel.index)

    @property
    def fused(self) -> list[KernelResult]:
        return [result for result, parts in self.plan if len(parts) > 1]

    @property
    def distinct(self) -> list[KernelResult]:
        return [result for result in self.kernels if result.kernel.index == result.kernel.same_as]

    @property
    def default(self) -> Measurement | None:
        """The default kernels run whole or, where they could not be, the one that failed."""
        failures = (each.default for each in self.kernels if each.default and each.default.status != "ok")
        return self.timing.baseline or next(failures, None)

    @property
    def is_model(self) -> bool:
        """A whole model, whose peer runs its source. Of a range of lengths, the longest stands for the rest."""
        schedule = self.schedule
        is_whole = len(schedule.kernels) == schedule.total_kernels and not schedule.definition.get("stretch")
        return is_whole and schedule.kind in SOURCE_MODELS

    @cached_property
    def ablation(self) -> Ablation | None:
        """One of earlier winners is ignored."""
        path = self.paths.ablation_record(self.device, self.name)
        return found if path.exists() and (found := Ablation.load(path)).timing == self.timing.spec else None

    @property
    def flops(self) -> int:
        return sum(kernel.flops for kernel in self.schedule.kernels)

    def sweep(self, strategy: str) -> Sweep:
        sweep = Sweep.load(self.paths.sweep(self.device, self.name, strategy))
        self._searches[strategy] = _search(sweep)
        return sweep

    def sweeps(self) -> Iterator[Sweep]:
        return map(self.sweep, self.strategies)

    @cached_property
    def searches(self) -> dict[str, Search]:
        """By strategy. Only sweeps that nobody has read yet are read for this."""
        for strategy in self.strategies:
            if strategy not in self._searches:
                self.sweep(strategy)
        return {strategy: self._searches[strategy] for strategy in self.strategies}

    def cut_short(self, kernel: Kernel | None = None) -> list[str]:
        """The strategies whose budget ended their search of this kernel, or of any kernel."""
        return [
            strategy
            for strategy, search in self.searches.items()
            if (kernel.same_as in search.cut_short if kernel else search.cut_short)
        ]

    def gaining(self, kernel: Kernel) -> list[str]:
        """The strategies that were still gaining on this kernel when their budget ended."""
        return [name for name, search in self.searches.items() if search.late_gains.get(kernel.same_as, 0) > GAIN]

    def was_gaining(self, result: KernelResult | None = None) -> bool:
        """Whether the search that found this winner was, or those that found the plan's, taken together."""
        winners = [(each.kernel, each.winner) for each in ([result] if result else (step for step, _ in self.plan))]
        gained = total = 0.0
        for kernel, winner in winners:
            if winner and (search := self.searches.get(winner.strategy)):
                total += (cost := winner.measurement.time_us or winner.measurement.instructions or 0)
                gained += cost * search.late_gains.get(kernel.same_as, 0)
        return gained > GAIN * total

    def is_unfinished_beam(self, strategy: str, kernel: Kernel | None = None) -> bool:
        """On this kernel, or on any. What BEAM has found halfway says nothing of BEAM, so it is not shown."""
        search, wanted = self.searches.get(strategy), [kernel] if kernel else self.schedule.kernels
        if search is None or search.kind != "beam":
            return False
        return any(each.same_as in search.cut_short or each.same_as not in search.tried for each in wanted)

    def published(self, sweep: Sweep) -> Iterator[tuple[Measurement, Stage]]:
        """A sweep's rows, with each finalist's replaced by its measurement from the interleaved timing."""
        timed = {
            (timing.kernel, entry.measurement.config): entry.measurement
            for timing in self.timing.kernels
            for entry in timing.entries
            if entry.strategy == sweep.strategy
        }
        for row in sweep.measurements:
            again = None if row.kernel is None else timed.pop((row.kernel, row.config), None)  # a repeat stays as it is
            if again is None:
                yield row, "sweep"
            else:
                kept = {"kernel": row.kernel, "elapsed_s": row.elapsed_s, "params": row.params}
                yield again.model_copy(update=kept), "timing"


@dataclass(frozen=True)
class DeviceResult:
    machine: str  # its folder's name among published results, and otherwise empty
    name: str
    probe: Probe
    workloads: tuple[WorkloadResult, ...]

    @property
    def slug(self) -> str:
        return f"{self.machine}{JOIN}{self.name}" if self.machine else self.name

    @property
    def title(self) -> str:
        """What every table and figure says of the device: its hardware, threads and cache state."""
        facts = [self.probe.hardware]
        if self.probe.unit == "instructions":
            facts.append("simulated")
        elif self.probe.unit == "none":
            facts.append("compiled only")
        else:
            if self.probe.limits.language == "c":
                facts.append(f"{self.probe.limits.units} thread{'s' * (self.probe.limits.units != 1)}")
            if caches := {workload.timing.tuned.cache for workload in self.workloads if workload.timing.tuned}:
                facts.append(f"{' and '.join(sorted(caches))} cache")
        return f"{self.machine}{'/' * bool(self.machine)}{self.name}: {', '.join(facts)}"


@dataclass(frozen=True)
class Results:
    run: Run
    devices: tuple[DeviceResult, ...]


def _checked(name: str, origin: Path) -> str:
    if not NAME.fullmatch(name):
        raise UserError(f"{origin} is damaged: {name!r} is not a name (letters, digits and _.-)")
    return name


def load_workload(paths: Paths, device: str, name: str, strategies: tuple[str, ...]) -> WorkloadResult:
    for each in (name, *strategies):
        _checked(each, paths.run)
    timing = Timing.load(paths.timing(device, name))
    for kernel in timing.kernels:
        places = (kernel.winner, kernel.relaxed_winner, kernel.unfrozen_winner, *kernel.ties)
        if any(place is not None and not 0 <= place < len(kernel.entries) for place in places):
            raise UserError(f"{paths.timing(device, name)} is damaged: kernel {kernel.kernel} names a missing entry")
    return WorkloadResult(paths, device, name, strategies, Schedule.load(paths.schedule(device, name)), timing)


def load_results(folder: Path, machine: str = "") -> Results:
    paths = Paths(folder)
    if not paths.run.is_file():
        raise UserError(f"{folder} is not a results folder: it has no {paths.run.name}")
    run = Run.load(paths.run)
    devices = tuple(
        DeviceResult(
            machine,
            device,
            Probe.load(paths.probe(_checked(device, paths.run))),
            tuple(load_workload(paths, device, name, strategies) for name, strategies in workloads.items()),
        )
        for device, workloads in run.sweeps.items()
    )
    return Results(run, devices)
