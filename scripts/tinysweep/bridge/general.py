"""Any other tinygrad target. It has been run only on tinygrad's interpreter and its other CPU renderers."""

from tinygrad import Device
from tinygrad.renderer import Renderer

from tinysweep.bridge.general_launcher import GeneralLauncher
from tinysweep.bridge.patches import mended
from tinysweep.core.errors import UserError
from tinysweep.core.program import Limits, Program
from tinysweep.devices import CompileError, clang, host
from tinysweep.devices.amd import compiler as amd
from tinysweep.devices.launcher import Launcher
from tinysweep.devices.target import LOCAL_THREADS, Identity, Target

ON_THE_HOST = ("CPU", "PYTHON")


class General(Target):
    def _renderer(self) -> Renderer:
        with mended(self.device):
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

    def compile(self, program: Program, limits: Limits) -> bytes:
        if self.device.family == "AMD" and amd.ASSEMBLY.search(program.source):
            return amd.compile_amd(program.source, clang.entries(program), limits.arch, self.device.cc)
        try:
            return self._renderer().compiler.compile(program.source)
        except Exception as error:
            raise CompileError(f"{type(error).__name__}: {error}") from None

    def launcher(self) -> Launcher:
        with mended(self.device):
            return GeneralLauncher(self.identify().limits, Device.DEFAULT)
