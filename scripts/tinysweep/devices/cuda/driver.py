"""The CUDA driver and NVML, through ctypes: only what the launcher needs."""

import ctypes
import weakref
from ctypes import byref, c_char_p, c_int, c_size_t, c_uint32, c_uint64, c_void_p
from functools import cache
from typing import Any

from tinysweep.core.errors import UserError
from tinysweep.core.program import Limits, TensorMap

# CUdevice_attribute
MAX_THREADS, MULTIPROCESSORS, L2_BYTES, MAJOR, MINOR, SHARED_PER_UNIT, SHARED_OPT_IN = 1, 16, 38, 75, 76, 81, 97
TENSOR_TYPES = {"float16": 6, "float32": 7, "bfloat16": 9}
SWIZZLES = {0: 0, 32: 1, 64: 2, 128: 3}
L2_PROMOTION_256B = 3
# NVML's reasons for a lowered clock: power cap, hardware slowdown, heat (two kinds), power brake.
THROTTLE_REASONS = 0x4 | 0x8 | 0x20 | 0x40 | 0x80


class CudaError(Exception):
    pass


@cache
def _library() -> ctypes.CDLL:
    try:
        return ctypes.CDLL("libcuda.so.1")
    except OSError:
        raise UserError("libcuda was not found: this device needs an NVIDIA GPU and its driver") from None


def call(function: str, *arguments: Any) -> None:
    if status := getattr(_library(), function)(*arguments):
        text = c_char_p()
        _library().cuGetErrorString(status, byref(text))
        raise CudaError(f"{function}: {(text.value or b'unknown error').decode()} (CUDA error {status})")


def create(function: str, *arguments: Any) -> c_void_p:
    handle = c_void_p()
    call(function, byref(handle), *arguments)
    return handle


class Owned:
    """A driver handle that is released with its last reference."""

    def __init__(self, handle: c_void_p, release: str) -> None:
        self.handle = handle
        weakref.finalize(self, getattr(_library(), release), handle).atexit = False


class Gpu:
    """One card. Asking about it makes no context."""

    def __init__(self, index: int) -> None:
        self.handle = c_int()
        try:
            call("cuInit", 0)
            call("cuDeviceGet", byref(self.handle), index)
        except CudaError as error:
            raise UserError(f"the NVIDIA driver has no GPU {index} ({error})") from None

    def attribute(self, which: int) -> int:
        value = c_int()
        call("cuDeviceGetAttribute", byref(value), which, self.handle)
        return value.value

    def _text(self, function: str) -> bytes:
        text = ctypes.create_string_buffer(256)
        call(function, text, len(text), self.handle)
        return text.value

    @property
    def name(self) -> str:
        return self._text("cuDeviceGetName").decode()

    @property
    def cuda_version(self) -> tuple[int, int]:
        version = c_int()
        call("cuDriverGetVersion", byref(version))
        return version.value // 1000, version.value % 1000 // 10

    @property
    def driver(self) -> str:
        release = ctypes.create_string_buffer(96)
        if nvml := _nvml():
            nvml.nvmlSystemGetDriverVersion(release, len(release))
        return "NVIDIA {} (CUDA {}.{})".format(release.value.decode(), *self.cuda_version)

    @property
    def limits(self) -> Limits:
        memory = c_size_t()
        call("cuDeviceTotalMem_v2", byref(memory), self.handle)
        return Limits(
            language="cuda",
            arch=f"sm_{self.attribute(MAJOR)}{self.attribute(MINOR)}",
            units=self.attribute(MULTIPROCESSORS),
            memory_bytes=memory.value,
            cache_bytes=(self.attribute(SHARED_PER_UNIT), self.attribute(L2_BYTES)),
            local_threads=self.attribute(MAX_THREADS),
            local_bytes=self.attribute(SHARED_OPT_IN),
        )

    def throttled(self) -> bool:
        device, reasons = c_void_p(), c_uint64()
        nvml = _nvml()
        if not nvml or nvml.nvmlDeviceGetHandleByPciBusId_v2(self._text("cuDeviceGetPCIBusId"), byref(device)):
            return False
        nvml.nvmlDeviceGetCurrentClocksThrottleReasons(device, byref(reasons))
        return bool(reasons.value & THROTTLE_REASONS)


@cache
def _nvml() -> ctypes.CDLL | None:
    try:
        library = ctypes.CDLL("libnvidia-ml.so.1")
    except OSError:
        return None
    return None if library.nvmlInit_v2() else library


def encode_tensor_map(description: TensorMap, address: int) -> "ctypes.Array[ctypes.c_char]":
    block = ctypes.create_string_buffer(128 + 128)
    encoded = (ctypes.c_char * 128).from_buffer(block, -ctypes.addressof(block) % 128)
    rank = len(description.sizes)
    call(
        "cuTensorMapEncodeTiled",
        encoded,
        TENSOR_TYPES[description.dtype],
        rank,
        c_void_p(address),
        (c_uint64 * rank)(*description.sizes),
        (c_uint64 * rank)(*description.strides),
        (c_uint32 * rank)(*description.box),
        (c_uint32 * rank)(*[1] * rank),
        0,  # no interleave
        SWIZZLES[description.swizzle],
        L2_PROMOTION_256B,
        0,  # elements out of bounds read as zero
    )
    return encoded
