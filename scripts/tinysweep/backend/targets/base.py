"""What differs from one kind of target to another."""

from abc import ABC, abstractmethod
from contextlib import AbstractContextManager, nullcontext
from typing import TYPE_CHECKING

from tinysweep.backend.targets.identity import Identity
from tinysweep.config.devices import DeviceDef
from tinysweep.program import Limits, Program

if TYPE_CHECKING:
    from tinygrad.renderer import Renderer

    from tinysweep.backend.ceilings import Ceiling
    from tinysweep.backend.launchers.base import Launcher


class Target(ABC):
    """Each method imports what it needs: planning has no time for NumPy, and launching no use for tinygrad."""

    def __init__(self, device: DeviceDef) -> None:
        self.device = device

    @abstractmethod
    def identify(self) -> Identity:
        """Raises UserError, with what to install, where the device is missing."""

    @abstractmethod
    def renderer(self, limits: Limits) -> "Renderer": ...

    @abstractmethod
    def compile(self, program: Program, limits: Limits) -> bytes: ...

    @abstractmethod
    def launcher(self) -> "Launcher": ...

    def ceilings(self, limits: Limits) -> list["Ceiling"]:
        from tinysweep.backend.ceilings import ceilings

        return list(ceilings(limits))

    def on_its_card(self) -> AbstractContextManager[object]:
        """While this lasts, tinygrad's default device is card `index`, which its DEV variable cannot name."""
        from unittest.mock import patch

        from tinygrad import Device

        card = f"{self.device.family}:{self.device.index}"
        return patch.object(type(Device), "DEFAULT", card) if self.device.index else nullcontext()

    def mended(self) -> AbstractContextManager[object]:
        """While this lasts, tinygrad itself can run kernels on the device."""
        return nullcontext()

    def on_the_host(self) -> AbstractContextManager[object]:
        """`mended`, for a device whose workloads are built on the CPU."""
        from tinysweep.backend.targets.cpu import Cpu

        return Cpu(self.device).mended()
