"""The CUDA driver and NVML."""

import ctypes
import weakref
from collections.abc import Callable
from contextlib import suppress
from functools import cache, cached_property
from typing import Any

import pynvml
from cuda.bindings import driver

from tinysweep.core.errors import UserError
from tinysweep.core.program import SWIZZLES, Launch, Limits, TensorMap

MAP_BYTES = 128
THROTTLE_REASONS = (
    pynvml.nvmlClocksThrottleReasonSwPowerCap
    | pynvml.nvmlClocksThrottleReasonHwSlowdown
    | pynvml.nvmlClocksThrottleReasonSwThermalSlowdown
    | pynvml.nvmlClocksThrottleReasonHwThermalSlowdown
    | pynvml.nvmlClocksThrottleReasonHwPowerBrakeSlowdown
)


class CudaError(Exception):
    pass


def call(function: Callable[..., Any], *arguments: object) -> Any:
    """Gives the function's result, if it has one."""
    status, *results = function(*arguments)
    if status:
        text = (driver.cuGetErrorString(status)[1] or b"unknown error").decode()
        raise CudaError(f"{function.__name__}: {text} (CUDA error {int(status)})")
    return results[0] if results else None


def allow(function: object, attribute: str, value: int) -> None:
    which = getattr(driver.CUfunction_attribute, f"CU_FUNC_ATTRIBUTE_{attribute}")
    call(driver.cuFuncSetAttribute, function, which, value)


def launch_config(launch: Launch, stream: object, early: bool) -> Any:
    """With `early`, it may start before the launch ahead of it has ended."""
    config, overlap = driver.CUlaunchConfig(), driver.CUlaunchAttribute()
    config.gridDimX, config.gridDimY, config.gridDimZ = launch.global_size
    config.blockDimX, config.blockDimY, config.blockDimZ = launch.local_size or (1, 1, 1)
    overlap.id = driver.CUlaunchAttributeID.CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION
    overlap.value.programmaticStreamSerializationAllowed = 1
    config.sharedMemBytes, config.hStream = launch.shared_bytes, stream
    config.attrs, config.numAttrs = [overlap], int(early)
    return config


class Owned:
    """A driver handle that is released with its last reference."""

    def __init__(self, handle: Any, release: Callable[[Any], object]) -> None:
        self.handle = handle
        weakref.finalize(self, release, handle).atexit = False


def captured(stream: object, enqueue: Callable[[], object]) -> tuple[Owned, Owned]:
    """The graph of what is enqueued on the stream, and the same ready to launch."""
    call(driver.cuStreamBeginCapture, stream, driver.CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_RELAXED)
    try:
        enqueue()
    except BaseException:
        with suppress(CudaError):  # a refused launch spoils the capture, and the refusal is the news
            call(driver.cuStreamEndCapture, stream)
        raise
    graph = Owned(call(driver.cuStreamEndCapture, stream), driver.cuGraphDestroy)
    return graph, Owned(call(driver.cuGraphInstantiate, graph.handle, 0), driver.cuGraphExecDestroy)


class Gpu:
    """One card. Asking about it makes no context."""

    def __init__(self, index: int) -> None:
        try:
            call(driver.cuInit, 0)
            self.handle = call(driver.cuDeviceGet, index)
        except CudaError as error:
            raise UserError(f"the NVIDIA driver has no GPU {index} ({error})") from None
        except RuntimeError:
            raise UserError("libcuda was not found: this device needs an NVIDIA GPU and its driver") from None
        self.name = self._text(driver.cuDeviceGetName)
        version = call(driver.cuDriverGetVersion)
        self.cuda_version = version // 1000, version % 1000 // 10

    def _attribute(self, name: str) -> int:
        which = getattr(driver.CUdevice_attribute, f"CU_DEVICE_ATTRIBUTE_{name}")
        return int(call(driver.cuDeviceGetAttribute, which, self.handle))

    def _text(self, function: Callable[..., Any]) -> str:
        return str(call(function, 256, self.handle).partition(b"\0")[0].decode())

    @cached_property
    def _managed(self) -> Any:
        """NVML's handle, where there is an NVML."""
        with suppress(pynvml.NVMLError):
            pynvml.nvmlInit()
            return pynvml.nvmlDeviceGetHandleByPciBusId(self._text(driver.cuDeviceGetPCIBusId))
        return None

    @property
    def driver(self) -> str:
        release = pynvml.nvmlSystemGetDriverVersion() if self._managed else ""
        return "NVIDIA {} (CUDA {}.{})".format(release, *self.cuda_version)

    @property
    def limits(self) -> Limits:
        return Limits(
            language="cuda",
            arch=f"sm_{self._attribute('COMPUTE_CAPABILITY_MAJOR')}{self._attribute('COMPUTE_CAPABILITY_MINOR')}",
            units=self._attribute("MULTIPROCESSOR_COUNT"),
            memory_bytes=call(driver.cuDeviceTotalMem, self.handle),
            cache_bytes=(self._attribute("MAX_SHARED_MEMORY_PER_MULTIPROCESSOR"), self._attribute("L2_CACHE_SIZE")),
            local_threads=self._attribute("MAX_THREADS_PER_BLOCK"),
            local_bytes=self._attribute("MAX_SHARED_MEMORY_PER_BLOCK_OPTIN"),
        )

    def throttled(self) -> bool:
        reasons = pynvml.nvmlDeviceGetCurrentClocksThrottleReasons
        with suppress(pynvml.NVMLError):
            return bool(self._managed and reasons(self._managed) & THROTTLE_REASONS)
        return False

    def millijoules(self) -> int | None:
        """Since the driver was loaded. Cards before Volta have no such counter."""
        with suppress(pynvml.NVMLError):
            return int(pynvml.nvmlDeviceGetTotalEnergyConsumption(self._managed)) if self._managed else None
        return None


@cache
def _library() -> ctypes.CDLL:
    return ctypes.CDLL("libcuda.so.1")


def argument(arg: int | TensorMap, address: int) -> Any:
    """A kernel's argument for the buffer at this address, as a ctypes value."""
    if not isinstance(arg, TensorMap):
        return ctypes.c_void_p(address)
    # The bindings' own CUtensorMap lacks the alignment that the driver asks for.
    block, rank = ctypes.create_string_buffer(2 * MAP_BYTES), len(arg.sizes)
    encoded = (ctypes.c_char * MAP_BYTES).from_buffer(block, -ctypes.addressof(block) % MAP_BYTES)
    status = _library().cuTensorMapEncodeTiled(
        encoded,
        int(getattr(driver.CUtensorMapDataType, f"CU_TENSOR_MAP_DATA_TYPE_{arg.dtype.upper()}")),
        rank,
        ctypes.c_void_p(address),
        *((ctypes.c_uint64 * rank)(*each) for each in (arg.sizes, arg.strides)),
        *((ctypes.c_uint32 * rank)(*each) for each in (arg.box, arg.steps or [1] * rank)),
        int(driver.CUtensorMapInterleave.CU_TENSOR_MAP_INTERLEAVE_NONE),
        SWIZZLES.index(arg.swizzle),
        int(driver.CUtensorMapL2promotion.CU_TENSOR_MAP_L2_PROMOTION_L2_256B),
        int(driver.CUtensorMapFloatOOBfill.CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE),  # elements out of bounds read as zero
    )
    if status:
        raise CudaError(f"cuTensorMapEncodeTiled: CUDA error {status}")
    return encoded
