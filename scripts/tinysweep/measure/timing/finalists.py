"""The final timing of one kernel: its finalists, the default and the peer, verified again and interleaved."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

from tinysweep.core.records import DEFAULT, Entry, Kernel, KernelTiming, Measurement
from tinysweep.core.stats import FEW_SAMPLES
from tinysweep.devices.launcher import Batch, Call, Launcher
from tinysweep.graph.ast import numpy_dtype
from tinysweep.measure.timing.checked import REJECTIONS, CheckedProgram, Conditions, Watched, rejection
from tinysweep.measure.timing.peers import Job, build_peers, fastest, samplers_of, shortlist
from tinysweep.measure.timing.rounds import interleave
from tinysweep.measure.timing.sampling import FAR_BEHIND, LONG_US, Sampler, StoppingRule
from tinysweep.measure.timing.verdict import cost, judge
from tinysweep.measure.verify.buffers import NAN_BYTES, KernelBuffers
from tinysweep.measure.verify.cases import REAL
from tinysweep.measure.workers.builder import Binary
from tinysweep.measure.workers.worker import announce
from tinysweep.peers.layers import Stage
from tinysweep.peers.library import Library

STOCK = "stock"
LONGEST_STOCK_US = 2e7  # one thread is no baseline for so much work, and takes longer than all the other contenders


@dataclass(frozen=True)
class Finalists:
    """Who takes part. Entries go by their places, and peers by their names."""

    kernel: Kernel
    entries: Sequence[Entry]
    binaries: Mapping[int, Binary]
    lost: Mapping[object, Measurement]  # those that failed to build, or cost a worker its life
    peers: Sequence[Measurement]  # from their tryouts
    with_stock: bool
    with_cold: bool
    with_energy: bool = False  # where this kernel is the whole workload


def stock_batch(launcher: Launcher, calls: Sequence[Call], default_us: float) -> Batch | None:
    return launcher.stock_batch(calls) if default_us * launcher.limits.units < LONGEST_STOCK_US else None


def own_stage(held: KernelBuffers, kernel: Kernel) -> Stage:
    assert kernel.problem is not None
    start, buffers = held.data[REAL].start, held.case.ast.buffers
    return Stage(kernel.problem, {slot: data.view(numpy_dtype(buffers[slot].dtype)) for slot, data in start.items()})


def own_job(held: KernelBuffers, kernel: Kernel) -> Job:
    assert kernel.problem is not None
    return Job([own_stage(held, kernel)], {0: held.data[REAL].expected[kernel.problem.out.buffer].values})


class FinalRounds:
    def __init__(self, held: KernelBuffers, finalists: Finalists, conditions: Conditions, rule: StoppingRule) -> None:
        self._held, self._finalists, self._conditions, self._rule = held, finalists, conditions, rule
        self._checked: dict[int, CheckedProgram] = {}
        self._failed = dict(finalists.lost)
        self._throttled = False

    def _check(self, place: int, check: Callable[[CheckedProgram], object]) -> None:
        announce(place)
        try:
            if place not in self._checked:
                self._checked[place] = CheckedProgram(self._held, self._finalists.binaries[place], self._conditions)
            check(self._checked[place])
        except REJECTIONS as error:
            self._failed[place] = rejection(self._finalists.entries[place].measurement.config, error)
            self._checked.pop(place, None)

    def _entries(self) -> list[Entry]:
        entries = []
        for place, entry in enumerate(self._finalists.entries):
            swept, checked = entry.measurement, self._checked.get(place)
            row = checked.result(swept.config, self._throttled) if checked else self._failed[place]
            kept = {name: getattr(swept, name) for name in ("kernel", "config", "arithmetic", "params", "code")}
            update = {**kept, "detail": row.detail or swept.detail}
            entries.append(entry.model_copy(update={"measurement": row.model_copy(update=update)}))
        return entries

    def _stock(self) -> Sampler | None:
        checked = self._checked.get(0)
        if (
            not self._finalists.with_stock
            or STOCK in self._failed
            or not checked
            or self._finalists.entries[0].strategy != DEFAULT
        ):
            return None
        calls, default = checked.loaded.calls(self._held.buffers), self._finalists.entries[0].measurement
        batch = stock_batch(self._held.launcher, calls, default.time_us or 0)
        if batch is None:
            return None
        return replace(checked.sampler, batch=Watched(batch, self._held.launcher.limits.units), samples=[])

    def _cold(self, winner: int) -> Measurement:
        checked = self._checked[winner]
        self._held.prepare((), REAL, NAN_BYTES)
        sampler = replace(checked.sampler, cache="cold", repeats=1, samples=[])
        rule = replace(self._rule, sample_us=100, fewest=FEW_SAMPLES, most=20)  # an eviction may take 0.1 s
        throttled = interleave(self._held.launcher, {winner: sampler}, rule)
        return self._entries()[winner].measurement.model_copy(update=sampler.fields(throttled, 0))

    def _verify(self, place: int) -> None:
        swept = self._finalists.entries[place].measurement
        plain = (entry.measurement for entry in self._finalists.entries if entry.program.arithmetic == "plain")
        if (swept.time_us or 0) >= max(LONG_US, FAR_BEHIND * min(map(cost, plain), default=0)):
            self._check(place, lambda checked: checked.adopt(swept))
            return
        self._check(place, CheckedProgram.check_real)
        if place in self._checked and not self._checked[place].slow:
            self._check(place, CheckedProgram.check_further)

    def run(self, libraries: Sequence[Library]) -> KernelTiming:
        finalists, peers = self._finalists, []
        for place in sorted(finalists.binaries.keys() - self._failed.keys()):
            self._verify(place)
        if ways := shortlist(finalists.peers):
            job = own_job(self._held, finalists.kernel)
            peers = list(build_peers(self._held.launcher, libraries, job, self._conditions.cache, finalists.lost, ways))
        stock = self._stock()
        contenders: dict[object, Sampler] = {place: checked.sampler for place, checked in self._checked.items()}
        contenders |= samplers_of(peers)
        contenders |= {STOCK: stock} if stock else {}
        self._held.prepare((), REAL, NAN_BYTES)
        self._throttled = interleave(self._held.launcher, contenders, self._rule)
        unchecked = {place for place, checked in self._checked.items() if checked.slow}
        for place in self._checked.keys() - unchecked:
            self._check(place, CheckedProgram.check_again)
        # A slow kernel gets the further data sets only if it would win.
        while leaders := unchecked & set((verdict := judge(self._entries(), self._held.launcher.resolution))[:3]):
            unchecked.remove(place := leaders.pop())
            self._check(place, CheckedProgram.check_further)
        cold = self._finalists.with_cold and verdict.winner is not None and not self._checked[verdict.winner].slow
        timed = stock and Measurement(config=STOCK, status="ok", **stock.fields(self._throttled, 0))
        entries = self._entries()
        if finalists.with_energy and verdict.winner is not None:
            code = entries[verdict.winner].measurement.code  # the whole workload's row is the first with this program
            place = next(place for place in sorted(self._checked) if entries[place].measurement.code == code)
            row = self._checked[place].sampler.with_energy(entries[place].measurement)
            entries[place] = entries[place].model_copy(update={"measurement": row})
        return KernelTiming(
            kernel=self._finalists.kernel.index,
            entries=tuple(entries),
            peers=tuple(finalists.peers),
            peer=fastest(peers, self._throttled, finalists.with_energy),
            cold=self._cold(verdict.winner) if cold and verdict.winner is not None else None,
            stock=timed or self._failed.get(STOCK),
            **verdict._asdict(),
        )
