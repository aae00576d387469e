"""`tinysweep.capture`: records the kernels of a function while it runs, with their ASTs and their data."""

import os
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, NoReturn
from unittest.mock import patch

import tinygrad.tensor
from tinygrad import Context, Tensor
from tinygrad.engine.jit import CapturedJit, _prepare_jit_inputs, _TinyJit
from tinygrad.engine.realize import run_linear
from tinygrad.nn.state import get_parameters, get_state_dict
from tinygrad.uop.ops import UOp

from tinysweep.bridge.patches import compiling
from tinysweep.bridge.sources import following_sources
from tinysweep.bridge.substitution.hooks import unsubstituted
from tinysweep.bridge.tracing import Trace, at_widest, contents, single_buffer, storable
from tinysweep.core.errors import UserError
from tinysweep.graph.ast import numpy_dtype
from tinysweep.graph.bounded import Array
from tinysweep.graph.model import Model, output_names, save_model

_one_at_a_time = threading.RLock()  # two captures' patches would undo each other out of order


@dataclass(frozen=True)
class Capture:
    model: Model = field(repr=False)
    arrays: dict[str, Array] = field(repr=False)

    def save(self, path: str | os.PathLike[str]) -> None:
        """For `tinysweep run PATH`, or a workload of `kind: jit`."""
        save_model(Path(path), self.model, self.arrays.items())


def _realised(result: Any) -> Any:
    if tensors := get_parameters(result):
        Tensor.realize(*tensors)
    return result


def _unjitted(jit: _TinyJit[Any], *args: Any, **kwargs: Any) -> Any:
    """A TinyJit keeps no ASTs, so its function runs in its place. The TinyJit itself is left as it was."""
    if jit.fxn is None:
        raise UserError("an unpickled TinyJit has lost its function, and so its ASTs: capture the original")
    _prepare_jit_inputs(args, kwargs)
    return _realised(jit.fxn(*args, **kwargs))


def _refuse_replay(*_: object) -> NoReturn:
    raise UserError("the function replays a TinyJit's method that was bound earlier: call it as `model.method(...)`")


@contextmanager
def _without_jits() -> Iterator[None]:
    with patch.object(_TinyJit, "__call__", _unjitted), patch.object(CapturedJit, "__call__", _refuse_replay):
        yield


@contextmanager
def _recording(trace: Trace) -> Iterator[None]:
    def record_and_run(linear: UOp, variables: dict[str, int], **options: Any) -> None:
        trace.add(linear, variables)
        run_linear(linear, variables, **options)

    # Without the planner, every buffer stays its own.
    with patch.object(tinygrad.tensor, "run_linear", record_and_run), Context(NO_MEMORY_PLANNER=1, SCACHE=0):
        yield


def capture(function: Callable[..., Any], /, *inputs: Any, **named_inputs: Any) -> Capture:
    """Calls a function or a TinyJit twice and, as TinyJit does, records the second call.

    The first call does whatever is done only once, such as initialising weights.
    """
    if not callable(function):
        raise UserError(f"capture takes a function or a TinyJit, then its inputs, and got {type(function).__name__}")
    if isinstance(function, partial) and isinstance(jit := getattr(function.func, "__self__", None), _TinyJit):
        function = partial(jit, *function.args, **function.keywords)  # a method, bound to the real __call__
    trace = Trace(running=True)
    given = {f"input{place}": value for place, value in enumerate(inputs)} | named_inputs
    with _one_at_a_time, compiling(), _without_jits():
        tensors = _realised(
            get_state_dict({k: v for k, v in given.items() if isinstance(v, Tensor | list | tuple | dict)})
        )
        _realised(function(*inputs, **named_inputs))
        with _recording(trace), following_sources(), unsubstituted():
            returned = get_state_dict(_realised(function(*inputs, **named_inputs)))
            stored = storable(list(returned.values()))
            outputs = _realised(list(stored.values()))
        every = (stored.get(place, tensor) for place, tensor in enumerate(returned.values()))
        model = trace.signed(
            trace.model(outputs, tensors), tensors, dict(zip(output_names(returned), every, strict=True))
        )
        if not model.calls:
            raise UserError("the function ran no kernels: it should return the Tensors that it computes")
        arrays = dict(trace.arrays())
        for number, (output, view) in enumerate(zip(outputs, model.outputs, strict=False)):
            if (data := contents(single_buffer(at_widest(output.uop)))) is not None:
                arrays[f"outside/{number}"] = data.view(numpy_dtype(view.buffer.dtype))
    return Capture(model, arrays)
