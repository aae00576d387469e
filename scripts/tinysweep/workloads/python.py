"""`kind: python`: a user's function that returns unrealised Tensors."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np
from tinygrad import Tensor

from tinysweep.bridge.uses import noting_uses
from tinysweep.config.python_files import call_function, run_file
from tinysweep.config.workloads import PythonDef
from tinysweep.core.errors import UserError
from tinysweep.graph.model import output_names
from tinysweep.workloads.built import Built


def _call(module: ModuleType, name: str, path: Path) -> list[tuple[str, Any]]:
    return list(_leaves("", call_function(module, name, path)))


def _leaves(key: str, value: object) -> Iterator[tuple[str, object]]:
    if isinstance(value, list | tuple | Mapping):
        for inner, item in value.items() if isinstance(value, Mapping) else enumerate(value):
            yield from _leaves(f"{key}.{inner}" if key else str(inner), item)
    else:
        yield key, value


def build(definition: PythonDef) -> Built:
    path = definition.path
    Tensor.manual_seed(0)
    np.random.seed(0)
    with noting_uses() as uses:
        module = run_file(path)
        leaves = _call(module, definition.function, path)
    outputs = [output for _, output in leaves]
    if not outputs or not all(isinstance(output, Tensor) for output in outputs):
        got = ", ".join(type(output).__name__ for output in outputs) or "nothing"
        is_torch = any(type(output).__module__.startswith("torch") for output in outputs)
        hint = ": a PyTorch model needs `kind: torch` in a config" * is_torch
        raise UserError(f"{definition.function}() in {path} should return Tensors, and returned {got}{hint}")
    name, inputs = definition.reference, getattr(module, "inputs", None)
    reference = None if name is None else lambda: [np.asarray(each) for _, each in _call(module, name, path)]
    named = inputs.items() if isinstance(inputs, Mapping) else ()
    tensors = {str(key): value for key, value in named if isinstance(value, Tensor)}
    return Built(outputs, reference, tensors, names=output_names(key for key, _ in leaves), fixed=uses.among(tensors))
