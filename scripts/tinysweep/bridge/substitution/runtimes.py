"""A winner's launches, as objects that tinygrad can call in place of its own programs."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import numpy as np
from numpy.typing import NDArray
from tinygrad.device import Compiled, TinyELF
from tinygrad.helpers import getenv

from tinysweep.bridge.general import elf_of
from tinysweep.config.devices import DeviceDef
from tinysweep.core.program import Launch, Program
from tinysweep.core.winners import DeviceWinners
from tinysweep.devices import host

# It takes the launch's buffers, and tinygrad's keywords. With `wait`, it gives the seconds that it took.
Runtime = Callable[..., float | None]
Addresses = NDArray[np.uint64]


class Replay(ABC):
    """Several launches in one native call, or in one graph."""

    @abstractmethod
    def bind(self, addresses: Addresses) -> None:
        """Takes each launch's buffers in turn."""

    @abstractmethod
    def run(self, wait: bool) -> float | None: ...


class Runtimes:
    """With tinygrad's own compiler and runtime, which serve any target that tinysweep launches no differently."""

    address: Callable[[Any], int]  # of one of tinygrad's buffers, where there is a `replay`

    def __init__(self, device: Compiled, winners: DeviceWinners) -> None:
        self.device: Any = device
        self.winners, self.definition = winners, DeviceDef(**winners.definition)

    def hardware(self) -> str:
        """As the probe names it."""
        family = self.definition.family
        if family == "CL":
            return str(self.device.device_name.strip())
        return (
            host.processor() if family in ("CPU", "PYTHON") else f"{family} {self.device.renderer.target.arch}".strip()
        )

    def is_sibling(self) -> bool:
        """Whether this hardware has the instruction set of the one that they were found on."""
        return False

    def mismatch(self) -> str | None:
        """What else keeps the winners from running here."""
        if self.definition.image:
            return "are image kernels, which are deployed with `tinysweep thneed`"
        if getenv("HCQ2") and self.definition.family in ("CPU", "AMD"):
            return "cannot join the queues of HCQ2=1: unset it"
        own = type(self.device.compiler).__name__
        if self.winners.limits.language == "other" and own != self.winners.compiler:
            return f"are code for {self.winners.compiler} (DEV={self.definition.target}), not for {own}"
        return None

    def installed(self) -> AbstractContextManager[object]:
        return nullcontext()

    def compile(self, program: Program) -> bytes:
        """Several threads may call this at once."""
        return bytes(self.device.compiler.compile(program.source))

    def elf(self, binary: bytes, launch: Launch) -> TinyELF:
        return elf_of(binary, launch, self.device, [1] * len(launch.args))

    def load(self, binary: bytes, launch: Launch) -> Runtime:
        own = self.device.runtime(self.elf(binary, launch))
        if launch.call == "once" and launch.local_size is not None:
            return own  # type: ignore[no-any-return]  # tinygrad's graphs reach into it
        given = {"local_size": launch.local_size, "vals": (0,) * (launch.call == "thread")}
        return lambda *buffers, **options: own(*buffers, **options | given)

    def replay(self, steps: Sequence[tuple[Launch, Runtime]], is_all: bool) -> Replay | None:
        """None leaves the launches to tinygrad. `is_all` says that their TinyJit has no others."""
        return None


RUNTIMES = Runtimes
