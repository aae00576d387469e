"""The workers of one job: one runner, which owns the device, and builders, which work only while it is idle."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from tinysweep.config.devices import DeviceDef
from tinysweep.core.program import Limits
from tinysweep.devices import host
from tinysweep.measure.workers.builder import Builder
from tinysweep.measure.workers.process import Worker, share_out, terms_for
from tinysweep.measure.workers.runner import Runner

MOST_BUILDERS = 16
CALLS_PER_WORKER = 400  # tinygrad and drivers keep memory for every kernel that they have seen


class Workers(ExitStack):
    def __init__(self, device: DeviceDef, limits: Limits, timeout_s: float, memory_bytes: float) -> None:
        super().__init__()
        self._terms = self.enter_context(terms_for(device, timeout_s, memory_bytes))
        self.runner = Worker(self._terms, Runner, device)
        # Each builder for a general target has to open the device.
        count = 1 if limits.language == "other" else min(MOST_BUILDERS, host.all_threads())
        self.builders = [Worker(self._terms, Builder, device, limits) for _ in range(count)]
        for builder in self.builders:
            builder.starts_programs = True

    def build(self, tasks: Sequence[tuple[Any, ...]], go_on: Callable[[], bool] = lambda: True) -> list[Any]:
        for worker in (self.runner, *self.builders):
            if worker.calls >= CALLS_PER_WORKER:
                worker.stop()
        return share_out(self._terms, self.builders, "build", tasks, go_on)

    def warm_up(self, case: Path, lowering: bool) -> None:
        """Starts workers side by side, so that none is still starting while a kernel is timed."""
        self.runner.send("warm_up", case)
        share_out(self._terms, self.builders, "warm_up", [(lowering,)] * len(self.builders), lambda: True)
        self.runner.wait()
