"""Runs the Python file that a workload names. What goes wrong in it is reported with its line."""

import sys
import traceback
from collections.abc import Callable
from importlib.machinery import SourceFileLoader
from importlib.util import module_from_spec, spec_from_loader
from pathlib import Path
from types import ModuleType
from typing import Any

from tinysweep.config.section import nearest
from tinysweep.core.errors import UserError

MODULE = "tinysweep_workload"


def attempt(action: Callable[[], Any], path: Path | str) -> Any:
    try:
        return action()
    except (Exception, SystemExit) as error:
        lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == str(path)]
        place = f"{path}, line {lines[-1]}" if lines else path
        raise UserError(f"{place}: {type(error).__name__}: {error}") from error


def run_file(path: Path) -> ModuleType:
    loader = SourceFileLoader(MODULE, str(path))
    spec = spec_from_loader(MODULE, loader)
    assert spec is not None
    module = sys.modules[MODULE] = module_from_spec(spec)
    sys.path.insert(0, str(path.parent))
    sys.dont_write_bytecode = True  # bytecode is matched by the second, so it can hide a quick edit
    attempt(lambda: loader.exec_module(module), path)
    return module


def call_function(module: ModuleType, name: str, path: Path) -> Any:
    if not callable(function := getattr(module, name, None)):
        own = [key for key, value in vars(module).items() if getattr(value, "__module__", None) == MODULE]
        raise UserError(f"{path} has no function {name!r}" + (f": {nearest(name, own)}" if own else ""))
    return attempt(function, path)
