"""Where a `tuned` block gets its winners."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence

from tinysweep.core.winners import Winner
from tinysweep.graph.regions import Wiring


class Offers(ABC):
    fuses: bool

    @abstractmethod
    def winners(self, wiring: Wiring, weights: frozenset[int] = frozenset()) -> Sequence[Winner]:
        """The best first. `weights` are buffers that surely never change."""

    @abstractmethod
    def may_grow(self, wiring: Wiring) -> bool:
        """Whether these kernels are a fused region, or may begin one."""

    @abstractmethod
    def why_none(self, wiring: Wiring) -> str: ...

    def ends_a_region(self, key: str) -> bool:
        return False


class Swept(Offers):
    def __init__(self, winners: Iterable[Mapping[str, Winner]], frozen: bool) -> None:
        """Of several winners for one key, the fastest that can be used serves; in a tie, the first."""
        self._ranked: dict[str, list[Winner]] = {}
        for key, winner in sorted((item for each in winners for item in each.items()), key=lambda i: i[1].time_us):
            if frozen or not winner.program.setup:
                self._ranked.setdefault(key, []).append(winner)
        fused = {winner.parts for each in self._ranked.values() for winner in each if winner.parts}
        self._beginnings = {parts[:count] for parts in fused for count in range(1, len(parts) + 1)}
        self._ends, self.fuses = {parts[-1] for parts in fused}, bool(fused)

    def winners(self, wiring: Wiring, weights: frozenset[int] = frozenset()) -> Sequence[Winner]:
        return self._ranked.get(wiring.key, ())

    def may_grow(self, wiring: Wiring) -> bool:
        return tuple(ast.key for ast in wiring.asts) in self._beginnings

    def why_none(self, wiring: Wiring) -> str:
        ends = ", and a variable from {1} to {2}".format(*wiring.variable) if wiring.variable else ""
        return f"no swept kernel has its operations, shapes, dtypes and constants{ends}"

    def ends_a_region(self, key: str) -> bool:
        return key in self._ends
