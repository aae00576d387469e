"""`kind: python`: a user's function that returns unrealised Tensors."""

import sys
import traceback
from collections.abc import Callable, Iterator, Mapping
from importlib.machinery import SourceFileLoader
from importlib.util import module_from_spec, spec_from_loader
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np
from tinygrad import Tensor

from tinysweep.config.section import nearest
from tinysweep.config.workloads import PythonDef
from tinysweep.core.errors import UserError
from tinysweep.workloads.built import Built

MODULE = "tinysweep_workload"


def _attempt(action: Callable[[], Any], path: Path) -> Any:
    try:
        return action()
    except (Exception, SystemExit) as error:
        lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == str(path)]
        place = f"{path}, line {lines[-1]}" if lines else path
        raise UserError(f"{place}: {type(error).__name__}: {error}") from error


def _call(module: ModuleType, name: str, path: Path) -> list[Any]:
    if not callable(function := getattr(module, name, None)):
        own = [key for key, value in vars(module).items() if getattr(value, "__module__", None) == MODULE]
        raise UserError(f"{path} has no function {name!r}" + (f": {nearest(name, own)}" if own else ""))
    return list(_leaves(_attempt(function, path)))


def _leaves(value: object) -> Iterator[object]:
    if isinstance(value, list | tuple | Mapping):
        for item in value.values() if isinstance(value, Mapping) else value:
            yield from _leaves(item)
    else:
        yield value


def build(definition: PythonDef) -> Built:
    path, loader = definition.path, SourceFileLoader(MODULE, str(definition.path))
    spec = spec_from_loader(MODULE, loader)
    assert spec is not None
    module = sys.modules[MODULE] = module_from_spec(spec)
    sys.path.insert(0, str(path.parent))
    sys.dont_write_bytecode = True  # bytecode is matched by the second, so it can hide a quick edit
    Tensor.manual_seed(0)
    np.random.seed(0)
    _attempt(lambda: loader.exec_module(module), path)
    outputs = _call(module, definition.function, path)
    if not outputs or not all(isinstance(output, Tensor) for output in outputs):
        got = ", ".join(type(output).__name__ for output in outputs) or "nothing"
        raise UserError(f"{definition.function}() in {path} should return Tensors, and returned {got}")
    name, inputs = definition.reference, getattr(module, "inputs", None)
    reference = None if name is None else lambda: list(map(np.asarray, _call(module, name, path)))
    named = inputs.items() if isinstance(inputs, Mapping) else ()
    return Built(outputs, reference, {str(key): value for key, value in named if isinstance(value, Tensor)})
