"""GPUs that are not here, for `compile_only`: their candidates are built and never run."""

from contextlib import AbstractContextManager
from typing import TYPE_CHECKING

from tinysweep.backend.compilers import CompileError, amd, c
from tinysweep.backend.compilers.cuda import compile_cuda, nvrtc_version
from tinysweep.backend.targets.base import Target
from tinysweep.backend.targets.cuda import Cuda
from tinysweep.backend.targets.identity import Identity
from tinysweep.errors import UserError
from tinysweep.program import Limits, Program

if TYPE_CHECKING:
    from tinygrad.renderer import Renderer

    from tinysweep.backend.launchers.base import Launcher

LOCAL_THREADS = 1024
# A typical card of each architecture, for the library to choose by: multiprocessors, and KB of shared memory on each.
CARDS = {"sm_75": (40, 64), "sm_80": (108, 164), "sm_90": (132, 228), "sm_100": (148, 228)}
OTHER_CARD, L2_BYTES = (84, 100), 32 << 20


class Absent(Target):
    def launcher(self) -> "Launcher":
        raise UserError("a `compile_only` device launches nothing")

    def mended(self) -> AbstractContextManager[object]:
        return self.on_the_host()


class AbsentCuda(Absent, Cuda):
    def identify(self) -> Identity:
        arch, compiler = self.device.arch or "sm_90", "NVRTC {}.{}".format(*nvrtc_version())
        try:
            compile_cuda("", arch)
        except CompileError as error:
            raise UserError(f"{compiler} cannot build for {arch}: {error}") from None
        units, shared_kb = CARDS.get(arch, OTHER_CARD)
        limits = Limits(
            language="cuda",
            arch=arch,
            units=units,
            cache_bytes=(shared_kb << 10, L2_BYTES),
            local_threads=LOCAL_THREADS,
            local_bytes=(shared_kb - (arch != "sm_75")) << 10,  # from Ampere on, each block gives up 1 KB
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
