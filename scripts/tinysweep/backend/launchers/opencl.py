"""OpenCL, timed by the driver's profiling events."""

import warnings
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from tinysweep.backend.compilers import CompileError
from tinysweep.backend.launchers.base import Batch, Bytes, Call, Launcher, LaunchError, Memory
from tinysweep.errors import UserError
from tinysweep.program import Limits, Program

EVICTION_BYTES = 128 << 20  # at least: drivers often report only their nearest cache
DIRTY_GROUPS_PER_UNIT = 64  # enough that a CPU driver gives some to every one of its threads
# Only these change what tinygrad renders.
EXTENSIONS = ("cl_khr_fp16", "cl_khr_fp64")


def pyopencl() -> Any:
    try:
        import pyopencl
    except ImportError:
        raise UserError("pyopencl is missing: `pip install pyopencl`, or install tinysweep's `opencl` extra") from None
    return pyopencl


def find_device(platform: str | None, index: int) -> Any:
    """GPUs come before other devices."""
    cl = pyopencl()
    try:
        platforms = cl.get_platforms()
    except cl.Error:
        platforms = []
    if not platforms:
        raise UserError("there is no OpenCL driver: install your GPU's, or PoCL (Debian's pocl-opencl-icd)")
    chosen = [each for each in platforms if (platform or "").lower() in f"{each.name} {each.version}".lower()]
    if not chosen:
        raise UserError(f"no OpenCL platform is called {platform!r}: there is {', '.join(p.name for p in platforms)}")
    devices = [device for each in chosen for device in each.get_devices()]
    if index >= len(devices):
        raise UserError(f"there is no OpenCL device {index}: {chosen[0].name} has {len(devices)}")
    return sorted(devices, key=lambda device: not device.type & cl.device_type.GPU)[index]


def limits_of(device: Any) -> Limits:
    return Limits(
        language="opencl",
        arch=",".join(name for name in EXTENSIONS if name in device.extensions.split()),
        units=device.max_compute_units,
        memory_bytes=device.global_mem_size,
        cache_bytes=(device.global_mem_cache_size,),
        local_threads=device.max_work_group_size,
        local_bytes=device.local_mem_size,
    )


def build(context: Any, source: str) -> Any:
    cl = pyopencl()
    try:
        with warnings.catch_warnings(action="ignore"):
            return cl.Program(context, source).build()
    except cl.Error as error:
        raise CompileError(str(error)) from None


class OpenClLauncher(Launcher):
    def __init__(self, context: Any) -> None:
        self._cl, self._context = pyopencl(), context
        self.limits = limits_of(context.devices[0])
        self.queue = self._cl.CommandQueue(context, properties=self._cl.command_queue_properties.PROFILING_ENABLE)

    def allocate_raw(self, size: int) -> Any:
        return self._cl.Buffer(self._context, self._cl.mem_flags.READ_WRITE, size)

    def write(self, memory: Memory, data: Bytes) -> None:
        self._cl.enqueue_copy(self.queue, memory.handle, np.ascontiguousarray(data), dst_offset=memory.offset)

    def read(self, memory: Memory) -> Bytes:
        data = np.empty(memory.size, np.uint8)
        self._cl.enqueue_copy(self.queue, data, memory.handle, src_offset=memory.offset)
        return data

    def load(self, program: Program, binary: bytes) -> Any:
        return build(self._context, binary.decode())

    def _bind(self, call: Call) -> tuple[Any, ...]:
        launch = call.launch
        try:
            kernel = self._cl.Kernel(call.module, launch.entry)
        except self._cl.Error:
            raise CompileError(f"there is no __kernel function called {launch.entry}") from None
        if kernel.num_args != len(launch.args):
            raise CompileError(f"{launch.entry} takes {kernel.num_args} arguments, not the {len(launch.args)} buffers")
        device = self._context.devices[0]
        local = kernel.get_work_group_info(self._cl.kernel_work_group_info.LOCAL_MEM_SIZE, device)
        if local > self.limits.local_bytes:
            raise LaunchError(f"it needs {local} bytes of local memory, and the device has {self.limits.local_bytes}")
        buffers = [memory.handle.get_sub_region(memory.offset, memory.size) for memory in call.buffers]
        for position, buffer in enumerate(buffers):
            kernel.set_arg(position, buffer)
        items = [groups * size for groups, size in zip(launch.global_size, launch.local_size or (1, 1, 1), strict=True)]
        return kernel, tuple(items), launch.local_size, (buffers, call)

    def batch(self, calls: Sequence[Call]) -> Batch:
        return _Events(self, [self._bind(call) for call in calls])

    def enqueue(self, kernel: Any, items: tuple[int, ...], local: tuple[int, ...] | None, keep: object = None) -> Any:
        try:
            return self._cl.enqueue_nd_range_kernel(self.queue, kernel, items, local)
        except self._cl.Error as error:
            raise LaunchError(f"{items} work-items in groups of {local}: {error}") from None

    @cached_property
    def _housekeeping(self) -> Any:
        return build(self._context, Path(__file__).with_name("opencl_housekeeping.cl").read_text("utf-8"))

    @cached_property
    def _dirty(self) -> Any:
        # Drivers keep a little for themselves, and tinygrad never uses more than 32 KB.
        size = min(self.limits.local_bytes - 1024, 64 << 10)
        kernel = self._cl.Kernel(self._housekeeping, "dirty_local")
        kernel.set_arg(0, self._cl.LocalMemory(size))
        kernel.set_arg(1, np.uint32(size // 4))
        return kernel

    def dirty(self) -> None:
        self.enqueue(self._dirty, (self.limits.units * DIRTY_GROUPS_PER_UNIT * 32,), (32,))

    @cached_property
    def eviction(self) -> tuple[Any, ...]:
        filler = self.allocate(max(EVICTION_BYTES, 3 * self.limits.cache_bytes[-1]))
        self.fill(filler, 0)
        kernel = self._cl.Kernel(self._housekeeping, "evict")
        kernel.set_arg(0, buffer := filler.handle.get_sub_region(filler.offset, filler.size))
        return kernel, (filler.size // 16,), None, buffer


class _Events(Batch):
    """Sums the launches' own durations, which leaves out the driver's gaps between them."""

    most_repeats = 8  # events are exact, and each launch costs the host far more than a small kernel takes

    def __init__(self, launcher: OpenClLauncher, bound: list[tuple[Any, ...]]) -> None:
        self._launcher, self._bound = launcher, bound

    def time(self, repeats: int = 1, cold: bool = False) -> float:
        events = []
        for _ in range(repeats):
            if cold:
                self._launcher.enqueue(*self._launcher.eviction)
            events += [self._launcher.enqueue(*launch) for launch in self._bound]
        self._launcher.queue.finish()
        return float(sum(event.profile.end - event.profile.start for event in events)) / repeats / 1e3
