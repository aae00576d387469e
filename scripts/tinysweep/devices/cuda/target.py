"""An NVIDIA GPU, with CUDA C++ from NVRTC."""

from typing import TYPE_CHECKING

from tinysweep.core.program import Limits, Program
from tinysweep.devices import CompileError, clang
from tinysweep.devices.cuda.cards import card_of
from tinysweep.devices.cuda.compiler import compile_cuda, generation, nvrtc_for
from tinysweep.devices.cuda.driver import Gpu
from tinysweep.devices.target import LOCAL_THREADS, Identity, Target

if TYPE_CHECKING:
    from tinysweep.devices.launcher import Launcher

L2_BYTES = 32 << 20  # of a card that is not here


class Cuda(Target):
    def identify(self) -> Identity:
        gpu = Gpu(self.device.index)
        compiler = nvrtc_for(gpu.limits.arch, gpu.cuda_version)
        return Identity(hardware=gpu.name, driver=gpu.driver, compiler=compiler, is_gpu=True, limits=gpu.limits)

    def compile(self, program: Program, limits: Limits) -> bytes:
        return compile_cuda(program.source, limits.arch)

    def launcher(self) -> "Launcher":
        from tinysweep.devices.cuda.launcher import CudaLauncher

        return CudaLauncher(self.device.index)


class AbsentCuda(Cuda):
    """For `compile_only`."""

    def identify(self) -> Identity:
        arch = self.device.arch or "sm_90"
        compiler, card = nvrtc_for(arch), card_of(arch)
        limits = Limits(
            language="cuda",
            arch=arch,
            units=card.units,
            cache_bytes=(card.shared_kb << 10, L2_BYTES),
            local_threads=LOCAL_THREADS,
            local_bytes=(card.shared_kb - card.reserved_kb if generation(arch) >= 70 else 48) << 10,
        )
        return Identity(hardware=f"NVIDIA {arch}", driver="none", compiler=compiler, is_gpu=True, limits=limits)

    def compile(self, program: Program, limits: Limits) -> bytes:
        """Nothing will load it, so a missing entry has to be found here."""
        cubin = super().compile(program, limits)
        for entry in clang.entries(program):
            if f".text.{entry}\0".encode() not in cubin:
                raise CompileError(f'it has no extern "C" __global__ function called {entry}')
        return cubin
