"""Reads one of tinygrad's schedules before its memory is planned, when each buffer is still its own."""

from collections.abc import Collection, Iterator
from functools import lru_cache
from typing import NamedTuple

from tinygrad import dtypes
from tinygrad.engine.realize import get_call_arg_uops
from tinygrad.tensor import all_tensors
from tinygrad.uop.ops import KernelInfo, Ops, UOp, buffers

from tinysweep.bridge.tracing import plain_ast, variable_of
from tinysweep.core.errors import UserError
from tinysweep.graph.regions import Wiring

ALIGNMENT = 16  # bytes: the widest access that needs it
CUSTOM = "it is a custom kernel"
STORAGES = (Ops.BUFFER, Ops.PARAM)  # a PARAM is a TinyJit's input


class Argument(NamedTuple):
    uop: UOp
    storages: tuple[UOp, ...]  # several, if it is sharded
    offset: int | None  # bytes; None where it is symbolic or cannot be told

    @property
    def is_aligned(self) -> bool:
        """A slice of a tensor can start anywhere, and winners were proved on whole buffers."""
        return self.offset is not None and self.offset % ALIGNMENT == 0


class ReadCall(NamedTuple):
    uop: UOp
    arguments: tuple[Argument, ...]
    wiring: Wiring | None  # of the kernel alone
    obstacle: str  # why it has none


def identity(call: UOp) -> object:
    """It keeps no buffer alive."""
    return call.src[0], *((argument.max_numel(), argument.dtype) for argument in get_call_arg_uops(call))


def _storages(uop: UOp) -> Iterator[UOp]:
    if uop.op in STORAGES:
        yield uop
    else:
        for source in uop.src if uop.op is Ops.MSTACK else uop.src[:1]:
            yield from _storages(source)


def argument_of(uop: UOp, with_offset: bool) -> Argument:
    if uop.op in STORAGES:
        return Argument(uop, (uop,), 0)
    view = uop.contiguous_view() if with_offset else None
    return Argument(uop, tuple(_storages(uop)), view[1] * view[0].dtype.itemsize if view else None)


@lru_cache(maxsize=4096)
def _stored_slots(sink: UOp) -> frozenset[int]:
    targets = (target for uop in sink.toposort() if uop.op is Ops.STORE for target in _storages(uop.src[0]))
    return frozenset(target.arg.slot for target in targets if target.op is Ops.PARAM)


def written(call: UOp, is_compiled: bool = False) -> Iterator[UOp]:
    """The storages that it may write. Until tinygrad has compiled it, a custom program does not say which."""
    code, arguments = call.src[0], get_call_arg_uops(call)
    slots: Collection[int] = range(len(arguments))
    if code.op is Ops.SINK:
        slots = _stored_slots(code)
    elif code.op is Ops.COPY:
        slots = (0,)
    elif is_compiled:
        slots = code.arg.outs if code.op is Ops.PROGRAM else ()
    return (storage for slot, uop in enumerate(arguments) if slot in slots for storage in _storages(uop))


def still_needed(held: Collection[UOp]) -> set[UOp]:
    """An eager schedule holds the result of every `contiguous()`. As a TinyJit does, ask if a Tensor can reach it."""
    reached: set[UOp] = set()
    pending = [tensor.uop for reference in list(all_tensors) if (tensor := reference()) is not None]
    while pending:
        if (uop := pending.pop()) not in reached:
            reached.add(uop)
            pending += uop.src
    return {buffer for buffer in held if buffer in reached or buffer in buffers}


def named(variable: UOp) -> UOp:
    """The same in every kernel, whatever its place among the parameters."""
    return UOp.variable(variable.expr, variable.vmin, variable.vmax, variable.dtype, param=True)


def storing(variable: UOp, holder: UOp) -> UOp:
    """The call that gives winners a variable's value. tinygrad itself knows that only as it runs."""
    store = UOp.param(0, dtypes.int32, (1,)).index(UOp.const(0)).store(variable.cast(dtypes.int32))
    call: UOp = store.sink(arg=KernelInfo("variable")).call(holder)
    return call


class Reader:
    """It exports each kernel's AST once."""

    def __init__(self, device: str) -> None:
        self._device, self._found = device, dict[object, Wiring | str]()
        self.holders: dict[UOp, UOp] = {}  # for each variable, the buffer in which winners find its value

    def _export(self, call: UOp) -> Wiring | str:
        if call.src[0].variables() and variable_of(call) is None:
            return "it has several variables, and a winner may have one"
        try:
            return Wiring.of(plain_ast(call, {}))
        except UserError:
            return CUSTOM

    def _find(self, call: UOp) -> Wiring | str:
        if call.src[0].op is not Ops.SINK:
            return CUSTOM
        if any(argument.device != self._device for argument in get_call_arg_uops(call)):
            return f"it is sharded, or is not on {self._device}"
        if (known := identity(call)) not in self._found:
            self._found[known] = self._export(call)
        return self._found[known]

    def read(self, call: UOp) -> ReadCall:
        found = self._find(call)
        arguments = tuple(argument_of(uop, isinstance(found, Wiring)) for uop in get_call_arg_uops(call))
        if isinstance(found, str):
            return ReadCall(call, arguments, None, found)
        if found.variable and (variable := variable_of(call)) is not None:
            if (name := named(variable)) not in self.holders:
                self.holders[name] = UOp.new_buffer(self._device, 1, dtypes.int32)
            arguments += (argument_of(self.holders[name], True),)
        return ReadCall(call, arguments, found, "")
