"""Schedules Tensors and writes down what tinygrad would run, without running it."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence

import numpy as np
from tinygrad import Context, Device, Tensor, dtypes
from tinygrad.codegen.simplify import pm_flatten_range
from tinygrad.device import Buffer as DeviceBuffer
from tinygrad.dtype import strong_dtype
from tinygrad.engine.realize import get_call_arg_uops
from tinygrad.helpers import IMAGE, all_int
from tinygrad.schedule.rangeify import pm_mops
from tinygrad.uop.ops import Ops, UOp, graph_rewrite

from tinysweep.bridge.sources import source_of
from tinysweep.bridge.uops import dtype_name, export_ast
from tinysweep.core.errors import UserError
from tinysweep.core.plan import Port, Span, Stretch
from tinysweep.graph.ast import VARIABLE, Ast, Buffer
from tinysweep.graph.bounded import Array
from tinysweep.graph.model import KernelCall, Model, Signature, View
from tinysweep.graph.variables import fixed_at


def variable_of(call: UOp) -> UOp | None:
    """A kernel's one variable, if it may take any value in a range."""
    if len(found := call.src[0].variables()) != 1:
        return None
    [only] = found
    is_plain = only.arg.multiple_of == 1 and dtypes.is_int(only.dtype)
    return only if is_plain and dtypes.int32.min <= only.vmin <= only.vmax <= dtypes.int32.max else None


def plain_ast(call: UOp, variables: Mapping[str, int]) -> Ast:
    """Other variables than that take the values that they have now."""
    sink, buffers = call.src[0], [Buffer(arg.max_numel(), dtype_name(arg.dtype)) for arg in get_call_arg_uops(call)]
    if variable_of(call) is not None:
        buffers.append(VARIABLE)
    elif bound := {name: name.const_like(variables[name.expr]) for name in sink.variables()}:
        sink = graph_rewrite(sink.substitute(bound).simplify(), pm_flatten_range)
    return export_ast(graph_rewrite(sink, pm_mops, bottom_up=True), buffers)


def contents(buffer: DeviceBuffer) -> Array | None:
    """A copy of its bytes, if it has any yet."""
    if not buffer.is_allocated() and not buffer.device.startswith("DISK"):
        return None
    return np.frombuffer(buffer.ensure_allocated().as_memoryview(), np.uint8)


def single_buffer(uop: UOp) -> DeviceBuffer:
    if not isinstance(buffer := uop.buffer, DeviceBuffer):
        raise UserError("it is sharded over several devices, and tinysweep measures one device at a time")
    return buffer


def at_widest(uop: UOp) -> UOp:
    """A tensor of a symbolic shape is a corner of one that has the largest."""
    return uop if all_int(uop.shape) else uop.base


class Trace:
    """Copies between devices are not kernels: a copy's destination simply stands for its source."""

    def __init__(self, running: bool = False, splits_sums: bool = True) -> None:
        """Where the kernels also run, each storage's starting data is copied before they can change it.

        tinygrad splits long sums by default, though a long table's look-up then reads all of it.
        """
        self._settings = {"SCACHE": 0} | ({} if splits_sums else {"SPLIT_REDUCEOP": 0})
        self._copies: dict[int, Array | None] | None = {} if running else None
        self._asts: dict[Ast, int] = {}
        self._fixed: set[Ast] = set()  # those that a kernel has at more than one value of its variables, or with none
        self._variables: dict[tuple[str, int, tuple[int, int]], View] = {}  # by name, value and range
        self._padded: set[int] = set()
        self._calls: list[KernelCall] = []
        self._storages: list[DeviceBuffer] = []  # where each one's starting data lies
        self._places: dict[DeviceBuffer, tuple[int, int]] = {}  # storage and offset
        self._written: set[int] = set()

    def _view(self, uop: UOp) -> View:
        buffer = single_buffer(at_widest(uop))
        if buffer.base not in self._places:
            self._start(buffer.base, buffer.base)
        storage, offset = self._places[buffer.base]
        return View(
            storage=storage, offset=offset + buffer.offset, buffer=Buffer(buffer.size, dtype_name(buffer.dtype))
        )

    def _start(self, buffer: DeviceBuffer, data: DeviceBuffer) -> None:
        self._places[buffer] = (len(self._storages), 0)
        if self._copies is not None:
            self._copies[len(self._storages)] = contents(data)
        self._storages.append(data)

    def _copy(self, destination: UOp, source: UOp) -> None:
        to, data = single_buffer(destination), single_buffer(source)
        if to.nbytes != to.base.nbytes:
            raise UserError("it copies between devices into a part of a buffer: realise that tensor first")
        if data.base in self._places and self._places[data.base][0] in self._written:
            view = self._view(source)
            self._places[to.base] = (view.storage, view.offset)
        elif data.base in self._places and not data.base.is_allocated():  # a copy of a copy
            view = self._view(source)
            self._start(to.base, self._storages[view.storage].view(data.size, data.dtype, view.offset))
        else:
            self._start(to.base, data)

    def _variable(self, name: str, value: int, ends: tuple[int, int]) -> View:
        if (name, value, ends) not in self._variables:
            data = DeviceBuffer("PYTHON", 1, dtypes.int32, initial_value=np.int32(value).tobytes())
            self._start(data, data)
            self._variables[name, value, ends] = View(storage=self._places[data][0], offset=0, buffer=VARIABLE)
        return self._variables[name, value, ends]

    def add(self, linear: UOp, variables: Mapping[str, int]) -> None:
        for call in linear.src:
            arguments = get_call_arg_uops(call)
            if call.src[0].op is Ops.COPY:
                self._copy(*arguments)
                continue
            try:
                ast = plain_ast(call, variables)
            except UserError as error:
                raise UserError(f"kernel {len(self._calls)}: {error}") from None
            if ast.variable or not call.src[0].variables():
                self._fixed.add(ast)
            is_new = [not single_buffer(uop).base.is_allocated() for uop in arguments]
            views = tuple(map(self._view, arguments))
            if ast.variable:
                [name] = (each.expr for each in call.src[0].variables())
                views += (self._variable(name, variables[name], ast.variable),)
                widest = [fixed_at(ast, end) for end in ast.variable]
                filled = (slot for slot in ast.outputs if is_new[slot] and any(each.fills(slot) for each in widest))
                self._padded |= {views[slot].storage for slot in filled}
            self._written |= {views[slot].storage for slot in ast.outputs}
            number = self._asts.setdefault(ast, len(self._asts))
            self._calls.append(KernelCall(ast=number, views=views, source=source_of(call)))

    def schedule(self, tensors: Iterable[Tensor]) -> None:
        """Adds the kernels that would realise them. From then on they count as realised."""
        if lazy := [tensor for tensor in tensors if _has_data(tensor) and not tensor.uop.has_buffer_identity()]:
            with Context(**self._settings):
                self.add(*Tensor.linear_with_vars(*lazy))

    def _unread(self) -> list[View]:
        """What is written and not read afterwards: the results of a step that works in place."""
        asts, views = list(self._asts), dict[View, None]()
        for call in self._calls:
            read = {call.views[slot] for slot in asts[call.ast].inputs}
            views = {view: None for view in views if view not in read}
            views |= dict.fromkeys(call.views[slot] for slot in asts[call.ast].outputs)
        return list(views)

    def model(self, outputs: Sequence[Tensor], inputs: Mapping[str, Tensor]) -> Model:
        """Inputs that no kernel reads as a whole buffer are left unnamed."""
        whole = {name: tensor.uop for name, tensor in inputs.items() if tensor.uop.has_buffer_identity()}
        named = {name: self._view(uop) for name, uop in whole.items() if single_buffer(uop).base in self._places}
        views = tuple([self._view(output.uop) for output in outputs] or self._unread())
        sizes = tuple(buffer.nbytes for buffer in self._storages)
        asts, symbolic = tuple(self._asts), tuple(n for ast, n in self._asts.items() if ast not in self._fixed)
        return Model(
            asts=asts,
            calls=tuple(self._calls),
            storages=sizes,
            outputs=views,
            inputs=named | {name: view for (name, _, _), view in self._variables.items() if named},
            symbolic=symbolic,
            padded=tuple(sorted(self._padded - {view.storage for view in views})),
        )

    def spans(self, tensors: Mapping[str, Tensor]) -> dict[str, Span]:
        """Of realised tensors. Those that no kernel uses join the model all the same."""
        return {name: self._view(tensor.uop).span for name, tensor in tensors.items()}

    def _port(self, name: str, tensor: Tensor, fixed: bool = False) -> Port:
        if tensor.uop.is_virtual:  # a constant, which no kernel writes
            tensor = tensor.cast(strong_dtype(tensor.dtype)).clone(Device.DEFAULT).realize()
        span = Span(0, 0, 0) if 0 in tensor.shape else self._view(tensor.uop).span
        return Port(name=name, dtype=dtype_name(tensor.dtype), shape=tensor.max_shape, span=span, fixed=fixed)

    def signed(
        self,
        model: Model,
        inputs: Mapping[str, Tensor],
        outputs: Mapping[str, Tensor],
        fixed: Collection[str] = (),
        stretch: Stretch | None = None,
    ) -> Model:
        """With its signature. `outputs` are all of them, each as `storable` gave it where it did."""
        whole = {name: each for name, each in inputs.items() if each.uop.has_buffer_identity() or 0 in each.shape}
        taken = tuple(self._port(name, tensor, name in fixed) for name, tensor in whole.items())
        made = [port.name for port in taken if port.span.size and port.span.storage in model.overwritten]
        unfit = [f"its input {name!r} is not a whole, realised Tensor" for name in (*(inputs.keys() - whole), *made)]
        given = tuple(self._port(name, tensor) for name, tensor in outputs.items())
        for (name, _, ends), view in self._variables.items() if taken else ():
            unfit += [f"its variable {name!r} shares its name"] * any(port.name == name for port in taken)
            taken += (Port(name=name, dtype=VARIABLE.dtype, shape=(), span=view.span, ends=ends),)
        signature = Signature(inputs=taken, outputs=given, unfit=min(unfit, default=""), stretch=stretch)
        return model.model_copy(update={"signature": signature, "storages": tuple(b.nbytes for b in self._storages)})

    def arrays(self) -> Iterator[tuple[str, Array]]:
        for number, buffer in enumerate(self._storages):
            if (data := contents(buffer) if self._copies is None else self._copies[number]) is not None:
                yield f"storage/{number}", data


def _has_data(tensor: Tensor) -> bool:
    return not tensor.uop.is_virtual and 0 not in tensor.shape


def storable(tensors: Sequence[Tensor]) -> dict[int, Tensor]:
    """By their places, each as a whole buffer. Constants and empty tensors have none, and are left out."""
    return {place: tensor.contiguous() for place, tensor in enumerate(tensors) if _has_data(tensor)}


def schedule(tensors: Sequence[Tensor], trace: Trace | None = None) -> tuple[Trace, dict[int, Tensor]]:
    """As `realize` would, so a view at the end is not fused into the last kernel. Also returns the storable outputs."""
    trace = trace or Trace()
    if not IMAGE:  # image convolutions all end in a view, and are deployed as thneed files, whose outputs are buffers
        trace.schedule(tensors)
    trace.schedule((outputs := storable(tensors)).values())
    return trace, outputs
