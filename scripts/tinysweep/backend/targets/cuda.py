"""An NVIDIA GPU, with CUDA C++ from NVRTC."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import TYPE_CHECKING

from tinysweep.backend.compilers.cuda import compile_cuda, nvrtc_for
from tinysweep.backend.launchers.cuda_driver import Gpu
from tinysweep.backend.targets.base import Target
from tinysweep.backend.targets.identity import Identity
from tinysweep.program import Limits, Program

if TYPE_CHECKING:
    from tinygrad.renderer import Renderer

    from tinysweep.backend.launchers.base import Launcher


class Cuda(Target):
    def identify(self) -> Identity:
        gpu = Gpu(self.device.index)
        compiler = nvrtc_for(gpu.limits.arch, gpu.cuda_version)
        return Identity(hardware=gpu.name, driver=gpu.driver, compiler=compiler, is_gpu=True, limits=gpu.limits)

    def renderer(self, limits: Limits) -> "Renderer":
        from tinygrad.helpers import Target as Description
        from tinygrad.renderer.cstyle import CUDARenderer

        return CUDARenderer(Description("CUDA", arch=limits.arch))

    def compile(self, program: Program, limits: Limits) -> bytes:
        return compile_cuda(program.source, limits.arch)

    def launcher(self) -> "Launcher":
        from tinysweep.backend.launchers.cuda import CudaLauncher

        return CudaLauncher(self.device.index)

    def mended(self) -> AbstractContextManager[object]:
        """An NVRTC from a wheel cannot find its own built-ins, unless they are loaded first, as ours are."""
        from unittest.mock import patch

        from tinygrad.runtime.support.compiler_cuda import NVRTCCompiler

        @contextmanager
        def both() -> Iterator[None]:
            compiler = patch.object(NVRTCCompiler, "compile", lambda own, source: compile_cuda(source, own.arch))
            with compiler, self.on_its_card():
                yield

        return both()


TARGET = Cuda
