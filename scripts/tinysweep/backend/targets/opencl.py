"""Any OpenCL device, through pyopencl."""

import ctypes
import os
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tinysweep.backend.launchers.base import Launcher
from tinysweep.backend.launchers.opencl import OpenClLauncher, build, find_device, largest_group, limits_of, pyopencl
from tinysweep.backend.opencl_wheels import loader_variables
from tinysweep.backend.targets.base import Target
from tinysweep.backend.targets.identity import Identity
from tinysweep.errors import UserError
from tinysweep.program import Limits, Program

if TYPE_CHECKING:
    from tinygrad.renderer import Renderer

    from tinysweep.backend.ceilings import Ceiling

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

    def ceilings(self, limits: Limits) -> list["Ceiling"]:
        """A kernel that needs many registers may be allowed a smaller work-group than the device's largest."""
        kernels = build(self._context, super().ceilings(limits)[0].program.source).all_kernels()
        threads = min(largest_group(kernel, self._device) for kernel in kernels)
        return super().ceilings(limits.model_copy(update={"local_threads": threads}))

    @contextmanager
    def mended(self) -> Iterator[None]:
        """Left to itself, tinygrad takes the first platform's first device."""
        from unittest.mock import patch

        with patch.dict(os.environ, loader_variables(Path(pyopencl().__file__).parent)):
            from tinygrad.runtime.ops_cl import CLDevice, cl

            with patch.object(CLDevice, "device_ids", [ctypes.cast(self._device.int_ptr, cl.cl_device_id)]):
                yield


TARGET = OpenCl
