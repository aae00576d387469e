"""What differs from one kind of target to another."""

from abc import ABC, abstractmethod
from typing import TYPE_CHECKING

from tinysweep.config.devices import DeviceDef
from tinysweep.core.errors import UserError
from tinysweep.core.program import Frozen, Limits, Program
from tinysweep.devices.ceilings import Ceiling, ceilings

if TYPE_CHECKING:
    from tinysweep.devices.launcher import Launcher

LOCAL_THREADS = 1024  # in a work-group, where there is no card to ask. BEAM assumes the same


class Identity(Frozen):
    """All that can be learnt without opening the device. A change to any of it makes old results stale."""

    hardware: str
    driver: str
    compiler: str
    is_gpu: bool
    limits: Limits
    details: str = ""


class Target(ABC):
    """`launcher` imports what it needs, since planning has no time for NumPy."""

    def __init__(self, device: DeviceDef) -> None:
        self.device = device

    @abstractmethod
    def identify(self) -> Identity:
        """Raises UserError, with what to install, where the device is missing."""

    @abstractmethod
    def compile(self, program: Program, limits: Limits) -> bytes: ...

    def launcher(self) -> "Launcher":
        raise UserError("a `compile_only` device launches nothing")

    def ceilings(self, limits: Limits) -> list[Ceiling]:
        return list(ceilings(limits))
