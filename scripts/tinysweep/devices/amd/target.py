"""An AMD GPU that is not here, for `compile_only`: its candidates are built and never run."""

from tinysweep.core.program import Limits, Program
from tinysweep.devices import clang
from tinysweep.devices.amd import compiler as amd
from tinysweep.devices.target import LOCAL_THREADS, Identity, Target


class AbsentAmd(Target):
    def identify(self) -> Identity:
        arch, cc = self.device.arch or "gfx1100", self.device.cc
        return Identity(
            hardware=f"AMD {arch}",
            driver="none",
            compiler=clang.version(cc, lambda: amd.compile_object(".text", arch, cc), arch),
            is_gpu=True,
            limits=Limits(language="amdgpu", arch=arch, units=96, local_threads=LOCAL_THREADS, local_bytes=64 << 10),
            details=clang.fingerprint(cc),
        )

    def compile(self, program: Program, limits: Limits) -> bytes:
        return amd.compile_amd(program.source, clang.entries(program), limits.arch, self.device.cc)
