"""NVIDIA GPUs, timed by captured graphs so that the host's launch cost stays out of the figures."""

import ctypes
from collections.abc import Callable, Sequence
from contextlib import suppress
from ctypes import byref, c_float, c_size_t, c_uint32, c_void_p
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from tinysweep.core.program import Launch, Program, TensorMap
from tinysweep.devices import CompileError
from tinysweep.devices.cuda.compiler import compile_cuda
from tinysweep.devices.cuda.driver import CudaError, Gpu, Owned, call, create, encode_tensor_map
from tinysweep.devices.launcher import Batch, Bytes, Call, Launcher, LaunchError, Memory

MAX_DYNAMIC_SHARED, NON_PORTABLE_CLUSTERS = 8, 14  # CUfunction_attribute
CAPTURE_RELAXED = 2
EVICTION_FACTOR = 3  # times L2
HOLD_CYCLES = 200_000  # about 0.1 ms: longer than the host takes to enqueue two events and a graph
Replay = Callable[[], object]


class CudaLauncher(Launcher):
    """Works in the card's primary context, which PyTorch shares, and on one stream of its own."""

    resolution = 0.01

    def __init__(self, index: int = 0) -> None:
        self.index, self.gpu = index, Gpu(index)
        self.limits = self.gpu.limits
        call("cuCtxSetCurrent", create("cuDevicePrimaryCtxRetain", self.gpu.handle))
        self.stream = create("cuStreamCreate", 0)  # blocking, so copies on the default stream are ordered with it
        self._readings = np.empty(0, np.uint8)
        self._events = [create("cuEventCreate", 0) for _ in range(2)]
        source = Path(__file__).with_name("housekeeping.cu").read_text("utf-8")
        self._housekeeping = self._load(compile_cuda(source, self.limits.arch))

    def allocate_raw(self, size: int) -> Owned:
        return Owned(create("cuMemAlloc_v2", c_size_t(size)), "cuMemFree_v2")

    @staticmethod
    def address(memory: Memory) -> c_void_p:
        return c_void_p(memory.handle.handle.value + memory.offset)

    def write(self, memory: Memory, data: Bytes) -> None:
        data = np.ascontiguousarray(data)
        call("cuMemcpyHtoD_v2", self.address(memory), c_void_p(data.ctypes.data), c_size_t(memory.size))

    def read(self, memory: Memory) -> Bytes:
        if self._readings.size < memory.size:  # kept, since fresh pages cost more than the copy
            self._readings = np.empty(memory.size, np.uint8)
        data = self._readings[: memory.size]
        call("cuMemcpyDtoH_v2", c_void_p(data.ctypes.data), self.address(memory), c_size_t(memory.size))
        return data

    def fill(self, memory: Memory, byte: int) -> None:
        call("cuMemsetD8_v2", self.address(memory), byte, c_size_t(memory.size))

    def _load(self, binary: bytes) -> Owned:
        return Owned(create("cuModuleLoadData", binary), "cuModuleUnload")

    def load(self, program: Program, binary: bytes) -> Owned:
        try:
            return self._load(binary)
        except CudaError as error:
            raise CompileError(str(error)) from None

    def _bind(self, module: Owned, launch: Launch, values: Sequence[Any]) -> Replay:
        try:
            function = create("cuModuleGetFunction", module.handle, launch.entry.encode())
        except CudaError:
            raise CompileError(f'there is no `extern "C" __global__` function called {launch.entry}') from None
        pointers = (c_void_p * len(values))(*map(ctypes.addressof, values))
        sizes = (*launch.global_size, *(launch.local_size or (1, 1, 1)), launch.shared_bytes)

        def enqueue(keep: object = (module, values)) -> None:
            try:
                if launch.shared_bytes:
                    call("cuFuncSetAttribute", function, MAX_DYNAMIC_SHARED, launch.shared_bytes)
                call("cuLaunchKernel", function, *sizes, self.stream, pointers, None)
            except CudaError as error:
                raise LaunchError(f"groups {launch.global_size} of {launch.local_size}: {error}") from None

        if self.limits.arch == "sm_90":
            call("cuFuncSetAttribute", function, NON_PORTABLE_CLUSTERS, 1)
        return enqueue

    def batch(self, calls: Sequence[Call]) -> Batch:
        bound = []
        for one in calls:
            values = [
                encode_tensor_map(arg, self.address(memory).value or 0)
                if isinstance(arg, TensorMap)
                else self.address(memory)
                for arg, memory in zip(one.launch.args, one.buffers, strict=True)
            ]
            bound.append(self._bind(one.module, one.launch, values))

        def enqueue_all(keep: object = calls) -> None:
            for enqueue in bound:
                enqueue()

        return Graphs(self, enqueue_all, self.capture)

    def capture(self, enqueue: Replay) -> Replay:
        call("cuStreamBeginCapture_v2", self.stream, CAPTURE_RELAXED)
        graph = c_void_p()
        try:
            enqueue()
        except BaseException:
            with suppress(CudaError):  # a refused launch spoils the capture, and the refusal is the news
                call("cuStreamEndCapture", self.stream, byref(graph))
            raise
        call("cuStreamEndCapture", self.stream, byref(graph))
        ready = Owned(create("cuGraphInstantiateWithFlags", graph, ctypes.c_uint64(0)), "cuGraphExecDestroy")
        call("cuGraphDestroy", graph)
        call("cuGraphUpload", ready.handle, self.stream)
        return lambda: call("cuGraphLaunch", ready.handle, self.stream)

    def elapsed_us(self, replay: Replay) -> float:
        start, end = self._events
        self._hold()
        call("cuEventRecord", start, self.stream)
        replay()
        call("cuEventRecord", end, self.stream)
        call("cuEventSynchronize", end)
        milliseconds = c_float()
        call("cuEventElapsedTime", byref(milliseconds), start, end)
        return milliseconds.value * 1e3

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
        values = [self.address(self._filler), c_uint32(self._filler.size // 16)]
        return self._chore("evict", self.limits.units * 8, 256, values)

    def dirty(self) -> None:
        size = self.limits.local_bytes
        self._chore("dirty_shared", self.limits.units * 4, 256, [c_uint32(size // 4)], size)()

    def throttled(self) -> bool:
        return self.gpu.throttled()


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
