"""Runs a pickled TinyJit kernel by kernel, and writes down each one's code and what the pickle's own binary did."""

import pickle
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from tinygrad import Device, dtypes
from tinygrad.device import Buffer as DeviceBuffer
from tinygrad.engine.jit import CapturedJit
from tinygrad.engine.realize import resolve_params, run_linear
from tinygrad.nn.state import get_parameters
from tinygrad.uop.ops import Ops, UOp

from tinysweep.bridge.lowering import program_of
from tinysweep.bridge.tracing import contents, single_buffer
from tinysweep.bridge.uops import dtype_name
from tinysweep.core.errors import UserError
from tinysweep.graph.ast import Buffer, is_float, numpy_dtype
from tinysweep.graph.bounded import Array
from tinysweep.graph.model import ModelWriter, Replayed, View
from tinysweep.graph.observation import Contents, Observations, on_poisons, outline

CAPTURE_IT = "save it with `tinysweep.capture(fn, *inputs).save(path)` instead"
Place = tuple[DeviceBuffer, int, int]


def _unpickled(path: Path) -> CapturedJit[Any]:
    try:
        with path.open("rb") as file:
            loaded = pickle.load(file)
    except Exception as error:
        raise UserError(
            f"{path} is neither a capture nor a pickle that loads here ({type(error).__name__}: {error}): {CAPTURE_IT}"
        ) from None
    if not isinstance(captured := getattr(loaded, "captured", loaded), CapturedJit):
        raise UserError(f"{path} holds a {type(loaded).__name__}, not a TinyJit")
    return captured


def _calls(linear: UOp) -> Iterator[UOp]:
    for call in linear.src:
        is_graph = call.src[0].op is Ops.CUSTOM_FUNCTION and call.src[0].arg == "graph"
        yield from _calls(call.src[0].src[0]) if is_graph else [call]


def _read(buffer: DeviceBuffer) -> Array:
    data = contents(buffer.ensure_allocated())
    assert data is not None
    return data


def _write(buffer: DeviceBuffer, data: Array) -> None:
    source = DeviceBuffer("PYTHON", buffer.size, buffer.dtype, opaque=memoryview(bytearray(data.data)))
    buffer.ensure_allocated().copy_from(source)


def _inputs(calls: Sequence[UOp]) -> tuple[UOp, ...]:
    """A pickle holds none, so they are drawn: N(0,1), and 0 or 1 for integers."""
    used = (uop for call in calls for argument in call.src[1:] for uop in argument.toposort())
    params, rng = {uop.arg.slot: uop for uop in used if uop.op is Ops.PARAM}, np.random.default_rng(0)
    inputs = [UOp.new_buffer("PYTHON", 1, dtypes.uint8)] * (max(params, default=-1) + 1)
    for slot, param in sorted(params.items()):
        size, dtype = param.max_numel(), dtype_name(param.dtype)
        values = rng.standard_normal(size) if is_float(dtype) else rng.integers(0, 2, size)
        # Staged in host memory, since an input on NumPy's device cannot be allocated.
        inputs[slot] = UOp.new_buffer("PYTHON" if param.device == "NPY" else param.device or "", size, param.dtype)
        _write(single_buffer(inputs[slot]), values.astype(numpy_dtype(dtype)).view(np.uint8))
    return tuple(inputs)


def _described(program: UOp) -> Replayed:
    info, estimates = program.arg, program.src[0].arg.estimates
    if info.target.device != (device := Device.DEFAULT.partition(":")[0]):
        raise UserError(
            f"it was pickled with code for {info.target.device}, which {device} cannot run: "
            f"give it `only: {{targets: [{info.target.device}]}}`, or {CAPTURE_IT}"
        )
    return Replayed(name=info.function_name, program=program_of(program), flops=estimates.ops, bytes=estimates.mem)


class _Replay:
    def __init__(self, writer: ModelWriter, inputs: tuple[UOp, ...]) -> None:
        self._seen, self._inputs = Observations(writer), inputs
        self._storages: dict[DeviceBuffer, int] = {}
        self._copied: dict[Place, int] = {}  # copies are skipped, so what they wrote is a storage of its own

    def _new_storage(self, buffer: DeviceBuffer) -> int:
        return self._seen.new_storage(buffer.nbytes, contents(buffer))

    def _view(self, buffer: DeviceBuffer) -> View:
        plain = Buffer(buffer.size, dtype_name(buffer.dtype))
        if (storage := self._copied.get((buffer.base, buffer.offset, buffer.nbytes))) is not None:
            return View(storage=storage, offset=0, buffer=plain)
        if buffer.base not in self._storages:
            self._storages[buffer.base] = self._new_storage(buffer.base)
        return View(storage=self._storages[buffer.base], offset=buffer.offset, buffer=plain)

    def _run(self, call: UOp) -> None:
        run_linear(UOp(Ops.LINEAR, src=(call,)), input_uops=self._inputs, jit=True)

    def add(self, call: UOp) -> None:
        program, buffers = call.src[0], list(map(single_buffer, resolve_params(call, self._inputs)))
        if program.op is Ops.COPY:
            self._run(call)
            self._copied[buffers[0].base, buffers[0].offset, buffers[0].nbytes] = self._new_storage(buffers[0])
            return
        kernel, views = _described(program), tuple(map(self._view, buffers))
        ast = outline(kernel, views, program.arg.ins, program.arg.outs)

        def put(outputs: Contents) -> None:
            for slot in ast.outputs:
                _write(buffers[slot], outputs[slot])

        def run(outputs: Contents) -> Contents:
            put(outputs)
            self._run(call)
            return {slot: _read(buffers[slot]) for slot in ast.outputs}

        if ast in self._seen.numbers:
            self._run(call)
        else:
            start = {slot: _read(buffers[slot]) for slot in {*ast.inputs, *ast.outputs}}
            results, written = on_poisons(run, views, start, [slot for slot in ast.outputs if slot not in ast.inputs])
            put(results)
            self._seen.new_kernel(ast, kernel, start, results, written)
        self._seen.add_call(ast, views)

    def finish(self, outputs: Sequence[DeviceBuffer]) -> None:
        self._seen.finish([(self._view(buffer), _read(buffer)) for buffer in outputs])


def replay(path: Path, writer: ModelWriter) -> None:
    """Loading the pickle runs whatever code it holds."""
    captured = _unpickled(path)
    calls = list(_calls(captured.linear))
    for program in (call.src[0] for call in calls if call.src[0].op is not Ops.COPY):
        if program.op is not Ops.PROGRAM:
            raise UserError(f"it holds a call to {program.arg}, which tinysweep cannot replay: {CAPTURE_IT}")
        if len(program.arg.vars) > len(program.arg.runtimevars):
            raise UserError(f"it has symbolic sizes, whose values a pickle does not hold: {CAPTURE_IT}")
    replayer = _Replay(writer, _inputs(calls))
    for call in calls:
        replayer.add(call)
    returned = (tensor.uop.base for tensor in get_parameters(captured.ret))
    replayer.finish([single_buffer(uop) for uop in returned if uop.op is Ops.BUFFER])
