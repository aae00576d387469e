"""What every target's launcher offers: memory, loading, and its clock."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tinysweep.core.program import Launch, Limits, Program

Bytes = NDArray[np.uint8]
GUARD = 4096  # spare bytes on both sides of every buffer; a page, so buffers stay aligned
INSTRUCTIONS_PER_US = 1000  # about a simulator's pace, so that the limits on slow launches suit it too


class LaunchError(Exception):
    """The driver refused a launch, as it does an oversized work-group. The device is still healthy."""


@dataclass(frozen=True)
class Memory:
    """A place in one allocation. `handle` is the launcher's own object for the whole allocation."""

    handle: Any
    offset: int
    size: int

    def view(self, offset: int, size: int) -> "Memory":
        return Memory(self.handle, self.offset + offset, size)


@dataclass(frozen=True)
class Call:
    """A launch that is ready to go. `memory` is what the numbers in its `args` stand for."""

    module: Any
    launch: Launch
    memory: tuple[Memory, ...]

    @property
    def buffers(self) -> list[Memory]:
        return [self.memory[number] for number in self.launch.numbers]


class Batch(ABC):
    """Work that can be run again and again on the device's clock."""

    most_repeats = 100_000  # in one sample
    most_cold_repeats = 1  # each costs an eviction
    counts = False  # then `time` is an exact count over INSTRUCTIONS_PER_US: it ranks, and is never stored or shown

    @abstractmethod
    def time(self, repeats: int = 1, cold: bool = False) -> float:
        """Run it `repeats` times in a row, wait, and give the microseconds that one of them took."""

    def remarks(self) -> dict[str, float]:
        """Further fields of a Measurement, about the runs so far."""
        return {}

    def one_by_one(self) -> "Batch | None":
        """The same launches, each made from Python, where `time` replays them natively."""
        return None

    def energy(self, repeats: int) -> dict[str, float]:
        """A Measurement's `energy_uj` and `idle_w`, from a long loop of `repeats` runs, where there is a counter."""
        return {}


class Launcher(ABC):
    """Allocations and modules are freed when the last reference to them goes."""

    limits: Limits
    resolution = 0.02  # speed-ups within this fraction of 1 are ties
    times_calls_last = False  # whether a loaded plan would slow the peers in this process

    @abstractmethod
    def allocate_raw(self, size: int) -> Any:
        """A page-aligned allocation."""

    def allocate(self, size: int) -> Memory:
        return Memory(self.allocate_raw(size + 2 * GUARD), GUARD, size)

    @abstractmethod
    def write(self, memory: Memory, data: Bytes) -> None: ...

    @abstractmethod
    def read(self, memory: Memory) -> Bytes:
        """The bytes, which stay valid only until the next use of the launcher."""

    def fill(self, memory: Memory, byte: int) -> None:
        self.write(memory, np.full(memory.size, byte, np.uint8))

    @abstractmethod
    def load(self, program: Program, binary: bytes) -> Any:
        """The module for `Call`."""

    @abstractmethod
    def batch(self, calls: Sequence[Call]) -> Batch: ...

    def stock_batch(self, calls: Sequence[Call]) -> Batch | None:
        """The calls as tinygrad would launch them, where that is slower than `batch`."""
        return None

    def foreign(self, run: Callable[[], object]) -> Batch:
        """A peer's work, on the same clock."""
        raise NotImplementedError(f"{type(self).__name__} cannot time a peer")

    def settle(self) -> None:  # noqa: B027
        """Wait until no thread pool in this process is still spinning."""

    def dirty(self) -> None:  # noqa: B027
        """Fill memory that kernels find uninitialised (local memory, stacks) with NaN, where the target allows."""

    def throttled(self) -> bool:
        """Whether the device says that heat or power is holding its clock down."""
        return False
