"""Any OpenCL device, through pyopencl."""

import os
from contextlib import AbstractContextManager
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tinysweep.backend.launchers.base import Launcher
from tinysweep.backend.launchers.opencl import OpenClLauncher, build, find_device, limits_of, pyopencl
from tinysweep.backend.opencl_wheels import loader_variables
from tinysweep.backend.targets.base import Target
from tinysweep.backend.targets.identity import Identity
from tinysweep.errors import UserError
from tinysweep.program import Limits, Program

if TYPE_CHECKING:
    from tinygrad.renderer import Renderer

# tinygrad renders images only if it is told how their rows are aligned, in pixels. This is an Adreno's figure.
IMAGE_ARCH = "IMAGE_PITCH_ALIGNMENT=64"


class OpenCl(Target):
    @cached_property
    def _device(self) -> Any:
        return find_device(self.device.platform, self.device.index)

    @cached_property
    def _context(self) -> Any:
        return pyopencl().Context([self._device])

    def identify(self) -> Identity:
        device = self._device
        if self.device.image and not device.image_support:
            raise UserError(f"{device.name.strip()} has no images: leave `image` out")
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

        arch = ",".join(filter(None, [limits.arch, IMAGE_ARCH * self.device.image]))
        return OpenCLRenderer(Description("CL", arch=arch))

    def compile(self, program: Program, limits: Limits) -> bytes:
        """Builds it for the errors' sake. The driver's cache then makes the launcher's own build quick."""
        if not program.binary:
            build(self._context, program.source)
        return program.source.encode()

    def launcher(self) -> Launcher:
        return OpenClLauncher(self._context, self.device.image)

    def mended(self) -> AbstractContextManager[object]:
        from unittest.mock import patch

        return patch.dict(os.environ, loader_variables(Path(pyopencl().__file__).parent))


TARGET = OpenCl
