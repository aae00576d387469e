"""GPUs that are not here, for `compile_only`: their candidates are built and never run."""

from contextlib import AbstractContextManager
from typing import TYPE_CHECKING

from tinysweep.backend.cards import card_of
from tinysweep.backend.compilers import CompileError, amd, c
from tinysweep.backend.compilers.cuda import generation, nvrtc_for
from tinysweep.backend.targets.base import Target
from tinysweep.backend.targets.cuda import Cuda
from tinysweep.backend.targets.identity import Identity
from tinysweep.errors import UserError
from tinysweep.program import Limits, Program

if TYPE_CHECKING:
    from tinygrad.renderer import Renderer

    from tinysweep.backend.launchers.base import Launcher

LOCAL_THREADS = 1024
L2_BYTES = 32 << 20


class Absent(Target):
    def launcher(self) -> "Launcher":
        raise UserError("a `compile_only` device launches nothing")

    def mended(self) -> AbstractContextManager[object]:
        return self.on_the_host()


class AbsentCuda(Absent, Cuda):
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
        for entry in c.entries(program):
            if f".text.{entry}\0".encode() not in cubin:
                raise CompileError(f'it has no extern "C" __global__ function called {entry}')
        return cubin


class AbsentAmd(Absent):
    def identify(self) -> Identity:
        arch, cc = self.device.arch or "gfx1100", self.device.cc
        return Identity(
            hardware=f"AMD {arch}",
            driver="none",
            compiler=c.version(cc, lambda: amd.compile_object(".text", arch, cc), arch),
            is_gpu=True,
            limits=Limits(language="amdgpu", arch=arch, units=96, local_threads=LOCAL_THREADS, local_bytes=64 << 10),
            details=c.fingerprint(cc),
        )

    def renderer(self, limits: Limits) -> "Renderer":
        """tinygrad's renderer would load libLLVM, for a compiler that is not used."""
        from unittest.mock import patch

        from tinygrad.helpers import Target as Description
        from tinygrad.renderer.llvmir import AMDLLVMRenderer

        with patch("tinygrad.runtime.support.compiler_llvm.AMDLLVMCompiler"):
            return AMDLLVMRenderer(Description("AMD", arch=limits.arch))

    def compile(self, program: Program, limits: Limits) -> bytes:
        return amd.compile_amd(program.source, c.entries(program), limits.arch, self.device.cc)


TARGETS = {"CUDA": AbsentCuda, "AMD": AbsentAmd}
