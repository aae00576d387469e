"""Arrays on an NVIDIA GPU, taken from and given to other libraries through DLPack."""

import ctypes
import struct
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from math import prod
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np
from cuda.bindings import driver

from tinysweep.core.errors import UserError
from tinysweep.devices.cuda.driver import Gpu, Owned, call

ON_CUDA, DEFAULT_STREAM = 2, 1
KINDS = {0: "int", 1: "uint", 2: "float", 4: "bfloat", 6: "bool"}
BFLOAT = 4
# A DLTensor: its data; its device's kind and number; its rank; its type's kind, bits and lanes; shape, strides, offset.
TENSOR, DEVICE_AT, KIND_AT = struct.Struct("PiiiBBHPPQ"), 8, 20
_contents = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


class Borrowed(NamedTuple):
    address: int
    shape: tuple[int, ...]
    dtype: str
    gpu: int
    is_dense: bool
    owner: object


def _borrow(array: Any) -> Borrowed:
    """Its producer makes the default stream wait for it."""
    if isinstance(array, DeviceArray):
        return Borrowed(array.address, array.shape, array.dtype_name, array.card.index, True, array)
    capsule = array.__dlpack__(stream=DEFAULT_STREAM)
    fields = TENSOR.unpack(ctypes.string_at(_contents(capsule, b"dltensor"), TENSOR.size))
    data, _, index, rank, kind, bits, _, sizes, strides, offset = fields
    longs = ctypes.c_int64 * rank
    shape, is_dense, step = tuple(longs.from_address(sizes)) if rank else (), True, 1
    for size, stride in zip(shape[::-1], longs.from_address(strides)[::-1] if strides else (), strict=False):
        is_dense, step = is_dense and (stride == step or size == 1), step * size
    dtype = "bool" if KINDS.get(kind) == "bool" else f"{KINDS.get(kind, 'another type of ')}{bits}"
    return Borrowed(data + offset, shape, dtype, index, is_dense or 0 in shape, capsule)


class GpuMemory:
    """Memory that an array has left is used again, since the driver takes longer to allocate than a model to run."""

    def __init__(self, index: int) -> None:
        self.index, self._context = index, call(driver.cuDevicePrimaryCtxRetain, Gpu(index).handle)
        self.spares = defaultdict[int, list[Owned]](list)

    @contextmanager
    def current(self) -> Iterator[None]:
        call(driver.cuCtxPushCurrent, self._context)
        try:
            yield
        finally:
            call(driver.cuCtxPopCurrent)

    def take(self, size: int) -> Owned:
        try:
            return self.spares[size].pop()
        except IndexError:
            with self.current():
                return Owned(call(driver.cuMemAlloc, max(size, 1)), driver.cuMemFree)

    def empty(self, shape: tuple[int, ...], dtype: np.dtype[Any], dtype_name: str) -> "DeviceArray":
        return DeviceArray(self, shape, dtype, dtype_name)

    def borrow(self, array: Any, title: str) -> Borrowed:
        try:
            lent = _borrow(array)
        except (BufferError, RuntimeError) as error:
            raise UserError(f"{title} cannot be read: {error}") from None
        if lent.gpu != self.index:
            raise UserError(f"{title} is on GPU {lent.gpu}, and the model is on GPU {self.index}")
        if not lent.is_dense:
            raise UserError(f"{title} is on the GPU, and there it has to be contiguous")
        return lent

    def wait(self) -> None:
        with self.current():
            call(driver.cuStreamSynchronize, 0)

    def copy_of(self, values: np.ndarray[Any, Any]) -> "DeviceArray":
        array, dense = self.empty(values.shape, values.dtype, values.dtype.name), np.ascontiguousarray(values)
        with self.current():
            call(driver.cuMemcpyHtoD, array.address, dense.ctypes.data, array.nbytes)
        return array


class DeviceArray:
    """Pass it to `torch.from_dlpack` or its like, or to `numpy.asarray` for a copy on the host."""

    _memory: Owned | None = None

    def __init__(self, card: GpuMemory, shape: tuple[int, ...], dtype: np.dtype[Any], dtype_name: str) -> None:
        self.card, self.shape, self.dtype, self.dtype_name = card, shape, dtype, dtype_name
        self.nbytes = prod(shape) * dtype.itemsize
        self._memory = card.take(self.nbytes)
        self.address = int(self._memory.handle)

    def __del__(self) -> None:
        if self._memory:
            self.card.spares[self.nbytes].append(self._memory)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray[Any, Any]:
        values = np.empty(self.shape, self.dtype)
        with self.card.current():
            call(driver.cuMemcpyDtoH, values.ctypes.data, self.address, self.nbytes)
        return np.asarray(values, dtype)

    def __dlpack_device__(self) -> tuple[int, int]:
        return ON_CUDA, self.card.index

    def __dlpack__(self, *, stream: int | None = None, **options: Any) -> Any:
        """NumPy makes the capsule and keeps this array alive for it. It is only told that the memory is the host's."""
        if options.get("copy") or options.get("dl_device") not in (None, self.__dlpack_device__()):
            raise BufferError("it is lent only where it lies: use numpy.asarray for a copy")
        if stream not in (None, DEFAULT_STREAM, -1):
            self.card.wait()
        is_bfloat = self.dtype_name == "bfloat16"
        interface = {
            "data": (self.address, False),
            "shape": self.shape,
            "typestr": "<u2" if is_bfloat else self.dtype.str,
        }
        capsule = np.asarray(SimpleNamespace(__array_interface__=interface, owner=self)).__dlpack__()
        tensor = _contents(capsule, b"dltensor")
        ctypes.memmove(tensor + DEVICE_AT, struct.pack("ii", *self.__dlpack_device__()), 8)
        if is_bfloat:
            ctypes.memset(tensor + KIND_AT, BFLOAT, 1)
        return capsule
