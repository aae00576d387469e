"""NVIDIA GPUs, timed by captured graphs so that the host's launch cost stays out of the figures."""

import ctypes
import time
from collections.abc import Callable, Sequence
from ctypes import c_uint32, c_void_p
from functools import cached_property
from math import ceil
from pathlib import Path
from typing import Any

import numpy as np
from cuda.bindings import driver

from tinysweep.core.program import Launch, Program
from tinysweep.devices import CompileError
from tinysweep.devices.cuda.compiler import compile_cuda, generation
from tinysweep.devices.cuda.driver import CudaError, Gpu, Owned, allow, argument, call, captured, launch_config
from tinysweep.devices.cuda.energy import IDLE_S, LOOP_S, watts_during
from tinysweep.devices.launcher import Batch, Bytes, Call, Launcher, LaunchError, Memory

EVICTION_FACTOR = 3  # times L2
HOLD_CYCLES = 200_000  # about 0.1 ms: longer than the host takes to enqueue two events and a graph
Replay = Callable[[], object]


class CudaLauncher(Launcher):
    """Works in the card's primary context, which PyTorch shares, and on one stream of its own."""

    resolution = 0.01
    times_calls_last = True  # once one has run, each launch in PyTorch's graphs takes about 0.35 µs longer on an H200

    def __init__(self, index: int = 0) -> None:
        self.index, self.gpu = index, Gpu(index)
        self.limits = self.gpu.limits
        call(driver.cuCtxSetCurrent, call(driver.cuDevicePrimaryCtxRetain, self.gpu.handle))
        self.stream = call(driver.cuStreamCreate, 0)  # blocking, so copies on the default stream are ordered with it
        self._readings = np.empty(0, np.uint8)
        self._events = [call(driver.cuEventCreate, 0) for _ in range(2)]
        source = Path(__file__).with_name("housekeeping.cu").read_text("utf-8")
        self._housekeeping = self._load(compile_cuda(source, self.limits.arch))

    def allocate_raw(self, size: int) -> Owned:
        return Owned(call(driver.cuMemAlloc, size), driver.cuMemFree)

    @staticmethod
    def address(memory: Memory) -> int:
        return int(memory.handle.handle) + memory.offset

    def write(self, memory: Memory, data: Bytes) -> None:
        data = np.ascontiguousarray(data)
        call(driver.cuMemcpyHtoD, self.address(memory), data.ctypes.data, memory.size)

    def read(self, memory: Memory) -> Bytes:
        if self._readings.size < memory.size:  # kept, since fresh pages cost more than the copy
            self._readings = np.empty(memory.size, np.uint8)
        data = self._readings[: memory.size]
        call(driver.cuMemcpyDtoH, data.ctypes.data, self.address(memory), memory.size)
        return data

    def fill(self, memory: Memory, byte: int) -> None:
        call(driver.cuMemsetD8, self.address(memory), byte, memory.size)

    def _load(self, binary: bytes) -> Owned:
        return Owned(call(driver.cuModuleLoadData, binary), driver.cuModuleUnload)

    def load(self, program: Program, binary: bytes) -> Owned:
        try:
            return self._load(binary)
        except CudaError as error:
            raise CompileError(str(error)) from None

    def _bind(self, module: Owned, launch: Launch, values: Sequence[Any], early: bool = False) -> Replay:
        try:
            function = call(driver.cuModuleGetFunction, module.handle, launch.entry.encode())
        except CudaError:
            raise CompileError(f'there is no `extern "C" __global__` function called {launch.entry}') from None
        pointers = (c_void_p * len(values))(*map(ctypes.addressof, values))
        config = launch_config(launch, self.stream, early)

        def enqueue(keep: object = (module, values)) -> None:
            try:
                if launch.shared_bytes:
                    allow(function, "MAX_DYNAMIC_SHARED_SIZE_BYTES", launch.shared_bytes)
                call(driver.cuLaunchKernelEx, config, function, ctypes.addressof(pointers), 0)
            except CudaError as error:
                raise LaunchError(f"groups {launch.global_size} of {launch.local_size}: {error}") from None

        if self.limits.arch == "sm_90":
            allow(function, "NON_PORTABLE_CLUSTER_SIZE_ALLOWED", 1)
        return enqueue

    def batch(self, calls: Sequence[Call]) -> Batch:
        bound: list[Replay] = []
        # The first waits like any other, so that one run never overlaps the last one's end.
        can_overlap = generation(self.limits.arch) >= 90
        for one in calls:
            values = list(map(argument, one.launch.args, map(self.address, one.buffers)))
            bound.append(
                self._bind(one.module, one.launch, values, can_overlap and one.launch.overlaps and bool(bound))
            )

        def enqueue_all(keep: object = calls) -> None:
            for enqueue in bound:
                enqueue()

        return Graphs(self, enqueue_all, self.capture)

    def capture(self, enqueue: Replay) -> Replay:
        _, ready = captured(self.stream, enqueue)
        call(driver.cuGraphUpload, ready.handle, self.stream)
        return lambda: call(driver.cuGraphLaunch, ready.handle, self.stream)

    def elapsed_us(self, replay: Replay) -> float:
        start, end = self._events
        self._hold()
        call(driver.cuEventRecord, start, self.stream)
        replay()
        call(driver.cuEventRecord, end, self.stream)
        call(driver.cuEventSynchronize, end)
        return float(call(driver.cuEventElapsedTime, start, end)) * 1e3

    def _chore(self, entry: str, groups: int, threads: int, values: Sequence[Any], shared: int = 0) -> Replay:
        launch = Launch(
            entry=entry, args=(), global_size=(groups, 1, 1), local_size=(threads, 1, 1), shared_bytes=shared
        )
        return self._bind(self._housekeeping, launch, values)

    @cached_property
    def _hold(self) -> Replay:
        return self._chore("hold", 1, 1, [c_uint32(HOLD_CYCLES)])

    @cached_property
    def evict(self) -> Replay:
        self._filler = self.allocate(EVICTION_FACTOR * self.limits.cache_bytes[-1])
        self.fill(self._filler, 0)
        values = [c_void_p(self.address(self._filler)), c_uint32(self._filler.size // 16)]
        return self._chore("evict", self.limits.units * 8, 256, values)

    def dirty(self) -> None:
        size = self.limits.local_bytes
        self._chore("dirty_shared", self.limits.units * 4, 256, [c_uint32(size // 4)], size)()

    def throttled(self) -> bool:
        return self.gpu.throttled()

    @cached_property
    def idle_w(self) -> float | None:
        """With this context open, which keeps the clocks up."""
        has_counter = self.gpu.millijoules() is not None
        return watts_during(lambda: time.sleep(IDLE_S), self.gpu.millijoules) if has_counter else None


class Graphs(Batch):
    """A cold time is what the work adds to a graph of evictions."""

    most_repeats = 400  # a longer graph takes longer to build than it saves in noise
    most_cold_repeats = 8

    def __init__(self, launcher: CudaLauncher, enqueue: Replay, capture: Callable[[Replay], Replay]) -> None:
        self._launcher, self._enqueue, self._capture = launcher, enqueue, capture
        self._graphs: dict[tuple[int, bool, bool], Replay] = {}

    def _elapsed_us(self, repeats: int, evict: bool, work: bool) -> float:
        if (key := (repeats, evict, work)) not in self._graphs:
            steps = ([self._launcher.evict] if evict else []) + ([self._enqueue] if work else [])
            self._graphs[key] = self._capture(lambda: [step() for step in steps * repeats])
        return self._launcher.elapsed_us(self._graphs[key])

    def time(self, repeats: int = 1, cold: bool = False) -> float:
        if not cold:
            return self._elapsed_us(repeats, False, True) / repeats
        return (self._elapsed_us(repeats, True, True) - self._elapsed_us(repeats, True, False)) / repeats

    def one_by_one(self) -> Batch:
        return Graphs(self._launcher, self._enqueue, capture=lambda enqueue: enqueue)

    def energy(self, repeats: int) -> dict[str, float]:
        launcher, loop_us = self._launcher, list[float]()
        if (idle_w := launcher.idle_w) is None:
            return {}
        count = ceil(LOOP_S * 1e6 / (self.time(repeats) * repeats))
        graph = self._graphs[repeats, False, True]
        watts = watts_during(
            lambda: loop_us.append(launcher.elapsed_us(lambda: [graph() for _ in range(count)])),
            launcher.gpu.millijoules,
        )
        return {"energy_uj": watts * loop_us[0] / (count * repeats), "idle_w": idle_w} if watts else {}
