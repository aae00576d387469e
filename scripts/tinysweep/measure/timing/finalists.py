"""The final timing of one kernel: its finalists, the default and the peer, verified again and interleaved."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

from tinysweep.core.records import DEFAULT, Entry, Kernel, KernelTiming, Measurement
from tinysweep.graph.ast import numpy_dtype
from tinysweep.measure.timing.checked import REJECTIONS, Conditions, Trial, Watched, rejection
from tinysweep.measure.timing.peers import Job, build_peers, fastest, samplers_of, shortlist
from tinysweep.measure.timing.rounds import interleave
from tinysweep.measure.timing.sampling import FAR_BEHIND, LONG_US, Rule, Sampler
from tinysweep.measure.timing.verdict import cost, judge
from tinysweep.measure.verify.buffers import NAN_BYTES, Rig
from tinysweep.measure.verify.cases import REAL
from tinysweep.measure.workers.builder import Binary
from tinysweep.measure.workers.worker import announce
from tinysweep.peers.layers import Stage
from tinysweep.peers.library import Library

STOCK = "stock"


@dataclass(frozen=True)
class Field:
    """Who takes part. Entries go by their places, and peers by their names."""

    kernel: Kernel
    entries: Sequence[Entry]
    binaries: Mapping[int, Binary]
    lost: Mapping[object, Measurement]  # those that failed to build, or cost a worker its life
    peers: Sequence[Measurement]  # from their tryouts
    with_stock: bool
    with_cold: bool


def own_stage(rig: Rig, kernel: Kernel) -> Stage:
    assert kernel.problem is not None
    start, buffers = rig.data[REAL].start, rig.case.ast.buffers
    return Stage(kernel.problem, {slot: data.view(numpy_dtype(buffers[slot].dtype)) for slot, data in start.items()})


def own_job(rig: Rig, kernel: Kernel) -> Job:
    assert kernel.problem is not None
    return Job([own_stage(rig, kernel)], {0: rig.data[REAL].expected[kernel.problem.out.buffer].values})


class Contest:
    def __init__(self, rig: Rig, field: Field, conditions: Conditions, rule: Rule) -> None:
        self._rig, self._field, self._conditions, self._rule = rig, field, conditions, rule
        self._trials: dict[int, Trial] = {}
        self._failed = dict(field.lost)
        self._throttled = False

    def _check(self, place: int, check: Callable[[Trial], object]) -> None:
        announce(place)
        try:
            if place not in self._trials:
                self._trials[place] = Trial(self._rig, self._field.binaries[place], self._conditions)
            check(self._trials[place])
        except REJECTIONS as error:
            self._failed[place] = rejection(self._field.entries[place].measurement.config, error)
            self._trials.pop(place, None)

    def _entries(self) -> list[Entry]:
        entries = []
        for place, entry in enumerate(self._field.entries):
            swept, trial = entry.measurement, self._trials.get(place)
            row = trial.result(swept.config, self._throttled) if trial else self._failed[place]
            kept = {name: getattr(swept, name) for name in ("kernel", "config", "arithmetic", "params", "code")}
            update = {**kept, "detail": row.detail or swept.detail}
            entries.append(entry.model_copy(update={"measurement": row.model_copy(update=update)}))
        return entries

    def _stock(self) -> Sampler | None:
        trial = self._trials.get(0)
        if (
            not self._field.with_stock
            or STOCK in self._failed
            or not trial
            or self._field.entries[0].strategy != DEFAULT
        ):
            return None
        batch = self._rig.launcher.stock_batch(trial.loaded.calls(self._rig.buffers))
        if batch is None:
            return None
        return replace(trial.sampler, batch=Watched(batch, self._rig.launcher.limits.units), samples=[])

    def _cold(self, winner: int) -> Measurement:
        trial = self._trials[winner]
        self._rig.prepare((), REAL, NAN_BYTES)
        sampler = replace(trial.sampler, cache="cold", repeats=1, samples=[])
        throttled = interleave(self._rig.launcher, {winner: sampler}, replace(self._rule, sample_us=100, most=20))
        return self._entries()[winner].measurement.model_copy(update=sampler.fields(throttled, 0))

    def _verify(self, place: int) -> None:
        swept = self._field.entries[place].measurement
        plain = (entry.measurement for entry in self._field.entries if entry.program.arithmetic == "plain")
        if (swept.time_us or 0) >= max(LONG_US, FAR_BEHIND * min(map(cost, plain), default=0)):
            self._check(place, lambda trial: trial.adopt(swept))
            return
        self._check(place, Trial.check_real)
        if place in self._trials and not self._trials[place].slow:
            self._check(place, Trial.check_further)

    def run(self, libraries: Sequence[Library]) -> KernelTiming:
        field, rivals = self._field, []
        for place in sorted(field.binaries.keys() - self._failed.keys()):
            self._verify(place)
        if ways := shortlist(field.peers):
            job = own_job(self._rig, field.kernel)
            rivals = list(build_peers(self._rig.launcher, libraries, job, self._conditions.cache, field.lost, ways))
        stock = self._stock()
        contenders: dict[object, Sampler] = {place: trial.sampler for place, trial in self._trials.items()}
        contenders |= samplers_of(rivals)
        contenders |= {STOCK: stock} if stock else {}
        self._rig.prepare((), REAL, NAN_BYTES)
        self._throttled = interleave(self._rig.launcher, contenders, self._rule)
        unchecked = {place for place, trial in self._trials.items() if trial.slow}
        for place in self._trials.keys() - unchecked:
            self._check(place, Trial.check_again)
        # A slow kernel gets the further data sets only if it would win.
        while leaders := unchecked & set((verdict := judge(self._entries(), self._rig.launcher.resolution))[:2]):
            unchecked.remove(place := leaders.pop())
            self._check(place, Trial.check_further)
        cold = self._field.with_cold and verdict.winner is not None and not self._trials[verdict.winner].slow
        timed = stock and Measurement(config=STOCK, status="ok", **stock.fields(self._throttled, 0))
        return KernelTiming(
            kernel=self._field.kernel.index,
            entries=tuple(self._entries()),
            peers=tuple(field.peers),
            peer=fastest(rivals, self._throttled),
            cold=self._cold(verdict.winner) if cold and verdict.winner is not None else None,
            stock=timed or self._failed.get(STOCK),
            **verdict._asdict(),
        )
