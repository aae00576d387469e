"""The workers of one job: one runner, which owns the device, and builders, which work only while it is idle."""

import shutil
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from types import TracebackType
from typing import Any, Self

from tinysweep.backend import host
from tinysweep.backend.environment import worker_environment
from tinysweep.config.devices import DeviceDef, TimingSettings
from tinysweep.errors import NO_ROOM_MESSAGE, UserError
from tinysweep.measure.builder import Builder
from tinysweep.measure.process import Terms, Worker, share_out
from tinysweep.measure.runner import Runner
from tinysweep.program import Limits

TINYGRAD = ("tinysweep.backend.lowering", "tinysweep.backend.rehearsal")
LEAST_ROOM = 1 << 20
MOST_BUILDERS = 16
CALLS_PER_WORKER = 400  # tinygrad and drivers keep memory for every kernel that they have seen


class Crew:
    def __init__(self, device: DeviceDef, timing: TimingSettings, limits: Limits, scratch: Path | None = None) -> None:
        if scratch:
            scratch.mkdir(parents=True, exist_ok=True)
        self._scratch = tempfile.TemporaryDirectory(prefix="tinysweep-", dir=scratch, ignore_cleanup_errors=True)
        memory_bytes = timing.memory_gb * 1e9 if timing.memory_gb else host.memory_bytes() / 2
        self.terms = Terms(
            worker_environment(device, Path(self._scratch.name).absolute()), timing.timeout_s, memory_bytes
        )
        self.runner = Worker(self.terms, Runner, device)
        # Each builder for a general target has to open the device.
        count = 1 if limits.language == "other" else min(MOST_BUILDERS, host.all_threads())
        self.builders = [
            Worker(replace(self.terms, starts_programs=True), Builder, device, limits) for _ in range(count)
        ]
        self._prepare_builders(lowering=False)

    def _prepare_builders(self, lowering: bool) -> None:
        """The runner is never forked: what is timed should share nothing with an earlier process."""
        for builder in self.builders:
            builder.inherits = (Builder.__module__, *(TINYGRAD if lowering else ()))

    def build(self, tasks: Sequence[tuple[Any, ...]], go_on: Callable[[], bool] = lambda: True) -> list[Any]:
        for worker in (self.runner, *self.builders):
            if worker.calls >= CALLS_PER_WORKER:
                worker.stop()
        return share_out(self.builders, "build", tasks, go_on)

    def check_room(self) -> None:
        """A full disk makes compilers and drivers fail in many ways, and none of them may become a candidate's row."""
        if shutil.disk_usage(self._scratch.name).free < LEAST_ROOM:
            raise UserError(NO_ROOM_MESSAGE)

    def warm_up(self, case: Path, builders: int, lowering: bool) -> None:
        """Starts workers side by side, so that none is still starting while a kernel is timed."""
        self.runner.start()
        self._prepare_builders(lowering)
        share_out(self.builders, "warm_up", [(lowering,)] * min(builders, len(self.builders)), lambda: True)
        self.runner.call("warm_up", case)

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        for worker in (self.runner, *self.builders):
            worker.stop()
        self._scratch.cleanup()
