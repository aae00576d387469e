"""What a vendor's library offers: a few methods, each of which suits some layers."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import NamedTuple

from tinysweep.devices.launcher import Batch
from tinysweep.graph.bounded import Array
from tinysweep.peers.layers import Layer, Stage


class Peer(NamedTuple):
    batch: Batch
    results: Callable[[], list[Array]]  # runs it, and gives each wanted layer's output in the order of its buffer
    detail: str


class Library(ABC):
    methods: tuple[str, ...]

    @abstractmethod
    def layer(self, stage: Stage, method: str) -> Layer:
        """The stage as this method would compute it. Raises Unsuited."""

    @abstractmethod
    def build(self, layers: Sequence[Layer], methods: Sequence[str], wanted: Sequence[int]) -> Peer:
        """Weights may be packed here. All work on activations, changes of layout included, must be in the batch."""
