"""What a whole model must give, and the check of a run against it."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np

from tinysweep.graph.bounded import Array, magnitude
from tinysweep.measure.verify.cases import Expected
from tinysweep.measure.verify.comparison import Accuracy, Wrong, compare, relative_error

STRAY_SHARE = 0.05
# Of the largest value. Another runtime has its own erf, and its own way of rounding at a tie.
OTHER_FORMULAS, OTHER_TIES = 1e-4, 0.05


def stray_count(values: Array) -> int:
    """A near tie in an argmax can move an element by any amount, so a few may lie outside the tolerance."""
    return int(STRAY_SHARE * np.count_nonzero(values))


@dataclass(frozen=True)
class ModelOutputs:
    expected: Sequence[Expected]
    strays: Sequence[int]
    jumps: bool = False  # the model rounds to whole steps somewhere

    def save(self, folder: Path) -> None:
        for number, each in enumerate(self.expected):
            assert each.tolerance is not None
            np.save(folder / f"output{number}.npy", each.values)
            np.save(folder / f"tolerance{number}.npy", each.tolerance)
        (folder / "whole.json").write_text(json.dumps({"strays": self.strays, "jumps": self.jumps}))

    @classmethod
    def load(cls, folder: Path) -> Self:
        def array(name: str) -> Array:
            return np.asarray(np.load(folder / f"{name}.npy", mmap_mode="r"))

        fields = json.loads((folder / "whole.json").read_text())
        numbers = range(len(fields["strays"]))
        return cls([Expected(array(f"output{n}"), array(f"tolerance{n}"), None) for n in numbers], **fields)

    def for_other_formulas(self) -> Self:
        share = OTHER_TIES if self.jumps else OTHER_FORMULAS
        wider = [
            replace(each, tolerance=np.asarray(each.tolerance) + share * float(magnitude(each.values).max(initial=0)))
            for each in self.expected
        ]
        return replace(self, expected=wider)

    def distance(self, outputs: Iterable[Array]) -> float:
        return max(map(relative_error, outputs, (each.values for each in self.expected)))

    def check(self, outputs: Iterable[Array]) -> Accuracy:
        """Raises Wrong."""
        accuracies = [Accuracy()]
        for number, (got, expected, strays) in enumerate(zip(outputs, self.expected, self.strays, strict=True)):
            if got.size != expected.values.size:
                raise Wrong(f"output {number} has {got.size} elements, and should have {expected.values.size}")
            if expected.values.dtype == bool and got.dtype != bool:
                got = got != 0
            try:
                accuracies.append(compare(got.ravel(), expected, strays=strays))
            except Wrong as wrong:
                raise Wrong(f"in output {number}, {wrong}", wrong.accuracy) from None
        return max(accuracies)
