"""The service that owns the device. It runs in a worker, since any kernel may crash, hang or spoil the driver."""

import time
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path

import numpy as np

from tinysweep.bridge.targets import target_of
from tinysweep.config.devices import DeviceDef
from tinysweep.core.program import Limits, Program
from tinysweep.core.records import Cache, Kernel, KernelTiming, Measurement, Peers, Schedule
from tinysweep.core.stats import median
from tinysweep.devices.ceilings import OUTPUT_BYTES, stream_bytes
from tinysweep.devices.launcher import Launcher
from tinysweep.measure.timing.ablation import run_ablation
from tinysweep.measure.timing.checked import REJECTIONS, CheckedProgram, Conditions, rejection
from tinysweep.measure.timing.finalists import Finalists, FinalRounds, own_job
from tinysweep.measure.timing.loaded_model import load_model
from tinysweep.measure.timing.peers import build_peers, shortlist, try_out
from tinysweep.measure.timing.sampling import Sampler, final_rule
from tinysweep.measure.timing.whole import LineUps, run_whole, whole_peers
from tinysweep.measure.verify.buffers import KernelBuffers, load
from tinysweep.measure.workers.builder import Binary
from tinysweep.peers import libraries
from tinysweep.peers.library import Library

Lost = Mapping[object, Measurement]
CEILING_SAMPLES = 8  # in a row
PROBE_SECONDS = 1  # a busy neighbour can outlast one row of samples, so the ceilings take turns for this long


class Runner:
    def __init__(self, device: DeviceDef) -> None:
        self._target = target_of(device)
        self._held: KernelBuffers | None = None

    @cached_property
    def _launcher(self) -> Launcher:
        return self._target.launcher()

    def _held_for(self, case: Path) -> KernelBuffers:
        if self._held is None or self._held.folder != case:
            self._held = None  # frees its buffers before the next ones are allocated
            self._held = KernelBuffers(self._launcher, case)
        return self._held

    @cached_property
    def _libraries(self) -> list[Library]:
        return libraries(self._launcher)

    def warm_up(self, case: Path) -> None:
        if not self._target.device.compile_only:
            self._held_for(case)

    def probe(self) -> tuple[dict[str, float], Limits, float]:
        """Each ceiling's best rate, in billions a second, but the median time of "empty"."""
        launcher, samplers = self._launcher, {}
        if programs := self._target.ceilings(launcher.limits):
            buffers = [launcher.allocate(OUTPUT_BYTES), launcher.allocate(stream_bytes(launcher.limits))]
            halves = np.full(OUTPUT_BYTES, 0.5, np.float32).view(np.uint8)  # the stream may have gigabytes
            for start in range(0, buffers[1].size, len(halves)):
                part = halves[: buffers[1].size - start]
                launcher.write(buffers[1].view(start, len(part)), part)
            launches = tuple(launch for each in programs for launch in each.program.launches)  # of one source
            binary = self._target.compile(
                Program(source=programs[0].program.source, launches=launches), launcher.limits
            )
        for name, program, _ in programs:
            loaded = load(launcher, program, binary)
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
            return CheckedProgram(self._held_for(case), built, conditions).preview_us()
        except REJECTIONS as error:
            return rejection(config, error)

    def measure(self, case: Path, config: str, built: Binary, conditions: Conditions) -> Measurement:
        if self._target.device.compile_only:
            return Measurement(config=config, status="compiled")
        try:
            return CheckedProgram(self._held_for(case), built, conditions).sweep(config)
        except REJECTIONS as error:
            return rejection(config, error)

    def try_peers(self, case: Path, kernel: Kernel, cache: Cache, lost: Lost) -> list[Measurement]:
        peers = build_peers(self._launcher, self._libraries, own_job(self._held_for(case), kernel), cache, lost, None)
        return [try_out(self._launcher, peer) for peer in peers]

    def try_whole_peers(
        self, schedule: Schedule, model: Path, cases: Path, tried: Peers, cache: Cache, lost: Lost
    ) -> list[Measurement]:
        self._held = None
        loaded_model = load_model(self._launcher, schedule, model, cases)
        peers = whole_peers(
            loaded_model, self._libraries if any(tried.kernels.values()) else [], tried, cache, lost, None
        )
        return [try_out(self._launcher, peer) for peer in peers]

    def final_rounds(
        self, case: Path, finalists: Finalists, conditions: Conditions, seconds: float, share: float
    ) -> KernelTiming:
        rounds = FinalRounds(
            self._held_for(case), finalists, conditions, final_rule(seconds, self._launcher.resolution, share)
        )
        return rounds.run(self._libraries if finalists.peers else [])

    def ablation(self, orders: LineUps, model: Path, cases: Path, cache: Cache, seconds: float) -> Lost:
        return run_ablation(self._launcher, orders, model, cases, cache, final_rule(seconds, self._launcher.resolution))

    def whole(self, orders: LineUps, model: Path, cases: Path, cache: Cache, seconds: float) -> dict[str, Measurement]:
        self._held, rule = None, final_rule(seconds, self._launcher.resolution)
        found = self._libraries if shortlist(orders.peers.whole) else []  # PyTorch takes seconds to import
        return run_whole(self._launcher, found, orders, model, cases, cache, rule)
