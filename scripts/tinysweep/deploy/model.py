"""A plan as a function of arrays."""

from collections.abc import Mapping
from copy import copy
from ctypes import addressof, c_char, c_void_p
from math import prod
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from tinysweep.core.errors import UserError
from tinysweep.core.plan import Plan, Port
from tinysweep.deploy.native import NativeModel
from tinysweep.graph.ast import numpy_dtype

if TYPE_CHECKING:
    from tinysweep.deploy.device_arrays import GpuMemory

LINE_BYTES, ON_HOST, PINNED = 64, 1, 3


class Slot:
    """What a model takes or gives under one name."""

    def __init__(self, port: Port, role: str) -> None:
        self.name, self.dtype, self.nbytes = port.name, numpy_dtype(port.dtype), port.span.size
        self.shape = (self.nbytes // self.dtype.itemsize,) if port.shape is None else port.shape
        self.dtype_name, self.title = self.dtype.name, f"the {role} {port.name!r}"
        self._takes_any_shape = port.shape is None
        self.ends = port.ends
        self._lends_a_buffer = bool(self.nbytes and not self.ends and self.dtype.isbuiltin == 1)

    def __repr__(self) -> str:
        return f"{self.dtype}{list(self.shape)}"

    def resized(self, axis: int, length: int) -> "Slot":
        slot = copy(self)
        slot.shape = (*self.shape[:axis], length, *self.shape[axis + 1 :])
        slot.nbytes = prod(slot.shape) * self.dtype.itemsize
        return slot

    def check(self, shape: tuple[int, ...], dtype: object) -> None:
        if dtype != self.dtype_name:
            raise UserError(f"{self.title} is {dtype}, and should be {self.dtype}")
        if shape != self.shape and not (self._takes_any_shape and prod(shape) == prod(self.shape)):
            raise UserError(f"{self.title} has the shape {list(shape)}, and was tuned for {list(self.shape)}")

    def on_host(self, value: Any) -> np.ndarray[Any, Any]:
        """Python's own numbers have no dtype to be wrong."""
        try:
            array = np.asarray(value, order="C") if hasattr(value, "__array__") else self._converted(value)
        except (TypeError, ValueError, OverflowError, RuntimeError, BufferError) as error:
            raise UserError(f"{self.title} cannot be read as an array of {self.dtype}: {error}") from None
        if array.dtype != self.dtype or array.shape != self.shape:
            self.check(array.shape, str(array.dtype))
        if self.ends and not self.ends[0] <= array <= self.ends[1]:
            raise UserError(f"{self.title} is {array}, and was tuned for {self.ends[0]} to {self.ends[1]}")
        return array

    def _converted(self, value: Any) -> np.ndarray[Any, Any]:
        if hasattr(value, "__dlpack__"):
            return np.asarray(np.from_dlpack(value), order="C")
        if not isinstance(value, list | tuple | int | float):
            raise TypeError(f"it is a {type(value).__name__}")
        array = np.asarray(value, self.dtype)
        if self.dtype.kind in "biu" and (array != np.asarray(value)).any():
            raise ValueError("it holds other values")
        return array

    def address_as_it_is(self, value: Any) -> int:
        """0 unless it is the usual array. A model empties the caches, after which `ndarray.ctypes` takes 10 µs."""
        is_usual = type(value) is np.ndarray and value.dtype is self.dtype and value.shape == self.shape
        return addressof(c_char.from_buffer(value)) if is_usual and self._lends_a_buffer and value.flags.carray else 0

    def new(self) -> tuple[np.ndarray[Any, Any], int]:
        """An array and its address. It starts a cache line, as the timed buffers did."""
        block: Any = np.empty(self.nbytes + LINE_BYTES, np.uint8)
        start = addressof(c_char.from_buffer(block))
        return np.ndarray(self.shape, self.dtype, block, -start % LINE_BYTES), start + -start % LINE_BYTES


Slots = dict[str, Slot]


def _is_on_device(value: Any) -> bool:
    where = type(value) is not np.ndarray and getattr(value, "__dlpack_device__", None)
    return bool(where and where()[0] not in (ON_HOST, PINNED))


class TunedModel:
    """`inputs` and `outputs` give each name's `shape` and `dtype`. Calls from several threads take turns."""

    def __init__(self, plan: Plan, weights: Path, threads: int, made: Mapping[str, bytes] | None = None) -> None:
        self.name, self.gpu = plan.workload, _gpu_for(plan)
        self.inputs = {port.name: Slot(port, "input") for port in plan.inputs}
        self.outputs = {port.name: Slot(port, "output") for port in plan.outputs}
        self._slots = self.inputs, self.outputs, plan.stretch.most if plan.stretch else 0
        self._native = NativeModel(plan, weights, plan.index if self.gpu else threads, made or {})
        self._taken, self._given = c_void_p * len(plan.inputs), c_void_p * len(plan.outputs)

    def __repr__(self) -> str:
        return f"<{self.name}: {self.inputs} → {self.outputs}>"

    def __call__(self, /, *arrays: Any, **named: Any) -> dict[str, Any]:
        if arrays and named and (twice := named.keys() & list(self.inputs)[: len(arrays)]):
            raise UserError(f"the input {min(twice)!r} is given twice")
        if len(arrays) > len(self.inputs):
            raise UserError(f"{self.name} got {len(arrays)} arrays, and its inputs are {list(self.inputs)}")
        return self.run(dict(zip(self.inputs, arrays, strict=False), **named))

    def _address(self, slot: Slot, value: Any, alive: list[object]) -> int:
        alive.append(value)  # a mapping such as `np.load`'s makes it afresh
        if address := slot.address_as_it_is(value):
            return address
        if not _is_on_device(value):
            alive.append(array := slot.on_host(value))
            return array.ctypes.data
        if not self.gpu:
            raise UserError(f"{slot.title} is on a GPU, and {self.name} was tuned for the CPU")
        alive.append(lent := self.gpu.borrow(value, slot.title))
        slot.check(lent.shape, lent.dtype)
        return lent.address

    def _slots_for(self, inputs: Mapping[str, Any]) -> tuple[Slots, Slots, int]:
        """Those of the inputs and of the outputs, and their length where the model has a range of them."""
        return self._slots

    def run(self, inputs: Mapping[str, Any], out: Mapping[str, Any] | None = None) -> dict[str, Any]:
        """Writes each output that `out` names into that array. The others are new, and on the GPU if an input is."""
        if inputs.keys() != self.inputs.keys() or (out and not out.keys() <= self.outputs.keys()):
            raise self._wrong_names(inputs, out or {})
        alive: list[object] = []
        takes, gives, length = self._slots_for(inputs)
        taken = self._taken(*[self._address(slot, inputs[name], alive) for name, slot in takes.items()])
        gpu = self.gpu if self.gpu and any(map(_is_on_device, inputs.values())) else None
        results, addresses = {}, []
        for name, slot in gives.items():
            if out and name in out:
                results[name] = array = out[name]
                if not _is_on_device(array) and not (isinstance(array, np.ndarray) and array.flags.carray):
                    raise UserError(f"the array for {slot.title} should be a writable, contiguous NumPy array")
                addresses.append(self._address(slot, array, alive))
            elif gpu:
                results[name] = on_card = gpu.empty(slot.shape, slot.dtype, slot.dtype_name)
                addresses.append(on_card.address)
            else:
                results[name], address = slot.new()
                addresses.append(address)
        native = self._native
        # Only our own arrays know that they have to wait for the default stream.
        call = native.start if gpu and not out else native.run
        if error := call(native.handle, length, taken, self._given(*addresses)):
            raise native.failure(error, self.name)
        return results

    def _wrong_names(self, inputs: Mapping[str, Any], out: Mapping[str, Any]) -> UserError:
        for role, given, known in (("input", inputs, self.inputs), ("output", out, self.outputs)):
            if unknown := [name for name in given if name not in known]:
                return UserError(f"{self.name} has no {role} {unknown[0]!r}: its {role}s are {list(known)}")
        return UserError(f"{self.name} also needs {[name for name in self.inputs if name not in inputs]}")


def _gpu_for(plan: Plan) -> "GpuMemory | None":
    if plan.limits.language != "cuda":
        return None
    from tinysweep.deploy.device_arrays import GpuMemory

    return GpuMemory(plan.index)
