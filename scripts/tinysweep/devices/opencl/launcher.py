"""OpenCL, timed by the driver's profiling events."""

import base64
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np

from tinysweep.core.program import Image, Program
from tinysweep.devices.launcher import Batch, Bytes, Call, Launcher, LaunchError, Memory
from tinysweep.devices.opencl.driver import (
    OVER_BUFFER,
    argument,
    build,
    copy_places,
    device_us,
    kernel_limit,
    kernel_of,
    limits_of,
    load_binary,
    pyopencl,
    rgba,
    set_arguments,
)

EVICTION_BYTES = 128 << 20  # at least: drivers often report only their nearest cache
DIRTY_GROUPS_PER_UNIT = 64  # enough that a CPU driver gives some to every one of its threads


@dataclass(frozen=True)
class _Bridged:
    """The driver's image, and the memory that it stands for."""

    image: Image
    handle: Any
    memory: Memory
    buffer: Any = None  # that a 1-D image lies over

    def copy(self, queue: Any, back: bool) -> list[Any]:
        memory, copy = self.memory, pyopencl().enqueue_copy
        ends = (memory.handle, self.buffer or self.handle)[:: 1 if back else -1]
        if self.buffer is None:
            return [copy(queue, *ends, **place) for place in copy_places(self.image, memory.offset)]
        start = {"dst_offset" if back else "src_offset": memory.offset}
        return [copy(queue, *ends, byte_count=self.image.bytes, **start)]


@dataclass(frozen=True)
class _Bound:
    """A launch with its arguments set. They are held here, since the kernel does not keep them alive."""

    kernel: Any
    items: tuple[int, ...]
    local: tuple[int, ...] | None
    arguments: Sequence[Any] = ()
    images: Sequence[_Bridged] = ()
    call: Call | None = None  # it holds the memory that the arguments are parts of


class OpenClLauncher(Launcher):
    """Few drivers can lay an image over a buffer. So an image is an object of its own, copied from its buffer before
    each launch and back after it, and those copies are timed apart."""

    def __init__(self, context: Any, expects_images: bool = False) -> None:
        self._cl, self._context, self.expects_images = pyopencl(), context, expects_images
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
        if program.binary:
            return load_binary(self._context, base64.b64decode(program.binary))
        return build(self._context, binary.decode())

    def _image(self, image: Image, memory: Memory) -> _Bridged:
        described = f"a {image.height}×{image.width} {image.dtype} image"
        if image.bytes > memory.size:
            raise LaunchError(f"{described} takes {image.bytes:,} bytes, and its buffer has {memory.size:,}")
        shape = (image.width, image.height) if image.kind == "image2d_t" else (image.width,)
        try:
            buffer = self.allocate_raw(image.bytes) if image.kind == OVER_BUFFER else None
            flags = self._cl.mem_flags.READ_WRITE
            handle = self._cl.create_image(self._context, flags, rgba(image.dtype), shape, buffer=buffer)
            return _Bridged(image, handle, memory, buffer)
        except self._cl.Error as error:
            raise LaunchError(f"the driver cannot make {described}: {error}") from None

    def _bind(self, call: Call) -> _Bound:
        launch = call.launch
        kernel = kernel_of(call.module, launch.entry, len(launch.args) + len(launch.values))
        buffers = [memory.handle.get_sub_region(memory.offset, memory.size) for memory in call.buffers]
        images = [self._image(image, call.buffers[image.arg]) for image in launch.images]
        for bridged in images:
            buffers[bridged.image.arg] = bridged.handle
        arguments = list(buffers)
        for value in launch.values:
            arguments.insert(value.place, argument(value))
        set_arguments(kernel, arguments)
        if launch.grid:
            group = launch.local_size[: len(launch.grid)] if launch.local_size else None
            return _Bound(kernel, launch.grid, group, buffers, images, call)
        items = [groups * size for groups, size in zip(launch.global_size, launch.local_size or (1, 1, 1), strict=True)]
        return _Bound(kernel, tuple(items), launch.local_size, buffers, images, call)

    def batch(self, calls: Sequence[Call]) -> Batch:
        return _Events(self, [self._bind(call) for call in calls])

    def enqueue(self, bound: _Bound) -> Any:
        try:
            return self._cl.enqueue_nd_range_kernel(self.queue, bound.kernel, bound.items, bound.local)
        except self._cl.Error as error:
            raise LaunchError(f"{bound.items} work-items in groups of {bound.local}: {error}") from None

    def bridge(self, bound: _Bound, back: bool) -> list[Any]:
        """An image that is only written is filled too, so that a pixel which the kernel misses keeps its poison."""
        due = (each for each in bound.images if each.image.written or not back)
        return [event for each in due for event in each.copy(self.queue, back)]

    @cached_property
    def _housekeeping(self) -> Any:
        return build(self._context, Path(__file__).with_name("housekeeping.cl").read_text("utf-8"))

    @cached_property
    def _dirty(self) -> Any:
        # Drivers keep a little for themselves, and tinygrad never uses more than 32 KB.
        size = min(self.limits.local_bytes - 1024, 64 << 10)
        kernel = self._cl.Kernel(self._housekeeping, "dirty_local")
        kernel.set_arg(0, self._cl.LocalMemory(size))
        kernel.set_arg(1, np.uint32(size // 4))
        return kernel

    def dirty(self) -> None:
        items = min(32, kernel_limit(self._dirty, "WORK_GROUP_SIZE"))
        self.enqueue(_Bound(self._dirty, (self.limits.units * DIRTY_GROUPS_PER_UNIT * items,), (items,)))

    @cached_property
    def eviction(self) -> _Bound:
        filler = self.allocate(max(EVICTION_BYTES, 3 * self.limits.cache_bytes[-1]))
        self.fill(filler, 0)
        kernel = self._cl.Kernel(self._housekeeping, "evict")
        kernel.set_arg(0, buffer := filler.handle.get_sub_region(filler.offset, filler.size))
        return _Bound(kernel, (filler.size // 16,), None, [buffer])


class _Events(Batch):
    """Sums the launches' own durations, which leaves out the driver's gaps between them."""

    most_repeats = 8  # events are exact, and each launch costs the host far more than a small kernel takes

    def __init__(self, launcher: OpenClLauncher, bound: list[_Bound]) -> None:
        self._launcher, self._bound = launcher, bound
        self._bridge_us: list[float] = []

    def time(self, repeats: int = 1, cold: bool = False) -> float:
        launcher, events, copies = self._launcher, [], []
        for _ in range(repeats):
            for place, bound in enumerate(self._bound):
                copies += launcher.bridge(bound, back=False)
                if cold and not place:
                    launcher.enqueue(launcher.eviction)
                events.append(launcher.enqueue(bound))
                copies += launcher.bridge(bound, back=True)
        launcher.queue.finish()
        self._bridge_us += [sum(map(device_us, copies)) / repeats] if copies else []
        return sum(map(device_us, events)) / repeats

    def remarks(self) -> dict[str, float]:
        count = sum(bool(bound.images) for bound in self._bound)
        counted: dict[str, float] = {"image_launches": count} if count or self._launcher.expects_images else {}
        return counted | ({"bridge_us": round(median(self._bridge_us), 3)} if self._bridge_us else {})
