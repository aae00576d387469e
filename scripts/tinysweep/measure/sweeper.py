"""Where a strategy tries its candidates on one kernel, and hears the results."""

import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from tinysweep.core.candidate import Axis, Candidate, Invalid, Tiling
from tinysweep.core.digits import duration
from tinysweep.core.errors import check_room
from tinysweep.core.opts import Opts
from tinysweep.core.program import Program
from tinysweep.core.records import DEFAULT, Cache, Entry, Kernel, Measurement, Probe
from tinysweep.measure.journal import Journal
from tinysweep.measure.standings import fastest_us
from tinysweep.measure.timing.checked import Conditions
from tinysweep.measure.timing.sampling import LONG_US, SLOW_US
from tinysweep.measure.timing.verdict import cost
from tinysweep.measure.workers.builder import Binary, Refusal
from tinysweep.measure.workers.group import Workers
from tinysweep.measure.workers.process import Failure

FINALISTS, MARGIN = 3, 1.15  # the sweep's short timings can misjudge this much
CPU_FINALISTS, CPU_MARGIN = 5, 1.4  # and more, where other tenants change the processor's speed from second to second
PREVIEW_FROM_US = 1e4  # of the default: a bad candidate is often a hundred times slower
CHEAP_US = 5e4
BEHIND, FAR_BEHIND = 1.5, 2
CANDIDATES_PER_BUILDER = 3  # in one turn of compiling, before the runner has its turn
COMPILING_SHARE = 0.95  # of a budget: the rest is for timing what has been compiled
CHECKED_LAUNCHES = 5
Report = Callable[[Measurement], None]


class OutOfTime(Exception):
    """Ends a strategy's work on a kernel. What it has measured stands."""


@dataclass(frozen=True)
class Setting:
    """What a sweeper is given."""

    device: str
    target: str
    probe: Probe
    cache: Cache
    kernel: Kernel
    case: Path
    twins: Sequence[Kernel] = ()  # every place where this kernel stands, its own first
    default: Measurement | None = None
    seconds: float | None = None
    earlier: Sequence[tuple[Kernel, Measurement]] = ()  # this strategy's best on the kernels before
    spent_s: float = 0  # its clock starts here, or where its own journal ends
    is_gguf: bool = False


class Screened(NamedTuple):
    """The most promising candidate that has had only a part of its grid launched."""

    candidate: Candidate
    built: Binary | None
    estimate_us: float


class Sweeper:
    def __init__(self, setting: Setting, workers: Workers, journal: Journal, note: Report, report: Report) -> None:
        """`note` hears of every row, and `report` of those that are not from the journal."""
        self.setting, self.kernel, self.limits = setting, setting.kernel, setting.probe.limits
        self.workers, self._journal, self._note, self._report = workers, journal, note, report
        self.notes: list[str] = []
        prefix = f"{self.kernel.index} "
        self.journalled = {k.removeprefix(prefix): v for k, v in journal.replayed.items() if k.startswith(prefix)}
        self.rows: dict[str, Measurement] = {}
        self._codes = {setting.default.code: DEFAULT} if setting.default and setting.default.code else {}
        self._leaders: dict[str, tuple[Candidate, Binary | None]] = {}  # the best few, by config
        self._screened: Screened | None = None
        self._best_us = float("inf")
        self.prebuilt: dict[str, Binary | Refusal | Failure | None] = {}  # by config
        self._started = time.monotonic() - max(
            [setting.spent_s, *(row["elapsed_s"] for row in self.journalled.values())]
        )

    @property
    def builders(self) -> int:
        return len(self.workers.builders)

    @property
    def width(self) -> int:
        """How many candidates keep the builders busy for one turn."""
        return CANDIDATES_PER_BUILDER * self.builders

    @property
    def elapsed_s(self) -> float:
        return time.monotonic() - self._started

    def axes(self, opts: Opts = ()) -> tuple[Axis, ...] | None:
        axes: tuple[Axis, ...] | None = self.workers.builders[0].call("axes", self.setting.case, opts)
        return axes

    def beam_moves(self, opts: Opts) -> list[Opts]:
        moves: list[Opts] = self.workers.builders[0].call("beam_moves", self.setting.case, opts)
        return moves

    def program(self, tiling: Tiling) -> Program | None:
        """What the tiling lowers to, if it builds."""
        built = self._binary(Candidate("", tiling), None)
        return built.program if built else None

    def _is_within(self, share: float = 1) -> bool:
        """Of its budget. Time is kept back for a full launch of the best screened candidate."""
        if self.setting.seconds is None:
            return True
        owed_us = self._screened.estimate_us if self._screened else 0
        owed_s = owed_us * (1 if owed_us >= SLOW_US else CHECKED_LAUNCHES) / 1e6
        return self.elapsed_s < share * (self.setting.seconds - min(owed_s, self.setting.seconds / 2))

    def measure(self, candidates: Iterable[Candidate]) -> list[Measurement]:
        """Raises OutOfTime when the budget ends first."""
        results, source = [], iter(candidates)
        while turn := list(islice(source, self.width)):
            fresh = [c for c in turn if c.config not in self.journalled and c.config not in self.rows]
            built = {c.config: self.prebuilt.pop(c.config) for c in fresh if c.config in self.prebuilt}
            built |= self._build([c for c in fresh if not isinstance(c.recipe, Invalid) and c.config not in built])
            for candidate in turn:
                if candidate.config in self.journalled:
                    self._keep(candidate, None, Measurement.model_validate(self.journalled.pop(candidate.config)))
                elif candidate.config not in self.rows:
                    self._try(candidate, built.get(candidate.config))
            if any(candidate.config not in self.rows for candidate in turn):
                raise OutOfTime
            results += [self.rows[candidate.config] for candidate in turn]
        return results

    def _build(self, candidates: Sequence[Candidate]) -> dict[str, Binary | Refusal | Failure | None]:
        default = self.setting.default
        flops = self.kernel.flops if default and cost(default) >= PREVIEW_FROM_US else 0
        known = frozenset(code for code, config in self._codes.items() if config == DEFAULT)
        tasks = [(self.setting.case, candidate.recipe, known, flops) for candidate in candidates]
        sure = 0 if self.rows or self.journalled else self.builders  # the first is always tried
        outcomes = self.workers.build(tasks[:sure])
        outcomes += self.workers.build(tasks[sure:], lambda: self._is_within(COMPILING_SHARE))
        return {candidate.config: outcome for candidate, outcome in zip(candidates, outcomes, strict=True)}

    def _conditions(self) -> Conditions:
        """Searches give up on whatever is far behind their own best; other strategies only on slow launches."""
        setting = self.setting
        overall_us = BEHIND * min(self._best_us, cost(setting.default) if setting.default else float("inf"))
        give_up_us = max(SLOW_US, overall_us)
        if setting.seconds is not None:
            give_up_us = min(FAR_BEHIND * self._best_us, max(CHEAP_US, overall_us))
        return Conditions(setting.cache, fastest_us(self.kernel, setting.probe, setting.cache), give_up_us)

    def _try(self, candidate: Candidate, built: Binary | Refusal | Failure | None) -> None:
        config = candidate.config
        if isinstance(candidate.recipe, Invalid):
            row = Measurement(config=config, status="invalid", detail=str(candidate.recipe))
        elif built is None or (self.rows and not self._is_within()):
            return
        elif isinstance(built, Failure):
            row = Measurement(config=config, status=built.status, detail=str(built))
        elif built.code in self._codes:
            row = Measurement(config=config, status="duplicate", detail=f"the same code as {self._codes[built.code]}")
        elif isinstance(built, Refusal):
            row = Measurement(config=config, status=built.status, detail=built.detail)
        else:
            row = self._launch(config, built, screen=True)
        self._record(candidate, built if isinstance(built, Binary) else None, row)

    def _launch(self, config: str, built: Binary, screen: bool) -> Measurement:
        conditions = self._conditions()
        task = (
            self.setting.case,
            config,
            built,
            conditions if screen else replace(conditions, give_up_us=float("inf")),
        )
        try:
            if screen and built.preview:
                estimate: float | Measurement = self.workers.runner.call("preview", *task)
                if isinstance(estimate, Measurement):
                    return estimate
                # A search cannot afford long launches, so only its last best gets one.
                if estimate > conditions.give_up_us or (self.setting.seconds is not None and estimate > LONG_US):
                    detail = f"1/{1 / built.preview.fraction:.0f} of its grid predicts about {duration(estimate)}"
                    return Measurement(config=config, status="too_slow", detail=detail, estimate_us=estimate)
            row: Measurement = self.workers.runner.call("measure", *task)
        except Failure as failure:
            return Measurement(config=config, status=failure.status, detail=str(failure))
        return row

    def _record(self, candidate: Candidate, built: Binary | None, row: Measurement) -> None:
        if row.status in ("compile_error", "crashed"):
            check_room()
        applied = built.detail if built and built.detail != candidate.config else ""
        update = {
            "kernel": self.kernel.index,
            "params": dict(candidate.params),
            "code": built.code if built else "",
            "arithmetic": candidate.recipe.arithmetic if isinstance(candidate.recipe, Program) else "plain",
            "detail": row.detail or applied,
            "elapsed_s": round(self.elapsed_s, 3),
        }
        row = row.model_copy(update=update)
        self._journal.add(f"{self.kernel.index} {row.config}", row.model_dump_json(exclude_defaults=True))
        self._keep(candidate, built, row)
        self._report(row)

    def _keep(self, candidate: Candidate, built: Binary | None, row: Measurement) -> None:
        self.rows[row.config] = row
        self._note(row)
        if row.code:
            self._codes.setdefault(row.code, row.config)
        default_us = cost(self.setting.default) if self.setting.default else float("inf")
        if row.status == "ok":
            if row.arithmetic == "plain":
                self._best_us = min(self._best_us, cost(row))
            self._leaders[row.config] = candidate, built
            self._leaders = {config: self._leaders[config] for config in self._finalists(self._leaders)}
        screened = row.status == "too_slow" and not row.checks and self.setting.seconds is not None
        if screened and cost(row) < (self._screened.estimate_us if self._screened else default_us):
            self._screened = Screened(candidate, built, cost(row))
        if self._screened and self._screened.estimate_us >= self._best_us:
            self._screened = None

    def _finalists(self, configs: Iterable[str]) -> list[str]:
        """Of each arithmetic, with a set-up and without: the best few, or one if launches are long or counts exact."""
        chosen: list[str] = []
        few, margin = (CPU_FINALISTS, CPU_MARGIN) if self.limits.language == "c" else (FINALISTS, MARGIN)
        ranked = sorted((self.rows[config] for config in configs), key=cost)
        kinds = {row.config: (row.arithmetic, row.setup_bytes is None) for row in ranked}
        for kind in dict.fromkeys(kinds.values()):
            best, *rest = (row for row in ranked if kinds[row.config] == kind)
            close = [row for row in rest if cost(row) <= margin * cost(best) and cost(best) < SLOW_US]
            most = 1 if best.instructions else few if cost(best) < LONG_US else 2
            chosen += [row.config for row in (best, *close)][:most]
        return chosen

    def _binary(self, candidate: Candidate, built: Binary | None) -> Binary | None:
        """A row from the journal has no binary, so it is built again."""
        assert isinstance(candidate.recipe, Tiling | Program)
        again = built or self.workers.build([(self.setting.case, candidate.recipe, frozenset())])[0]
        return again if isinstance(again, Binary) else None

    def finish(self, strategy: str) -> list[Entry]:
        """Launches the best screened candidate in full, and gives the finalists."""
        if self._screened:
            (candidate, built, _), self._screened = self._screened, None
            if built := self._binary(candidate, built):
                self._record(candidate, built, self._launch(candidate.config, built, screen=False))
        binaries = {config: self._binary(*leader) for config, leader in self._leaders.items()}
        return [
            Entry(strategy=strategy, measurement=self.rows[config], program=built.program)
            for config, built in binaries.items()
            if built
        ]


def prebuild(wanted: Sequence[tuple[Sweeper, Candidate]]) -> None:
    """Compiles several kernels' candidates side by side."""
    if fresh := [(sweeper, each) for sweeper, each in wanted if each.config not in sweeper.journalled]:
        tasks = [(sweeper.setting.case, each.recipe, frozenset[str]()) for sweeper, each in fresh]
        for (sweeper, each), built in zip(fresh, fresh[0][0].workers.build(tasks), strict=True):
            sweeper.prebuilt[each.config] = built
