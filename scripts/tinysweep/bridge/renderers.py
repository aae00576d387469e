"""tinygrad's renderer for each device, made without opening it."""

from copy import copy
from unittest.mock import patch

from tinygrad import Device
from tinygrad.helpers import Target
from tinygrad.renderer import Renderer
from tinygrad.renderer.cstyle import ClangRenderer, CUDARenderer, OpenCLRenderer

from tinysweep.bridge.patches import mended
from tinysweep.config.devices import DeviceDef
from tinysweep.core.program import Limits

# tinygrad renders images only if it is told how their rows are aligned, in pixels. This is an Adreno's figure.
IMAGE_ARCH = "IMAGE_PITCH_ALIGNMENT=64"


def renderer_of(device: DeviceDef, limits: Limits) -> Renderer:
    match limits.language:
        case "c":
            return ClangRenderer(Target("CPU", arch=f"{limits.arch.replace('aarch64', 'arm64')},native"))
        case "cuda":
            return CUDARenderer(Target("CUDA", arch=limits.arch))
        case "opencl":
            return OpenCLRenderer(Target("CL", arch=",".join(filter(None, [limits.arch, IMAGE_ARCH * device.image]))))
        case "hexagon":
            from tinysweep.bridge.hexagon import DSPRenderer

            return DSPRenderer(Target("DSP"))
        case "amdgpu":
            from tinygrad.renderer.llvmir import AMDLLVMRenderer

            with patch("tinygrad.runtime.support.compiler_llvm.AMDLLVMCompiler"):  # it would load libLLVM for nothing
                return AMDLLVMRenderer(Target("AMD", arch=limits.arch))
    with mended(device):
        return copy(Device[Device.DEFAULT].renderer)
