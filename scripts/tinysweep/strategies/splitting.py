"""Writes Opt lists in terms of a kernel's first axes. tinygrad renumbers them as they are used up."""

from collections.abc import Sequence

from tinysweep.core.opts import Opt

ON_SUMS = ("UNROLL", "GROUP", "GROUPTOP")  # these count among the summed axes only


class Splitting:
    def __init__(self, sizes: Sequence[int], types: Sequence[str]) -> None:
        self.left, self._types = list(sizes), types
        self.opts: list[Opt] = []
        self._groups = 0

    def open(self, op: str) -> list[int]:
        """The first axes that the Opt can still split."""
        kinds = ("REDUCE",) if op in ON_SUMS else ("GLOBAL", "LOOP")
        return [place for place, size in enumerate(self.left) if size > 1 and self._types[place] in kinds]

    def _first_number(self, op: str) -> int:
        """UNROLL also counts the axes that GROUP has made, and counts them first."""
        return self._groups if op == "UNROLL" else 0

    def place(self, op: str, axis: int) -> int | None:
        """Which of the first axes tinygrad means by this number now, if any."""
        return dict(enumerate(self.open(op), self._first_number(op))).get(axis)

    def split(self, op: str, place: int, amount: int | str) -> None:
        """An amount of 0 is all that is left."""
        self.opts.append(Opt(op, (self._first_number(op) + self.open(op).index(place), amount)))
        self._groups += op in ("GROUP", "GROUPTOP")
        if isinstance(amount, int):
            self.left[place] = self.left[place] // amount if amount else 1
