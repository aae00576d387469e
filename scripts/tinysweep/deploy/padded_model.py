"""A tuned model with a range of lengths, which it reads from its inputs' shapes."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from tinysweep.core.errors import UserError
from tinysweep.core.plan import Plan
from tinysweep.deploy.model import Slots, TunedModel


class PaddedModel(TunedModel):
    """`inputs` and `outputs` have their shapes at the greatest of `lengths`."""

    def __init__(self, plan: Plan, weights: Path, threads: int) -> None:
        super().__init__(plan, weights, threads)
        assert plan.stretch
        least = min(entry.stretch.least for entry in plan.entries if entry.stretch)
        self.lengths, self._stretch = range(least, plan.stretch.most + 1), plan.stretch
        self._known: dict[int, tuple[Slots, Slots, int]] = {}

    def _slots_for(self, inputs: Mapping[str, Any]) -> tuple[Slots, Slots, int]:
        name, axis = next(iter(self._stretch.inputs.items()))
        slot, value = self.inputs[name], inputs[name]
        try:
            shape = np.shape(value)
        except ValueError as error:
            raise UserError(f"{slot.title} cannot be read as an array of {slot.dtype}: {error}") from None
        if len(shape) != len(slot.shape) or (length := shape[axis]) not in self.lengths:
            sizes = (f"{self.lengths[0]}..{size}" if place == axis else size for place, size in enumerate(slot.shape))
            raise UserError(
                f"{slot.title} has the shape {list(shape)}, and was tuned for [{', '.join(map(str, sizes))}]"
            )
        if length not in self._known:
            sides = (self.inputs, self._stretch.inputs), (self.outputs, self._stretch.outputs)
            taken, given = (
                {name: each.resized(axes[name], length) if name in axes else each for name, each in slots.items()}
                for slots, axes in sides
            )
            self._known[length] = taken, given, length
        return self._known[length]
