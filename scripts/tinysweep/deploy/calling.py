"""A plan called as a user calls it, for the table's `call_us`."""

import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from tinysweep.core.plan import Plan
from tinysweep.deploy.model import TunedModel
from tinysweep.devices.launcher import Batch
from tinysweep.graph.model import ModelFile
from tinysweep.measure.verify.outputs import ModelOutputs


class Calls(Batch):
    """By the wall clock. On a GPU the arrays are on the card, and a sample ends when its last call has."""

    def __init__(self, plan: Plan, weights: Path, model: Path, cases: Path, binaries: Mapping[str, bytes]) -> None:
        """It checks the first call's outputs, and raises Wrong."""
        self._model, file = TunedModel(plan, weights, plan.limits.units, binaries), ModelFile(model)
        self._inputs: list[Any] = [
            np.ndarray(slot.shape, slot.dtype, file.storage(port.span.storage), port.span.offset).copy()
            for port, slot in zip(plan.inputs, self._model.inputs.values(), strict=True)
        ]
        if gpu := self._model.gpu:
            self._inputs = list(map(gpu.copy_of, self._inputs))
        outputs = dict(zip((port.span for port in plan.outputs), self._model(*self._inputs).values(), strict=True))
        ModelOutputs.load(cases).check(np.asarray(outputs[view.span]).ravel() for view in file.model.outputs)

    def time(self, repeats: int = 1, cold: bool = False) -> float:
        model, inputs, start = self._model, self._inputs, time.perf_counter_ns()
        for _ in range(repeats):
            model(*inputs)
        if model.gpu:
            model.gpu.wait()
        return (time.perf_counter_ns() - start) / repeats / 1e3
