"""The Hexagon DSP: under qemu, or the hardware through tinygrad's runtime, which has never been run."""

import shutil
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING

from tinysweep.backend.compilers import CompileError, c, hexagon
from tinysweep.backend.targets.base import Target
from tinysweep.backend.targets.identity import Identity
from tinysweep.errors import UserError
from tinysweep.program import Limits, Program

if TYPE_CHECKING:
    from tinygrad.renderer import Renderer

    from tinysweep.backend.launchers.base import Launcher

LIMITS = Limits(
    language="hexagon", arch=hexagon.ARCH, cache_bytes=(32 << 10, 512 << 10), vector_bytes=128, vector_registers=32
)
HARDWARE = "Hexagon V65 with HVX"
QEMUS = ("qemu-hexagon-static", "qemu-hexagon")


def _qemu() -> str:
    if not (found := next(filter(None, map(shutil.which, QEMUS)), None)):
        raise UserError(f"{QEMUS[0]} was not found: install Debian's or Ubuntu's qemu-user-static")
    return found


class Dsp(Target):
    def _driver(self) -> str:
        if self.device.simulate:
            return c.run_tool([_qemu(), "--version"]).decode(errors="replace").partition("\n")[0]
        if self.device.compile_only:
            return "none"
        from tinygrad import Device

        try:
            Device["DSP"]
        except Exception as error:
            raise UserError(f"tinygrad cannot open the DSP ({error}): without one, use `dsp_sim`") from None
        return "tinygrad's DSP runtime"

    def identify(self) -> Identity:
        cc = self.device.cc
        return Identity(
            hardware=HARDWARE,
            driver=self._driver(),
            compiler=c.version(cc, lambda: hexagon.compile_object("", cc), "Hexagon"),
            is_gpu=False,
            limits=LIMITS,
            details=c.fingerprint(cc),
        )

    def renderer(self, limits: Limits) -> "Renderer":
        from tinygrad.helpers import Target as Description

        from tinysweep.backend.hexagon import DSPRenderer

        return DSPRenderer(Description("DSP"))

    def compile(self, program: Program, limits: Limits) -> bytes:
        if self.device.simulate:
            return hexagon.compile_simulated(program, self.device.cc)
        from tinygrad.runtime.ops_dsp import DSPCompiler

        from tinysweep.backend.hexagon import with_entry

        if len(program.launches) != 1:
            raise CompileError("a library for the DSP has one entry point, so it takes one launch")
        stock = DSPCompiler()  # its linker script lasts as long as it does
        return hexagon.compile_shared(with_entry(program.source, *program.launches), self.device.cc, stock.link_ld.name)

    def launcher(self) -> "Launcher":
        if self.device.simulate:
            from tinysweep.backend.launchers.simulator import Simulator

            return Simulator(_qemu(), LIMITS)
        from tinysweep.backend.launchers.general import GeneralLauncher

        return GeneralLauncher(LIMITS, "DSP")

    def mended(self) -> AbstractContextManager[object]:
        return self.on_the_host()


TARGET = Dsp
