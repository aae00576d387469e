"""This machine's processor, with C from clang."""

import platform
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING

from tinysweep.backend import host
from tinysweep.backend.compilers import c
from tinysweep.backend.environment import threads_of
from tinysweep.backend.targets.base import Target
from tinysweep.backend.targets.identity import Identity
from tinysweep.program import Limits, Program

if TYPE_CHECKING:
    from tinygrad.renderer import Renderer

    from tinysweep.backend.launchers.base import Launcher


class Cpu(Target):
    def identify(self) -> Identity:
        cc, vectors = self.device.cc, "typedef float lanes __attribute__((ext_vector_type(4)));"
        return Identity(
            hardware=host.processor(),
            driver=" ".join((platform.system(), *platform.libc_ver())),
            compiler=c.version(cc, lambda: c.compile_object(vectors, cc), "tinygrad's C"),
            is_gpu=False,
            limits=host.limits(threads_of(self.device)),
            details=" ".join([*host.features(), c.fingerprint(self.device.cc)]),
        )

    def renderer(self, limits: Limits) -> "Renderer":
        from tinygrad.helpers import Target as Description
        from tinygrad.renderer.cstyle import ClangRenderer

        return ClangRenderer(Description("CPU", arch=f"{limits.arch.replace('aarch64', 'arm64')},native"))

    def compile(self, program: Program, limits: Limits) -> bytes:
        return c.compile_c(program, self.device.cc)

    def launcher(self) -> "Launcher":
        from tinysweep.backend.launchers.cpu import CpuLauncher

        return CpuLauncher(threads_of(self.device), self.device.cc)

    def mended(self) -> AbstractContextManager[object]:
        """tinygrad runs whatever $CC names as one word, and has no way to say `zig clang`."""
        from unittest.mock import patch

        from tinygrad.runtime.support.compiler_cpu import ClangCompiler

        return patch.object(ClangCompiler, "compile", lambda _, source: c.compile_object(source, self.device.cc))


TARGET = Cpu
