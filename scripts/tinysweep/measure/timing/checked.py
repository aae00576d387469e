"""One loaded candidate: every check that it must pass, in order, around its timing."""

import time
from dataclasses import dataclass
from typing import Any

from tinysweep.core.digits import duration
from tinysweep.core.records import Cache, Measurement, Status
from tinysweep.devices import CompileError
from tinysweep.devices.launcher import Batch, LaunchError
from tinysweep.measure.timing.sampling import LONG_US, SLOW_US, SWEEP, Sampler
from tinysweep.measure.verify.buffers import HUGE_BYTES, NAN_BYTES, KernelBuffers, LoadedParts, load
from tinysweep.measure.verify.cases import REAL
from tinysweep.measure.verify.comparison import Accuracy, Wrong
from tinysweep.measure.workers.builder import Binary, brief
from tinysweep.measure.workers.worker import deadline

REJECTIONS = (Wrong, LaunchError, CompileError)
# A peak that is probed once on a noisy machine is itself uncertain.
CEILING_SLACK = 1.1
FAR_BEHIND = "right on real data, and far behind the best"


def rejection(config: str, error: Exception) -> Measurement:
    status: Status = (
        "wrong" if isinstance(error, Wrong) else "invalid" if isinstance(error, LaunchError) else "compile_error"
    )
    accuracy = error.accuracy._asdict() if isinstance(error, Wrong) and error.accuracy else {}
    return Measurement(config=config, status=status, detail=brief(error), **accuracy)


def spent(row: Measurement) -> str:
    """An `ok` row's time, or its count."""
    return f"{row.instructions:,} instructions" if row.instructions else duration(row.time_us or 0)


class Watched(Batch):
    """Puts every run under the timeout."""

    def __init__(self, batch: Batch, launches: int = 1) -> None:
        self._batch, self._launches = batch, launches
        self.most_repeats, self.most_cold_repeats = batch.most_repeats, batch.most_cold_repeats
        self.counts = batch.counts

    def time(self, repeats: int = 1, cold: bool = False) -> float:
        with deadline("running", self._launches):
            return self._batch.time(repeats, cold)

    def remarks(self) -> dict[str, float]:
        return self._batch.remarks()

    def energy(self, repeats: int) -> dict[str, float]:
        with deadline("running", 0):  # the loop's length is not the candidate's doing
            return self._batch.energy(repeats)


@dataclass(frozen=True)
class Conditions:
    cache: Cache
    fastest_us: float = 0  # the least time that the probed ceilings allow
    give_up_us: float = float("inf")  # beyond this, a candidate is too slow to be worth its samples


class CheckedProgram:
    """Its methods raise one of REJECTIONS."""

    def __init__(self, held: KernelBuffers, built: Binary, conditions: Conditions) -> None:
        self.held, self.built, self.conditions = held, built, conditions
        with deadline("loading"):
            each = [load(held.launcher, part.program, part.binary) for part in built.parts or [built]]
            self.loaded = (
                LoadedParts(held.launcher, held.case.maths, each) if built.parts and held.case.maths else each[0]
            )
            self.batch = Watched(held.launcher.batch(self.loaded.calls(held.buffers)))
        self.sampler = Sampler(self.batch, conditions.cache, held.reset if held.in_place else None)
        self.accuracies: dict[str, Accuracy] = {}
        self.launch_us = 0.0
        self.slow = False  # then it has all its samples already

    def _run(self, name: str, poison: int | None, when: str = "") -> float:
        time_us, accuracy = self.held.run(self.loaded, self.batch, name, poison, when)
        self.accuracies[name] = max(accuracy, self.accuracies.get(name, accuracy))
        return time_us

    def adopt(self, swept: Measurement) -> None:
        """Takes over the checks and samples of its sweep, in place of launching it again."""
        self.accuracies = dict.fromkeys(swept.checks, Accuracy(swept.error or 0, swept.bound or 0))
        self.sampler.samples, self.slow = list(swept.samples_us), True

    def preview_us(self) -> float:
        """What a part of the launch predicts for the whole."""
        preview = self.built.preview
        assert preview is not None
        self.held.prepare(self.loaded.scratch, REAL, None)
        part = Watched(self.held.launcher.batch(self.loaded.calls(self.held.buffers, [preview.launch])))
        first_us = part.time()
        return (min(first_us, part.time()) if first_us < 1e5 else first_us) / preview.fraction

    def check_real(self) -> None:
        self.launch_us = self._run(REAL, NAN_BYTES)
        self.slow = self.launch_us >= SLOW_US
        if self.slow or self.batch.counts:
            self.sampler.samples.append(self.launch_us)

    def check_further(self) -> None:
        """The second of these passes is not poisoned, and starts from the first one's results."""
        others = [name for name in self.held.case.data_sets if name != REAL] or [REAL]
        for place, name in enumerate([*others, REAL][: max(2, len(others))]):
            self._run(name, (HUGE_BYTES, None, NAN_BYTES)[min(place, 2)], " after earlier launches" * (name == REAL))
        if self.loaded.prepared_on not in ("", REAL):  # so that the last check finds it as the timing left it
            self._run(REAL, NAN_BYTES)

    def check_again(self) -> float:
        return self._run(REAL, NAN_BYTES, " after it was timed")

    def result(self, config: str, throttled: bool) -> Measurement:
        # Other arithmetic does fewer operations, or does them on other units.
        least_us = self.conditions.fastest_us / CEILING_SLACK if self.built.program.arithmetic == "plain" else 0
        fields: dict[str, Any] = self.sampler.fields(throttled, least_us)
        fields |= max(self.accuracies.values())._asdict()
        if prepared := self.loaded.prepared(self.held.buffers):
            fields |= {"setup_us": self.loaded.setup_us, "setup_bytes": sum(memory.size for memory in prepared)}
        return Measurement(
            config=config,
            status="ok",
            arithmetic=self.built.program.arithmetic,
            checks=tuple(self.accuracies),
            **fields,
        )

    def _counted(self, config: str) -> Measurement:
        """A count is exact, so the launch that was checked has already given it."""
        if self.launch_us > self.conditions.give_up_us:
            row = Measurement(config=config, status="too_slow", checks=(REAL,), **self.sampler.fields(False, 0))
            return row.model_copy(update={"detail": f"{FAR_BEHIND}: {spent(row)}"})
        self.check_further()
        return self.result(config, throttled=False)

    def sweep(self, config: str) -> Measurement:
        self.check_real()
        if self.batch.counts:
            return self._counted(config)
        launch_us = self.sampler.calibrate(SWEEP, self.launch_us)
        if not self.slow and self.conditions.give_up_us < launch_us < 1e5:
            launch_us = min(launch_us, self.sampler.once())  # one hiccup must not cost a good candidate its place
        if launch_us > self.conditions.give_up_us:
            detail = f"{FAR_BEHIND}: about {duration(launch_us)}"
            return Measurement(config=config, status="too_slow", detail=detail, estimate_us=launch_us, checks=(REAL,))
        if self.slow:
            return self.result(config, self.held.launcher.throttled())
        started, long = time.monotonic(), launch_us >= LONG_US
        while not long and not self.sampler.is_done(SWEEP, started):
            self.sampler.samples.append(self.sampler.once())
        throttled = self.held.launcher.throttled()
        self.check_further()
        last_us = self.check_again()
        if long:
            self.sampler.samples += [self.launch_us, last_us]
        return self.result(config, throttled)
