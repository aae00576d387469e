"""The service that owns the device. It runs in a worker, since any kernel may crash, hang or spoil the driver."""

import time
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path

import numpy as np

from tinysweep.bridge.targets import target_of
from tinysweep.config.devices import DeviceDef
from tinysweep.core.program import Limits
from tinysweep.core.records import Cache, Kernel, KernelTiming, Measurement, Peers, Schedule
from tinysweep.core.stats import median
from tinysweep.devices.ceilings import OUTPUT_BYTES, stream_bytes
from tinysweep.devices.launcher import Launcher
from tinysweep.measure.timing.checked import REJECTIONS, Conditions, Trial, rejection
from tinysweep.measure.timing.finalists import Contest, Field, own_job
from tinysweep.measure.timing.peers import build_peers, try_out
from tinysweep.measure.timing.sampling import Sampler, final_rule
from tinysweep.measure.timing.whole import Teams, ground_of, run_whole, whole_peers
from tinysweep.measure.verify.buffers import Rig, load
from tinysweep.measure.workers.builder import Binary
from tinysweep.peers import libraries
from tinysweep.peers.library import Library

Lost = Mapping[object, Measurement]
CEILING_SAMPLES = 15  # in a row
PROBE_SECONDS = 2  # a busy neighbour can outlast one row of samples, so the ceilings take turns for this long


class Runner:
    def __init__(self, device: DeviceDef) -> None:
        self._target = target_of(device)
        self._held: Rig | None = None

    @cached_property
    def _launcher(self) -> Launcher:
        return self._target.launcher()

    def _rig(self, case: Path) -> Rig:
        if self._held is None or self._held.folder != case:
            self._held = None  # frees its buffers before the next ones are allocated
            self._held = Rig(self._launcher, case)
        return self._held

    @cached_property
    def _libraries(self) -> list[Library]:
        return libraries(self._launcher)

    def warm_up(self, case: Path) -> None:
        if not self._target.device.compile_only:
            self._rig(case)

    def probe(self) -> tuple[dict[str, float], Limits, float]:
        """Each ceiling's best rate, in billions a second, but the median time of "empty"."""
        launcher, samplers = self._launcher, {}
        if programs := self._target.ceilings(launcher.limits):
            buffers = [launcher.allocate(OUTPUT_BYTES), launcher.allocate(stream_bytes(launcher.limits))]
            launcher.write(buffers[1], np.full(buffers[1].size // 4, 0.5, np.float32).view(np.uint8))
        for name, program, _ in programs:
            loaded = load(launcher, program, self._target.compile(program, launcher.limits))
            sampler, rule = Sampler(launcher.batch(loaded.calls(buffers)), "warm"), final_rule(0, 0)
            sampler.calibrate(rule, min(sampler.once(), sampler.once()))
            samplers[name] = sampler
        started = time.monotonic()
        while samplers and time.monotonic() - started < PROBE_SECONDS:
            for sampler in samplers.values():
                sampler.samples += [sampler.once() for _ in range(CEILING_SAMPLES)]
        found = {
            name: work / min(samplers[name].samples) / 1e3 if work else median(samplers[name].samples).value
            for name, _, work in programs
        }
        return found, launcher.limits, launcher.resolution

    def preview(self, case: Path, config: str, built: Binary, conditions: Conditions) -> float | Measurement:
        try:
            return Trial(self._rig(case), built, conditions).preview_us()
        except REJECTIONS as error:
            return rejection(config, error)

    def measure(self, case: Path, config: str, built: Binary, conditions: Conditions) -> Measurement:
        if self._target.device.compile_only:
            return Measurement(config=config, status="compiled")
        try:
            return Trial(self._rig(case), built, conditions).sweep(config)
        except REJECTIONS as error:
            return rejection(config, error)

    def try_peers(self, case: Path, kernel: Kernel, cache: Cache, lost: Lost) -> list[Measurement]:
        rivals = build_peers(self._launcher, self._libraries, own_job(self._rig(case), kernel), cache, lost, None)
        return [try_out(self._launcher, rival) for rival in rivals]

    def try_whole_peers(
        self, schedule: Schedule, model: Path, cases: Path, tried: Peers, cache: Cache, lost: Lost
    ) -> list[Measurement]:
        self._held = None
        ground = ground_of(self._launcher, schedule, model, cases)
        rivals = whole_peers(ground, self._libraries if any(tried.kernels.values()) else [], tried, cache, lost, None)
        return [try_out(self._launcher, rival) for rival in rivals]

    def contest(self, case: Path, field: Field, conditions: Conditions, seconds: float, share: float) -> KernelTiming:
        contest = Contest(self._rig(case), field, conditions, final_rule(seconds, self._launcher.resolution, share))
        return contest.run(self._libraries if field.peers else [])

    def whole(self, teams: Teams, model: Path, cases: Path, cache: Cache, seconds: float) -> dict[str, Measurement]:
        self._held, rule = None, final_rule(seconds, self._launcher.resolution)
        return run_whole(self._launcher, self._libraries if teams.peers.whole else [], teams, model, cases, cache, rule)
