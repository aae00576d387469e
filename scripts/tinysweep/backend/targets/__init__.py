"""One file per kind of target: how to recognise it, build for it and launch on it."""

from importlib import import_module

from tinysweep.backend.targets.base import Target
from tinysweep.config.devices import DeviceDef

# Any other DEV string, such as AMD or CPU:LLVM, goes through tinygrad's own compiler and runtime.
MODULES = {"CPU": "cpu", "CPU:CLANG": "cpu", "CUDA": "cuda", "CL": "opencl", "DSP": "dsp"}


def target_of(device: DeviceDef) -> Target:
    if device.compile_only and device.family != "DSP":
        kind = import_module(f"{__name__}.absent").TARGETS[device.family]
    else:
        kind = import_module(f"{__name__}.{MODULES.get(device.target.upper(), 'general')}").TARGET
    target: Target = kind(device)
    return target
