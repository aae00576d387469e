"""Any other tinygrad target. It has been run only on tinygrad's interpreter and its other CPU renderers."""

from contextlib import AbstractContextManager
from copy import copy

from tinygrad import Device
from tinygrad.renderer import Renderer

from tinysweep.backend import host
from tinysweep.backend.compilers import CompileError, amd, c
from tinysweep.backend.launchers.base import Launcher
from tinysweep.backend.launchers.general import GeneralLauncher
from tinysweep.backend.targets.base import Target
from tinysweep.backend.targets.identity import Identity
from tinysweep.errors import UserError
from tinysweep.program import Limits, Program

ON_THE_HOST = ("CPU", "PYTHON")
LOCAL_THREADS = 1024  # tinygrad does not say, and BEAM assumes this


class General(Target):
    def _renderer(self) -> Renderer:
        with self.mended():
            return Device[Device.DEFAULT].renderer

    def identify(self) -> Identity:
        try:
            renderer = self._renderer()
        except Exception as error:
            cause = f"{type(error).__name__}: {error}".partition("\n")[0]
            raise UserError(f"tinygrad cannot open {self.device.target}: install its driver ({cause})") from None
        on_host = self.device.family in ON_THE_HOST
        return Identity(
            hardware=host.processor() if on_host else f"{self.device.family} {renderer.target.arch}".strip(),
            driver=f"tinygrad's {self.device.family} runtime",
            compiler=type(renderer.compiler).__name__,
            is_gpu=not on_host,
            limits=Limits(
                language="other",
                arch=renderer.target.arch,
                local_threads=LOCAL_THREADS if renderer.has_local else 0,
                local_bytes=renderer.shared_max if renderer.has_local else 0,
            ),
        )

    def renderer(self, limits: Limits) -> Renderer:
        return copy(self._renderer())

    def compile(self, program: Program, limits: Limits) -> bytes:
        if self.device.family == "AMD" and amd.ASSEMBLY.search(program.source):
            return amd.compile_amd(program.source, c.entries(program), limits.arch, self.device.cc)
        try:
            return self._renderer().compiler.compile(program.source)
        except Exception as error:
            raise CompileError(f"{type(error).__name__}: {error}") from None

    def launcher(self) -> Launcher:
        with self.mended():
            return GeneralLauncher(self.identify().limits, Device.DEFAULT)

    def mended(self) -> AbstractContextManager[object]:
        """tinygrad's CPU device compiles C as it opens, whatever its renderer."""
        return self.on_the_host() if self.device.family == "CPU" else self.on_its_card()


TARGET = General
