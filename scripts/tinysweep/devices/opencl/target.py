"""Any OpenCL device, through pyopencl."""

from functools import cached_property
from typing import Any

from tinysweep.core.errors import UserError
from tinysweep.core.program import Limits, Program
from tinysweep.devices.ceilings import Ceiling
from tinysweep.devices.launcher import Launcher
from tinysweep.devices.opencl.driver import build, find_device, kernel_limit, limits_of, pyopencl
from tinysweep.devices.opencl.launcher import OpenClLauncher
from tinysweep.devices.target import Identity, Target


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

    def compile(self, program: Program, limits: Limits) -> bytes:
        """Builds it for the errors' sake. The driver's cache then makes the launcher's own build quick."""
        if not program.binary:
            build(self._context, program.source)
        return program.source.encode()

    def launcher(self) -> Launcher:
        return OpenClLauncher(self._context, self.device.image)

    def ceilings(self, limits: Limits) -> list[Ceiling]:
        """A kernel that needs many registers may be allowed a smaller work-group than the device's largest."""
        kernels = build(self._context, super().ceilings(limits)[0].program.source).all_kernels()
        threads = min(kernel_limit(kernel, "WORK_GROUP_SIZE") for kernel in kernels)
        return super().ceilings(limits.model_copy(update={"local_threads": threads}))
