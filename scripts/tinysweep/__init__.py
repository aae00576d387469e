"""Find, prove and publish the fastest version of each kernel in a tinygrad model."""

from importlib import import_module
from typing import TYPE_CHECKING

from tinysweep.errors import UserError

if TYPE_CHECKING:
    from tinysweep.backend.capture import capture
    from tinysweep.backend.deployment import tuned
    from tinysweep.backend.onnx_runner import load_onnx
    from tinysweep.config.files import SNAKEFILE

__version__ = "0.1.0"
__all__ = ["SNAKEFILE", "UserError", "capture", "load_onnx", "tuned"]

# Imported on first use, since planning and analysis must not load tinygrad.
_HOMES = {
    "capture": "backend.capture",
    "load_onnx": "backend.onnx_runner",
    "tuned": "backend.deployment",
    "SNAKEFILE": "config.files",
}


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
