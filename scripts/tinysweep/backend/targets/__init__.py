"""One file per kind of target: how to recognise it, build for it and launch on it."""

from importlib import import_module

from tinysweep.backend.targets.base import Target
from tinysweep.config.devices import DeviceDef

# Any other DEV string, such as METAL or CPU:LLVM, goes through tinygrad's own compiler and runtime.
MODULES = {"CPU": "cpu", "CPU:CLANG": "cpu", "CUDA": "cuda", "CL": "opencl"}


def target_of(device: DeviceDef) -> Target:
    module = import_module(f"{__name__}.{MODULES.get(device.target.upper(), 'general')}")
    target: Target = module.TARGET(device)
    return target
