"""OpenCL, timed by the driver's profiling events."""

import base64
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np

from tinysweep.core.errors import UserError
from tinysweep.core.program import Image, Limits, Program, Value
from tinysweep.devices import CompileError
from tinysweep.devices.launcher import Batch, Bytes, Call, Launcher, LaunchError, Memory
from tinysweep.devices.opencl.wheels import offer_linker

EVICTION_BYTES = 128 << 20  # at least: drivers often report only their nearest cache
DIRTY_GROUPS_PER_UNIT = 64  # enough that a CPU driver gives some to every one of its threads
OVER_BUFFER = "image1d_buffer_t"
# Only these change what tinygrad renders.
EXTENSIONS = ("cl_khr_fp16", "cl_khr_fp64")


@cache
def pyopencl() -> Any:
    offer_linker()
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
        raise UserError("there is no OpenCL driver: install your GPU's, Debian's pocl-opencl-icd or the `opencl` extra")
    chosen = [each for each in platforms if (platform or "").lower() in f"{each.name} {each.version}".lower()]
    if not chosen:
        known = ", ".join(f"{each.name} ({' '.join(each.version.split()[:4])})" for each in platforms)
        raise UserError(f"no OpenCL platform is called {platform!r}: there is {known}")
    devices = [device for each in chosen for device in each.get_devices()]
    if not 0 <= index < len(devices):
        raise UserError(f"there is no OpenCL device {index}: {chosen[0].name} has {len(devices)}")
    return sorted(devices, key=lambda device: not device.type & cl.device_type.GPU)[index]


def limits_of(device: Any) -> Limits:
    return Limits(
        language="opencl",
        arch=",".join(name for name in EXTENSIONS if name in device.extensions.split()),
        units=device.max_compute_units,
        memory_bytes=device.global_mem_size,
        cache_bytes=(device.global_mem_cache_size,),
        vector_bytes=4 * device.native_vector_width_float if device.type & pyopencl().device_type.CPU else 0,
        local_threads=device.max_work_group_size,
        local_bytes=device.local_mem_size,
    )


def kernel_limit(kernel: Any, name: str) -> Any:
    """What the driver says of its work-groups, such as WORK_GROUP_SIZE."""
    return kernel.get_work_group_info(getattr(pyopencl().kernel_work_group_info, name), kernel.context.devices[0])


def kernel_of(program: Any, entry: str, arguments: int) -> Any:
    try:
        kernel = pyopencl().Kernel(program, entry)
    except pyopencl().Error:
        raise CompileError(f"there is no __kernel function called {entry}") from None
    if kernel.num_args != arguments:
        raise CompileError(f"{entry} takes {kernel.num_args} arguments, and is given {arguments}")
    return kernel


def set_arguments(kernel: Any, arguments: Sequence[Any]) -> None:
    entry, room = kernel.function_name, kernel.context.devices[0].local_mem_size
    for place, each in enumerate(arguments):
        try:
            kernel.set_arg(place, each)
        except pyopencl().Error as error:
            raise CompileError(f"argument {place} of {entry} does not fit: {error}") from None
    if (local := kernel_limit(kernel, "LOCAL_MEM_SIZE")) > room:
        raise LaunchError(f"{entry} needs {local:,} bytes of local memory, and the device has {room:,}")


def build(context: Any, source: str, options: str = "") -> Any:
    cl = pyopencl()
    try:
        with warnings.catch_warnings(action="ignore"):
            return cl.Program(context, source).build(options)
    except cl.Error as error:
        raise CompileError(str(error)) from None


def load_binary(context: Any, binary: bytes) -> Any:
    cl = pyopencl()
    try:
        with warnings.catch_warnings(action="ignore"):
            return cl.Program(context, context.devices, [binary]).build()
    except cl.Error as error:
        raise CompileError(f"its binary does not fit this driver: {error}") from None


def argument(value: Value) -> Any:
    if value.local_bytes:
        return pyopencl().LocalMemory(value.local_bytes)
    return np.void(bytes.fromhex(value.scalar)) if value.scalar else None


def copy_places(image: Image, offset: int = 0) -> Iterator[dict[str, Any]]:
    """For the copies between an image and its buffer. One copy cannot skip padding."""
    rows, pitch = 1 if image.padding else image.height, image.row_bytes + image.padding
    for y in range(0, image.height, rows):
        yield {"offset": offset + y * pitch, "origin": (0, y), "region": (image.width, rows)}


def rgba(dtype: str) -> Any:
    cl = pyopencl()
    channel = cl.channel_type.HALF_FLOAT if dtype == "float16" else cl.channel_type.FLOAT
    return cl.ImageFormat(cl.channel_order.RGBA, channel)


def device_us(event: Any) -> float:
    return float(event.profile.end - event.profile.start) / 1e3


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
    call: Call | None = None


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
