"""The CPU, with real threads. tinygrad itself runs the parts of a THREAD axis one after another."""

import ctypes
import os
import threading
import time
from abc import abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cached_property
from itertools import cycle
from pathlib import Path

import numpy as np

from tinysweep.core.program import Program
from tinysweep.devices import host
from tinysweep.devices.clang import adapter_name
from tinysweep.devices.cpu.compiler import kept_library
from tinysweep.devices.launcher import GUARD, Batch, Bytes, Call, Launcher, Memory
from tinysweep.devices.shared_library import SharedLibrary
from tinysweep.kernels.family import specialise

EVICTION_FACTOR = 3  # times the last cache, whose replacement is not strictly oldest-first
SETTLE_STEP_S, SETTLE_LIMIT_S = 0.002, 1.0


class PoolStep(ctypes.Structure):
    _fields_ = (("entry", ctypes.c_void_p), ("buffers", ctypes.c_void_p), ("parts", ctypes.c_long))


class CpuLauncher(Launcher):
    def __init__(self, threads: int, cc: str | None = None) -> None:
        self.limits = host.limits(threads)
        self._cpus = host.cpus()
        source = specialise(Path(__file__).with_name("pool.c"), {})
        self.pool = SharedLibrary(kept_library(source, cc), keep=True).symbols
        self.pool.pool_run.restype = ctypes.c_long
        self.pool.pool_run.argtypes = (ctypes.c_void_p, ctypes.c_long, ctypes.c_long, ctypes.c_int)
        self.pool.pool_launch.argtypes = (ctypes.c_void_p, ctypes.c_long)
        self.pool.pool_evict.argtypes = (ctypes.c_void_p, ctypes.c_long)
        places = [self._cpus[thread % len(self._cpus)] for thread in range(threads)]
        earlier = _threads()
        if self.pool.pool_start(threads, (ctypes.c_int * threads)(*places)) != threads:
            raise OSError(f"could not start {threads} threads")
        self._placed = _threads() - earlier

    def allocate_raw(self, size: int) -> Bytes:
        # From NumPy, so that kernels get the same kind of pages as the peers' arrays.
        block = np.empty(size + GUARD, np.uint8)
        return block[-block.ctypes.data % GUARD :][:size]

    def read(self, memory: Memory) -> Bytes:
        block: Bytes = memory.handle
        return block[memory.offset : memory.offset + memory.size]

    def write(self, memory: Memory, data: Bytes) -> None:
        self.read(memory)[:] = data

    def fill(self, memory: Memory, byte: int) -> None:
        self.read(memory).fill(byte)

    def load(self, program: Program, binary: bytes) -> SharedLibrary:
        return SharedLibrary(binary)

    def batch(self, calls: Sequence[Call]) -> Batch:
        return _Steps(self, calls, serial=False)

    def stock_batch(self, calls: Sequence[Call]) -> Batch:
        return _Steps(self, calls, serial=True)

    def foreign(self, run: Callable[[], object]) -> Batch:
        """The peer's threads get a core each, as ours do. Left alone, one that wakes often lands on the caller's."""
        new = _threads() - self._placed - {thread.native_id for thread in threading.enumerate()}
        self._placed |= new
        # A pool's threads start one after another, and the first places are on cores of their own.
        for thread, cpu in zip(sorted(new), cycle(self._cpus[1 : self.limits.units]), strict=False):
            with suppress(ProcessLookupError):
                os.sched_setaffinity(thread, [cpu])
        return _Foreign(self, run)

    def dirty(self) -> None:
        self.pool.pool_dirty_stacks()

    def settle(self) -> None:
        self.pool.pool_rest()
        deadline = time.monotonic() + SETTLE_LIMIT_S
        while _other_threads_run() and time.monotonic() < deadline:
            time.sleep(SETTLE_STEP_S)

    @cached_property
    def _filler(self) -> Bytes:
        return np.ones(EVICTION_FACTOR * self.limits.cache_bytes[-1], np.uint8)

    def evict(self) -> None:
        self.pool.pool_evict(self._filler.ctypes.data, self._filler.size)

    @contextmanager
    def pinned(self) -> Iterator[None]:
        """Keeps the caller off the helpers' cores. It is undone, because new threads and processes inherit it."""
        os.sched_setaffinity(0, self._cpus[:1])
        try:
            yield
        finally:
            os.sched_setaffinity(0, self._cpus)


def _threads() -> set[int]:
    return set(map(int, os.listdir("/proc/self/task")))


def _other_threads_run() -> bool:
    running = 0
    for task in Path("/proc/self/task").iterdir():
        with suppress(OSError):
            running += (task / "stat").read_bytes().rpartition(b")")[2].split()[0] == b"R"
    return running > 1


class _OnHost(Batch):
    def __init__(self, launcher: CpuLauncher) -> None:
        self._launcher = launcher

    @abstractmethod
    def _nanoseconds(self, repeats: int, cold: bool) -> int: ...

    def time(self, repeats: int = 1, cold: bool = False) -> float:
        with self._launcher.pinned():
            runs = [(1, True)] * repeats if cold else [(repeats, False)]
            return sum(self._nanoseconds(*run) for run in runs) / repeats / 1e3


class _Steps(_OnHost):
    def __init__(self, launcher: CpuLauncher, calls: Sequence[Call], serial: bool) -> None:
        super().__init__(launcher)
        self._calls, self._serial = calls, serial
        self._pointers = [
            (ctypes.c_void_p * len(call.launch.args))(*(launcher.read(m).ctypes.data for m in call.buffers))
            for call in calls
        ]
        self._steps = (PoolStep * len(calls))()
        for step, call, pointers in zip(self._steps, calls, self._pointers, strict=True):
            step.entry = ctypes.cast(call.module.symbols[adapter_name(call.launch)], ctypes.c_void_p)
            step.buffers, step.parts = ctypes.addressof(pointers), call.launch.global_size[0]

    def _nanoseconds(self, repeats: int, cold: bool) -> int:
        if cold:
            self._launcher.evict()
        return int(self._launcher.pool.pool_run(self._steps, len(self._steps), repeats, self._serial))

    def one_by_one(self) -> Batch:
        """On threads it is not `pool_run`, whose waking of the helpers would be timed in every launch."""
        pool = self._launcher.pool
        launch, rest = (pool.pool_run, (1, 1, True)) if self._serial else (pool.pool_launch, (1,))
        return _Foreign(self._launcher, lambda: [launch(ctypes.byref(step), *rest) for step in self._steps])


class _Foreign(_OnHost):
    def __init__(self, launcher: CpuLauncher, run: Callable[[], object]) -> None:
        super().__init__(launcher)
        self._call = run

    def _nanoseconds(self, repeats: int, cold: bool) -> int:
        if cold:
            self._launcher.evict()
            self._launcher.pool.pool_rest()
        call, start = self._call, time.monotonic_ns()
        for _ in range(repeats):
            call()
        return time.monotonic_ns() - start
