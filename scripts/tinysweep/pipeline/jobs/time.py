"""Times each kernel's finalists against the default and the peer, and each region's against its parts."""

import logging
from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass
from math import inf
from pathlib import Path
from typing import Any

from tinysweep.config.devices import TimingSettings
from tinysweep.core.candidate import Tiling
from tinysweep.core.errors import check_room
from tinysweep.core.program import Program
from tinysweep.core.records import (
    DEFAULT,
    PARTS,
    Entry,
    Kernel,
    KernelTiming,
    Measurement,
    Peers,
    Probe,
    Region,
    Regions,
    Rounds,
    Schedule,
    Sweep,
)
from tinysweep.measure.journal import Journal
from tinysweep.measure.standings import fastest_us
from tinysweep.measure.sweeper import CPU_MARGIN
from tinysweep.measure.timing.checked import Conditions
from tinysweep.measure.timing.finalists import Finalists
from tinysweep.measure.timing.sampling import MINOR
from tinysweep.measure.timing.verdict import cost, judge
from tinysweep.measure.workers.builder import Binary
from tinysweep.measure.workers.group import Workers
from tinysweep.measure.workers.process import surviving
from tinysweep.pipeline.freshness import kept, spec_of
from tinysweep.pipeline.jobs.device import case_folders, workers_for

BRIEF_US = 200  # below this, waking threads can cost more than they gain
COLD_FROM_S = 0.1  # of `final_seconds`: a cold time's evictions alone can take longer
NO_PROGRAM = Program(source="", launches=())
log = logging.getLogger(__name__)


def _memory_bound(kernel: Kernel, probe: Probe) -> bool:
    peak = probe.peak_gflops.get(probe.peak_name(kernel.dtype)) or probe.peak_gflops.get("float32")
    return bool(peak and probe.bandwidth_gbps and kernel.bytes / probe.bandwidth_gbps > kernel.flops / peak)


@dataclass(frozen=True)
class Final:
    workers: Workers
    probe: Probe
    schedule: Schedule
    cases: Mapping[int, Path]
    peers: Peers
    timing: TimingSettings

    def _build(self, entries: Sequence[Entry]) -> list[Any]:
        self.workers.runner.start()
        return self.workers.build([(self.cases[e.measurement.kernel or 0], e.program, frozenset()) for e in entries])

    def final_rounds(
        self, kernel: Kernel, entries: Sequence[Entry], share: float, parts: Sequence[Entry] = ()
    ) -> KernelTiming:
        """A region's `parts` are its kernels' winners. Together they become its first entry."""
        if self.probe.unit == "instructions":  # they have passed every check, and would only count the same again
            return KernelTiming(kernel=kernel.index, entries=tuple(entries), **judge(entries, 0)._asdict())
        builds = self._build([*parts, *entries])
        if parts:
            own, row = builds[: len(parts)], Measurement(kernel=kernel.index, config=PARTS, status="ok")
            failed = [built for built in own if not isinstance(built, Binary)]
            builds[: len(parts)] = failed[:1] or [Binary(NO_PROGRAM, b"", "", parts=tuple(own))]
            entries = [Entry(strategy=PARTS, measurement=row, program=NO_PROGRAM), *entries]
        binaries: dict[int, Binary] = {}
        lost: dict[object, Measurement] = {}
        for place, built in enumerate(builds):
            if isinstance(built, Binary):
                binaries[place] = built
            else:
                check_room()
                lost[place] = Measurement(config="", status=built.status, detail=getattr(built, "detail", str(built)))
        cache, case = self.timing.cache, self.cases[kernel.index]
        brief = any(cost(e.measurement) < BRIEF_US and e.program.launches[0].call != "once" for e in entries[:1])
        with_stock = len(self.schedule.kernels) == 1 or brief
        repays = share >= MINOR and self.timing.final_seconds >= COLD_FROM_S
        with_cold = cache == "warm" and not parts and repays and _memory_bound(kernel, self.probe)
        conditions, peers = Conditions(cache, fastest_us(kernel, self.probe, cache)), self.peers.kernels

        def attempt(lost: dict[object, Measurement]) -> Any:
            extras = with_stock, with_cold, self.schedule.is_its_kernel
            finalists = Finalists(kernel, entries, binaries, lost, peers.get(kernel.index, ()), *extras)
            seconds = self.timing.final_seconds
            return self.workers.runner.call("final_rounds", case, finalists, conditions, seconds, share)

        timing: KernelTiming = surviving(attempt, lost)
        return timing

    def untimed(self, kernel: Kernel, default: Sweep) -> KernelTiming:
        """Where nothing runs, nothing wins, and the default stands for the kernel."""
        [row] = (row for row in default.measurements if row.kernel == kernel.index)
        entry = Entry(strategy=DEFAULT, measurement=row, program=NO_PROGRAM)
        if row.status == "compiled":
            [built] = self.workers.build([(self.cases[kernel.index], Tiling(None), frozenset())])
            entry = entry.model_copy(update={"program": built.program}) if isinstance(built, Binary) else entry
        return KernelTiming(kernel=kernel.index, entries=(entry,), winner=None, relaxed_winner=None)

    def parts(self, region: Region, entries: Sequence[Entry], timed: Mapping[int, KernelTiming]) -> list[Entry]:
        """Its kernels' winners, if any of its own finalists has a chance against them."""
        timings = [timed[self.schedule.kernels[place].same_as] for place in region.kernels]
        winners = [timing.entries[timing.winner] for timing in timings if timing.winner is not None]
        limit_us = CPU_MARGIN * sum(cost(entry.measurement) for entry in winners)
        has_chance = any(cost(entry.measurement) < limit_us for entry in entries)
        return winners if has_chance and len(winners) == len(timings) and self.probe.unit == "time" else []


def _shares(schedule: Schedule, every: Sequence[Kernel], entries: Mapping[int, Sequence[Entry]]) -> dict[int, float]:
    """Each distinct kernel's or region's part of the tuned model's time, as far as the sweeps tell."""
    times = dict.fromkeys(entries, 0.0)
    for kernel in every:
        times[kernel.same_as] += min((each.measurement.time_us or 0 for each in entries[kernel.same_as]), default=0)
    whole_us = sum(times[index] for index in {kernel.same_as for kernel in schedule.kernels})
    return {index: time_us / (whole_us or 1) for index, time_us in times.items()}


def time(
    probe: Probe,
    schedule: Schedule,
    cases: Path,
    regions: Regions | None,
    region_cases: Path | None,
    sweeps: list[Sweep],
    peers: Peers,
    timing: TimingSettings,
    journal: Path,
    key: str = "",
    mem_mb: float = inf,
) -> Rounds:
    """The default's sweep comes first."""
    spec = spec_of(key, probe, schedule, peers, *sweeps)
    if record := kept(Rounds, journal, spec):
        return record
    every = (*schedule.kernels, *(regions.regions if regions else ()))
    distinct = [kernel for kernel in every if kernel.same_as == kernel.index]
    entries = {k.index: [e for s in sweeps for e in s.finalists if e.measurement.kernel == k.index] for k in distinct}
    shares, timed = _shares(schedule, every, entries), dict[int, KernelTiming]()
    with workers_for(probe, timing, mem_mb) as workers, closing(Journal(journal, spec)) as steps:
        final = Final(workers, probe, schedule, case_folders(schedule, cases, regions, region_cases), peers, timing)
        for kernel in distinct:
            own = entries[index := kernel.index]
            parts = final.parts(kernel, own, timed) if isinstance(kernel, Region) else []
            if (done := steps.replayed.get(str(index))) is not None:
                timed[index] = KernelTiming.model_validate(done)
            elif isinstance(kernel, Region) and not parts:
                continue
            elif probe.unit == "none":
                timed[index] = final.untimed(kernel, sweeps[0])
            else:
                log.info("... %s (%d of %d)", kernel.title, distinct.index(kernel) + 1, len(distinct))
                timed[index] = final.final_rounds(kernel, own, shares[index], parts)
                steps.add(str(index), timed[index].model_dump_json())
    return Rounds(spec=spec, strategies=tuple(sweep.strategy for sweep in sweeps), kernels=tuple(timed.values()))
