"""Times each kernel's finalists against the default and the peer in a fresh process, and then the workload whole."""

import logging
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from typing import Any

from tinysweep.candidate import Tiling
from tinysweep.errors import UserError
from tinysweep.jobs.stages.crews import crew_for
from tinysweep.measure.bench import fastest_us
from tinysweep.measure.builder import Binary
from tinysweep.measure.contest import STOCK, Field
from tinysweep.measure.crew import Crew
from tinysweep.measure.journal import Journal
from tinysweep.measure.process import Failure
from tinysweep.measure.trial import Conditions, spent
from tinysweep.measure.verdict import cost, judge
from tinysweep.measure.whole import PEER, Teams
from tinysweep.pipeline.fingerprints import digest
from tinysweep.pipeline.spec import Spec
from tinysweep.program import Frozen, Program
from tinysweep.records import DEFAULT, Entry, Kernel, KernelTiming, Measurement, Probe, Schedule, Sweep, Timing

TUNED, RELAXED, BY_STRATEGY = "tuned", "relaxed", "with "
log = logging.getLogger(__name__)


class Contested(Frozen):
    timing: KernelTiming
    stock: Measurement | None


def _surviving(attempt: Callable[[dict[object, Measurement]], Any], lost: dict[object, Measurement]) -> Any:
    """Whoever costs the worker its life gets a row that says so, and the rest start again without them."""
    while True:
        try:
            return attempt(lost)
        except Failure as failure:
            if failure.subject is None or failure.subject in lost:
                raise UserError(f"the final timing failed: {failure}") from None
            name = failure.subject if isinstance(failure.subject, str) else ""
            lost[failure.subject] = Measurement(config=name, status=failure.status, detail=str(failure))


def _memory_bound(kernel: Kernel, probe: Probe) -> bool:
    peak = probe.peak_gflops.get(kernel.dtype) or probe.peak_gflops.get("float32")
    return bool(peak and probe.bandwidth_gbps and kernel.bytes / probe.bandwidth_gbps > kernel.flops / peak)


def _picks(timing: KernelTiming, strategies: Sequence[str]) -> dict[str, int | None]:
    """The entry that each line-up uses for this kernel."""
    usable = [
        p for p, e in enumerate(timing.entries) if e.measurement.status == "ok" and e.program.arithmetic == "plain"
    ]

    def best(strategy: str) -> int | None:
        own = (place for place in usable if timing.entries[place].strategy == strategy)
        return min(own, key=lambda place: cost(timing.entries[place].measurement), default=None)

    others = {BY_STRATEGY + s: best(DEFAULT) if best(s) is None else best(s) for s in strategies if s != DEFAULT}
    return {TUNED: timing.winner, RELAXED: timing.relaxed_winner, DEFAULT: best(DEFAULT), **others}


class Final:
    def __init__(self, spec: Spec, crew: Crew) -> None:
        assert spec.timing is not None
        self._spec, self._crew, self._timing = spec, crew, spec.timing
        self._probe = Probe.load(spec.layout.probe(spec.device))
        self.schedule = Schedule.load(spec.layout.schedule(spec.device, spec.workload))
        self._cases = spec.layout.cases(spec.device, spec.workload)

    def _build(self, entries: Sequence[Entry]) -> list[Any]:
        self._crew.runner.start()
        return self._crew.build([(self._cases / str(e.measurement.kernel), e.program, frozenset()) for e in entries])

    def contest(self, kernel: Kernel, entries: Sequence[Entry]) -> Contested:
        if self._probe.unit == "instructions":  # they have passed every check, and would only count the same again
            timing = KernelTiming(kernel=kernel.index, entries=tuple(entries), **judge(entries, 0)._asdict())
            return Contested(timing=timing, stock=None)
        binaries: dict[int, Binary] = {}
        lost: dict[object, Measurement] = {}
        for place, built in enumerate(self._build(entries)):
            if isinstance(built, Binary):
                binaries[place] = built
            else:
                lost[place] = Measurement(config="", status=built.status, detail=getattr(built, "detail", str(built)))
        cache, case = self._timing.cache, self._cases / str(kernel.index)
        with_stock, with_cold = len(self.schedule.kernels) == 1, cache == "warm" and _memory_bound(kernel, self._probe)
        conditions = Conditions(cache, fastest_us(kernel, self._probe, cache))

        def attempt(lost: dict[object, Measurement]) -> Any:
            field = Field(kernel, entries, binaries, lost, with_stock, with_cold)
            return self._crew.runner.call("contest", case, field, conditions, self._timing.final_seconds)

        timing, stock = _surviving(attempt, lost)
        if lost:
            self._crew.check_room()
        return Contested(timing=timing, stock=stock)

    def untimed(self, kernel: Kernel, default: Sweep) -> Contested:
        """Where nothing runs, nothing wins, and the default stands for the kernel."""
        [row] = (row for row in default.measurements if row.kernel == kernel.index)
        entry = Entry(strategy=DEFAULT, measurement=row, program=Program(source="", launches=()))
        if row.status == "compiled":
            [built] = self._crew.build([(self._cases / str(kernel.index), Tiling(None), frozenset())])
            entry = entry.model_copy(update={"program": built.program}) if isinstance(built, Binary) else entry
        timing = KernelTiming(kernel=kernel.index, entries=(entry,), winner=None, relaxed_winner=None)
        return Contested(timing=timing, stock=None)

    def whole(self, contests: Mapping[int, Contested]) -> dict[str, Measurement]:
        timings = [contests[kernel.same_as].timing for kernel in self.schedule.kernels]
        picks = [_picks(timing, self._spec.strategies) for timing in timings]
        teams = {
            name: [
                timing.entries[place]
                for timing, pick in zip(timings, picks, strict=True)
                if (place := pick[name]) is not None
            ]
            for name in picks[0]
        }
        teams = {name: team for name, team in teams.items() if len(team) == len(timings)}
        # One kernel is the whole, and has just been timed. But an ONNX file has a peer of its own.
        if len(timings) == 1 and self.schedule.kind != "onnx":
            rest = {PEER: timings[0].peer, STOCK: contests[timings[0].kernel].stock}
            return {name: team[0].measurement for name, team in teams.items()} | {k: v for k, v in rest.items() if v}
        entries = {entry.measurement.code: entry for team in teams.values() for entry in team}
        binaries = dict(zip(entries, self._build(list(entries.values())), strict=True))
        if not all(isinstance(built, Binary) for built in binaries.values()):
            raise UserError("a kernel that has just been timed no longer builds")
        line_ups = {name: tuple(entry.measurement.code for entry in team) for name, team in teams.items()}
        peer_times = [{row.config: cost(row) for row in timing.peers} for timing in timings]
        model = self._spec.layout.model(self._spec.device, self._spec.workload)

        def attempt(lost: dict[object, Measurement]) -> Any:
            orders = Teams(self.schedule, line_ups, binaries, peer_times, lost), model, self._cases
            return self._crew.runner.call("whole", *orders, self._timing.cache, self._timing.final_seconds)

        rows: dict[str, Measurement] = _surviving(attempt, {})
        return rows


def run(spec: Spec) -> None:
    layout, device, workload = spec.layout, spec.device, spec.workload
    sweeps = [Sweep.load(layout.sweep(device, workload, strategy)) for strategy in spec.strategies]
    finalists = [entry for sweep in sweeps for entry in sweep.finalists]
    record, contests = layout.timing(device, workload), dict[int, Contested]()
    # The same settings can give other finalists, when a sweep has been run again.
    heading = digest(spec.digest, *(entry.model_dump_json() for entry in finalists))
    with crew_for(spec) as crew, closing(Journal(layout.journal(record), heading)) as journal:
        final = Final(spec, crew)
        for kernel in (kernel for kernel in final.schedule.kernels if kernel.same_as == kernel.index):
            if (done := journal.replayed.get(str(kernel.index))) is not None:
                contests[kernel.index] = Contested.model_validate(done)
                continue
            if spec.device_def.compile_only:
                contests[kernel.index] = final.untimed(kernel, sweeps[0])
                continue
            entries = [entry for entry in finalists if entry.measurement.kernel == kernel.index]
            log.info("  %s %s, kernel %d: timing %d finalists", device, workload, kernel.index, len(entries))
            contests[kernel.index] = final.contest(kernel, entries)
            journal.add(str(kernel.index), contests[kernel.index].model_dump_json())
        whole = {} if spec.device_def.compile_only else final.whole(contests)
    if (tuned := whole.get(TUNED)) and (tuned.time_us or tuned.instructions):
        log.info("  %s %s, run whole: %s", device, workload, spent(tuned))
    relaxed = any(each.timing.relaxed_winner != each.timing.winner for each in contests.values())
    Timing(
        spec=spec.digest,
        device=device,
        workload=workload,
        kernels=tuple(each.timing for each in contests.values()),
        tuned=tuned,
        relaxed=whole.get(RELAXED) if relaxed else None,
        default=whole.get(DEFAULT),
        stock=whole.get(STOCK),
        peer=whole.get(PEER),
        by_strategy={
            name.removeprefix(BY_STRATEGY): row for name, row in whole.items() if name.startswith(BY_STRATEGY)
        },
    ).save(record)
