"""Find, prove and publish the fastest version of each kernel in a tinygrad model."""

from importlib import import_module
from typing import TYPE_CHECKING

from tinysweep.core.errors import UserError

if TYPE_CHECKING:
    from tinysweep.bridge.capture import capture
    from tinysweep.bridge.onnx.runner import load_onnx
    from tinysweep.bridge.patches import compiling
    from tinysweep.config.files import SNAKEFILE
    from tinysweep.deploy.load import load
    from tinysweep.deploy.tuned import tuned

__version__ = "0.1.0"
__all__ = ["SNAKEFILE", "UserError", "capture", "compiling", "load", "load_onnx", "tuned"]

# Imported on first use, since planning and analysis must not load tinygrad.
_HOMES = {
    "capture": "bridge.capture",
    "compiling": "bridge.patches",
    "load": "deploy.load",
    "load_onnx": "bridge.onnx.runner",
    "tuned": "deploy.tuned",
    "SNAKEFILE": "config.files",
}


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
