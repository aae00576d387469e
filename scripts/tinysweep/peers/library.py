"""What a vendor's library offers: a few methods, each of which suits some layers."""

import timeit
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import NamedTuple

from tinysweep.devices import host
from tinysweep.devices.launcher import Batch, Launcher
from tinysweep.graph.bounded import Array
from tinysweep.peers.layers import Layer, Stage

TRYOUT_RUNS, TRYOUT_S = 10, 2


def best_thread_count(threads: int, runner: Callable[[int], Callable[[], object]]) -> int:
    """One thread for each core is often faster than one for each hardware thread."""

    def seconds(count: int) -> float:
        run, times = runner(count), list[float]()
        while len(times) < 2 or (len(times) < TRYOUT_RUNS and sum(times) < TRYOUT_S):
            times.append(timeit.timeit(run, number=1))
        return min(times)

    cores = host.cores()
    return min(cores, threads, key=seconds) if cores < threads else threads


class Peer(NamedTuple):
    batch: Batch
    results: Callable[[], list[Array]]  # runs it, and gives each wanted layer's output in the order of its buffer
    detail: str


class LessOverhead(Batch):
    """Our kernels are called from C, so the peer is not charged for Python's call either."""

    def __init__(self, batch: Batch, overhead_us: float) -> None:
        self._batch, self._overhead_us = batch, overhead_us

    @staticmethod
    def measure(launcher: Launcher, empty_call: Callable[[], object]) -> float:
        batch = launcher.foreign(empty_call)
        return min(batch.time(100) for _ in range(5))

    def time(self, repeats: int = 1, cold: bool = False) -> float:
        time_us = self._batch.time(repeats, cold)
        return max(time_us - self._overhead_us, time_us / 4)


class Library(ABC):
    methods: tuple[str, ...]

    @abstractmethod
    def layer(self, stage: Stage, method: str) -> Layer:
        """The stage as this method would compute it. Raises Unsuited."""

    @abstractmethod
    def build(self, layers: Sequence[Layer], methods: Sequence[str], wanted: Sequence[int]) -> Peer:
        """Weights may be packed here. All work on activations, changes of layout included, must be in the batch."""
