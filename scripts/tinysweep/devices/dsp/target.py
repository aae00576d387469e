"""The Hexagon DSP under qemu."""

import shutil
from typing import TYPE_CHECKING

from tinysweep.core.errors import UserError
from tinysweep.core.program import Limits, Program
from tinysweep.devices import clang
from tinysweep.devices.dsp import compiler as hexagon
from tinysweep.devices.target import Identity, Target

if TYPE_CHECKING:
    from tinysweep.devices.launcher import Launcher

LIMITS = Limits(
    language="hexagon", arch=hexagon.ARCH, cache_bytes=(32 << 10, 512 << 10), vector_bytes=128, vector_registers=32
)
HARDWARE = "Hexagon V65 with HVX"
QEMUS = ("qemu-hexagon-static", "qemu-hexagon")


def _qemu() -> str:
    if not (found := next(filter(None, map(shutil.which, QEMUS)), None)):
        raise UserError(f"{QEMUS[0]} was not found: install Debian's or Ubuntu's qemu-user-static")
    return found


def identity_of(cc: str | None, driver: str) -> Identity:
    return Identity(
        hardware=HARDWARE,
        driver=driver,
        compiler=clang.version(cc, lambda: hexagon.compile_object("", cc), "Hexagon"),
        is_gpu=False,
        limits=LIMITS,
        details=clang.fingerprint(cc),
    )


class SimulatedDsp(Target):
    def identify(self) -> Identity:
        version = clang.run_tool([_qemu(), "--version"]).decode(errors="replace").partition("\n")[0]
        return identity_of(self.device.cc, version)

    def compile(self, program: Program, limits: Limits) -> bytes:
        return hexagon.compile_simulated(program, self.device.cc)

    def launcher(self) -> "Launcher":
        from tinysweep.devices.dsp.simulator import Simulator

        return Simulator(_qemu(), LIMITS)
