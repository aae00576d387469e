"""Finds OpenCL devices through pyopencl, and builds and binds their kernels."""

import warnings
from collections.abc import Iterator, Sequence
from functools import cache
from typing import Any

import numpy as np

from tinysweep.core.errors import UserError
from tinysweep.core.program import Image, Limits, Value
from tinysweep.devices import CompileError
from tinysweep.devices.launcher import LaunchError
from tinysweep.devices.opencl.wheels import offer_linker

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
