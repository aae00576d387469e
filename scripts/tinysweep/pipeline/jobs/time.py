"""Times each kernel's finalists against the default and the peer in a fresh process, and then the workload whole."""

import logging
from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass
from math import inf
from pathlib import Path
from typing import Any

from tinysweep.config.devices import TimingSettings
from tinysweep.core.candidate import Tiling
from tinysweep.core.errors import UserError, check_room
from tinysweep.core.program import Program
from tinysweep.core.records import (
    DEFAULT,
    Entry,
    Kernel,
    KernelTiming,
    Measurement,
    Peers,
    Probe,
    Schedule,
    Sweep,
    Timing,
)
from tinysweep.measure.journal import Journal
from tinysweep.measure.sweeper import fastest_us
from tinysweep.measure.timing.checked import Conditions, spent
from tinysweep.measure.timing.finalists import STOCK, Finalists
from tinysweep.measure.timing.verdict import cost, judge
from tinysweep.measure.timing.whole import PEER, LineUps
from tinysweep.measure.workers.builder import Binary
from tinysweep.measure.workers.group import Workers
from tinysweep.measure.workers.process import surviving
from tinysweep.pipeline.freshness import kept, spec_of
from tinysweep.pipeline.jobs.device import workers_for

TUNED, RELAXED, BY_STRATEGY = "tuned", "relaxed", "with "
BRIEF_US = 200  # below this, waking threads can cost more than they gain
log = logging.getLogger(__name__)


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


@dataclass(frozen=True)
class Final:
    workers: Workers
    probe: Probe
    schedule: Schedule
    cases: Path
    peers: Peers
    timing: TimingSettings

    def _build(self, entries: Sequence[Entry]) -> list[Any]:
        self.workers.runner.start()
        return self.workers.build([(self.cases / str(e.measurement.kernel), e.program, frozenset()) for e in entries])

    def final_rounds(self, kernel: Kernel, entries: Sequence[Entry], share: float) -> KernelTiming:
        if self.probe.unit == "instructions":  # they have passed every check, and would only count the same again
            return KernelTiming(kernel=kernel.index, entries=tuple(entries), **judge(entries, 0)._asdict())
        binaries: dict[int, Binary] = {}
        lost: dict[object, Measurement] = {}
        for place, built in enumerate(self._build(entries)):
            if isinstance(built, Binary):
                binaries[place] = built
            else:
                check_room()
                lost[place] = Measurement(config="", status=built.status, detail=getattr(built, "detail", str(built)))
        cache, case = self.timing.cache, self.cases / str(kernel.index)
        brief = any(cost(e.measurement) < BRIEF_US and e.program.launches[0].call != "once" for e in entries[:1])
        with_stock = len(self.schedule.kernels) == 1 or brief
        with_cold = cache == "warm" and _memory_bound(kernel, self.probe)
        conditions = Conditions(cache, fastest_us(kernel, self.probe, cache))

        def attempt(lost: dict[object, Measurement]) -> Any:
            finalists = Finalists(
                kernel, entries, binaries, lost, self.peers.kernels[kernel.index], with_stock, with_cold
            )
            return self.workers.runner.call(
                "final_rounds", case, finalists, conditions, self.timing.final_seconds, share
            )

        timing: KernelTiming = surviving(attempt, lost)
        return timing

    def untimed(self, kernel: Kernel, default: Sweep) -> KernelTiming:
        """Where nothing runs, nothing wins, and the default stands for the kernel."""
        [row] = (row for row in default.measurements if row.kernel == kernel.index)
        entry = Entry(strategy=DEFAULT, measurement=row, program=Program(source="", launches=()))
        if row.status == "compiled":
            [built] = self.workers.build([(self.cases / str(kernel.index), Tiling(None), frozenset())])
            entry = entry.model_copy(update={"program": built.program}) if isinstance(built, Binary) else entry
        return KernelTiming(kernel=kernel.index, entries=(entry,), winner=None, relaxed_winner=None)

    def whole(
        self, model: Path, timed: Mapping[int, KernelTiming], strategies: Sequence[str]
    ) -> dict[str, Measurement]:
        timings = [timed[kernel.same_as] for kernel in self.schedule.kernels]
        picks = [_picks(timing, strategies) for timing in timings]
        chosen = {
            name: [
                timing.entries[place]
                for timing, pick in zip(timings, picks, strict=True)
                if (place := pick[name]) is not None
            ]
            for name in picks[0]
        }
        chosen = {name: used for name, used in chosen.items() if len(used) == len(timings)}
        if self.schedule.is_its_kernel:
            rest = {PEER: timings[0].peer, STOCK: timings[0].stock}
            return {name: used[0].measurement for name, used in chosen.items()} | {k: v for k, v in rest.items() if v}
        entries = {entry.measurement.code: entry for used in chosen.values() for entry in used}
        binaries = dict(zip(entries, self._build(list(entries.values())), strict=True))
        if not all(isinstance(built, Binary) for built in binaries.values()):
            raise UserError("a kernel that has just been timed no longer builds")
        line_ups = {name: tuple(entry.measurement.code for entry in used) for name, used in chosen.items()}

        def attempt(lost: dict[object, Measurement]) -> Any:
            orders = LineUps(self.schedule, line_ups, binaries, self.peers, lost), model, self.cases
            return self.workers.runner.call("whole", *orders, self.timing.cache, self.timing.final_seconds)

        rows: dict[str, Measurement] = surviving(attempt, {})
        return rows


def _shares(schedule: Schedule, entries: Mapping[int, Sequence[Entry]]) -> dict[int, float]:
    """Each distinct kernel's part of the tuned model's time, as far as the sweeps tell."""
    times = dict.fromkeys(entries, 0.0)
    for kernel in schedule.kernels:
        times[kernel.same_as] += min((each.measurement.time_us or 0 for each in entries[kernel.same_as]), default=0)
    return {index: time_us / (sum(times.values()) or 1) for index, time_us in times.items()}


def time(
    probe: Probe,
    schedule: Schedule,
    model: Path,
    cases: Path,
    sweeps: list[Sweep],
    peers: Peers,
    timing: TimingSettings,
    journal: Path,
    key: str = "",
    mem_mb: float = inf,
) -> Timing:
    """The default's sweep comes first."""
    spec, subject = spec_of(key, probe, schedule, peers, *sweeps), f"{probe.device} {schedule.workload}"
    if record := kept(Timing, journal, spec):
        return record
    distinct = [kernel for kernel in schedule.kernels if kernel.same_as == kernel.index]
    entries = {k.index: [e for s in sweeps for e in s.finalists if e.measurement.kernel == k.index] for k in distinct}
    shares, timed = _shares(schedule, entries), dict[int, KernelTiming]()
    with workers_for(probe, timing, mem_mb) as workers, closing(Journal(journal, spec)) as steps:
        final = Final(workers, probe, schedule, cases, peers, timing)
        for kernel in distinct:
            if (done := steps.replayed.get(str(index := kernel.index))) is not None:
                timed[index] = KernelTiming.model_validate(done)
            elif probe.unit == "none":
                timed[index] = final.untimed(kernel, sweeps[0])
            else:
                log.info("  %s, kernel %d: timing %d finalists", subject, index, len(entries[index]))
                timed[index] = final.final_rounds(kernel, entries[index], shares[index])
                steps.add(str(index), timed[index].model_dump_json())
        whole = {} if probe.unit == "none" else final.whole(model, timed, [sweep.strategy for sweep in sweeps])
    if (tuned := whole.get(TUNED)) and (tuned.time_us or tuned.instructions):
        log.info("  %s, run whole: %s", subject, spent(tuned))
    return Timing(
        spec=spec,
        device=probe.device,
        workload=schedule.workload,
        kernels=tuple(timed.values()),
        tuned=tuned,
        relaxed=whole.get(RELAXED) if any(each.relaxed_winner != each.winner for each in timed.values()) else None,
        default=whole.get(DEFAULT),
        stock=whole.get(STOCK),
        peer=whole.get(PEER),
        peers=peers.whole,
        by_strategy={
            name.removeprefix(BY_STRATEGY): row for name, row in whole.items() if name.startswith(BY_STRATEGY)
        },
    )
