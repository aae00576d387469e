"""Which code builds for a device and launches on it. It imports tinygrad only for the targets that need it."""

from pkgutil import resolve_name

from tinysweep.config.devices import DeviceDef
from tinysweep.devices.target import Target

CPU = "devices.cpu.target:Cpu"
# Any other DEV string, such as AMD or CPU:LLVM, goes through tinygrad's own compiler and runtime.
RUNNING = {
    "CPU": CPU,
    "CPU:CLANG": CPU,
    "CUDA": "devices.cuda.target:Cuda",
    "CL": "devices.opencl.target:OpenCl",
    "DSP": "bridge.hexagon:Dsp",
}
COMPILING = {"CUDA": "devices.cuda.target:AbsentCuda", "AMD": "devices.amd.target:AbsentAmd", "DSP": RUNNING["DSP"]}


def target_of(device: DeviceDef) -> Target:
    name = (COMPILING if device.compile_only else RUNNING).get(device.target.upper(), "bridge.general:General")
    target: Target = resolve_name(f"tinysweep.{'devices.dsp.target:SimulatedDsp' if device.simulate else name}")(device)
    return target
