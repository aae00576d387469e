"""This machine's processor, with C from clang."""

import platform
from typing import TYPE_CHECKING

from tinysweep.core.program import Limits, Program
from tinysweep.devices import clang, host
from tinysweep.devices.cpu import compiler as native
from tinysweep.devices.target import Identity, Target

if TYPE_CHECKING:
    from tinysweep.devices.launcher import Launcher


class Cpu(Target):
    def identify(self) -> Identity:
        cc, vectors = self.device.cc, "typedef float lanes __attribute__((ext_vector_type(4)));"
        return Identity(
            hardware=host.processor(),
            driver=" ".join((platform.system(), *platform.libc_ver())),
            compiler=clang.version(cc, lambda: native.compile_object(vectors, cc), "tinygrad's C"),
            is_gpu=False,
            limits=host.limits(self.device.threads or host.all_threads()),
            details=" ".join([*host.features(), clang.fingerprint(cc) if cc else ""]),
        )

    def compile(self, program: Program, limits: Limits) -> bytes:
        return native.compile_c(program, self.device.cc)

    def launcher(self) -> "Launcher":
        from tinysweep.devices.cpu.launcher import CpuLauncher

        return CpuLauncher(self.device.threads or host.all_threads(), self.device.cc)
