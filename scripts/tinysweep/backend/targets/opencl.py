"""Any OpenCL device, through pyopencl."""

from functools import cached_property
from typing import TYPE_CHECKING, Any

from tinysweep.backend.launchers.base import Launcher
from tinysweep.backend.launchers.opencl import OpenClLauncher, build, find_device, limits_of, pyopencl
from tinysweep.backend.targets.base import Target
from tinysweep.backend.targets.identity import Identity
from tinysweep.program import Limits, Program

if TYPE_CHECKING:
    from tinygrad.renderer import Renderer


class OpenCl(Target):
    @cached_property
    def _device(self) -> Any:
        return find_device(self.device.platform, self.device.index)

    @cached_property
    def _context(self) -> Any:
        return pyopencl().Context([self._device])

    def identify(self) -> Identity:
        device = self._device
        return Identity(
            hardware=device.name.strip(),
            driver=f"{device.platform.name.strip()} {device.driver_version.strip()}",
            compiler=" ".join(device.platform.version.split()),
            is_gpu=bool(device.type & pyopencl().device_type.GPU),
            limits=limits_of(device),
        )

    def renderer(self, limits: Limits) -> "Renderer":
        from tinygrad.helpers import Target as Description
        from tinygrad.renderer.cstyle import OpenCLRenderer

        return OpenCLRenderer(Description("CL", arch=limits.arch))

    def compile(self, program: Program, limits: Limits) -> bytes:
        """Builds it for the errors' sake. The driver's cache then makes the launcher's own build quick."""
        build(self._context, program.source)
        return program.source.encode()

    def launcher(self) -> Launcher:
        return OpenClLauncher(self._context)


TARGET = OpenCl
