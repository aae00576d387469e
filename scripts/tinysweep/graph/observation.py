"""Writes the model of kernels that are known only as code, from what each was seen to do to its buffers."""

import hashlib
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from tinysweep.core.errors import UserError
from tinysweep.graph.ast import Ast, numpy_dtype, opaque
from tinysweep.graph.bounded import Array
from tinysweep.graph.model import KernelCall, Model, ModelWriter, Replayed, View

POISONS = (0xFF, 0x7B)
Contents = Mapping[int, Array]  # bytes, by slot


def outline(kernel: Replayed, views: Sequence[View], ins: Sequence[int], outs: Sequence[int]) -> Ast:
    """Its key leaves out what a recorded kernel never has, and so matches the keys in stored results."""
    unused: Any = {"setup": True, "layout": True, "launches": {"__all__": {"overlaps", "early"}}}
    code = hashlib.sha256(kernel.program.model_dump_json(exclude=unused).encode()).hexdigest()
    return opaque(code, tuple(view.buffer for view in views), ins, outs)


def on_poisons(
    run: Callable[[Contents], Contents], views: Sequence[View], start: Contents, slots: Sequence[int]
) -> tuple[Contents, Contents]:
    """Runs it with two poisons in `slots`: an element that comes out the same both times has been written.

    Gives the buffers as a run from `start` would leave them, and which elements of those slots are written.
    """
    runs = [run({**start, **{slot: np.full_like(start[slot], poison) for slot in slots}}) for poison in POISONS]
    results, written = dict(runs[0]), {}
    for slot in slots:
        before, one, other = (each[slot].reshape(views[slot].buffer.size, -1) for each in (start, *runs))
        written[slot] = (one == other).all(axis=1)
        results[slot] = np.where(written[slot][:, None], one, before).ravel()
    return results, written


class Observations:
    def __init__(self, writer: ModelWriter) -> None:
        self._writer = writer
        self._kernels: list[Replayed] = []
        self.numbers: dict[Ast, int] = {}
        self._calls: list[KernelCall] = []
        self._sizes: list[int] = []

    def new_storage(self, size: int, data: Array | None) -> int:
        if data is not None:
            self._writer.add(f"storage/{len(self._sizes)}", data)
        self._sizes.append(size)
        return len(self._sizes) - 1

    def new_kernel(self, ast: Ast, kernel: Replayed, start: Contents, results: Contents, written: Contents) -> None:
        """An output that is not in `written` is checked whole."""
        number = self.numbers[ast] = len(self.numbers)
        self._kernels.append(kernel)
        for slot in {*ast.inputs, *ast.outputs}:
            self._writer.add(f"start/{number}/{slot}", start[slot])
        for slot in ast.outputs:
            self._writer.add(f"result/{number}/{slot}", results[slot])
            self._writer.add(f"written/{number}/{slot}", written.get(slot, np.ones(ast.buffers[slot].size, bool)))

    def add_call(self, ast: Ast, views: Sequence[View]) -> None:
        self._calls.append(KernelCall(ast=self.numbers[ast], views=tuple(views)))

    def finish(self, outputs: Sequence[tuple[View, Array]]) -> None:
        """Takes each output with its bytes."""
        if not self._calls:
            raise UserError("it has no kernels")
        for number, (view, data) in enumerate(outputs):
            self._writer.add(f"outside/{number}", data.view(numpy_dtype(view.buffer.dtype)))
        self._writer.describe(
            Model(
                asts=tuple(self.numbers),
                calls=tuple(self._calls),
                storages=tuple(self._sizes),
                outputs=tuple(view for view, _ in outputs),
                replayed=tuple(self._kernels),
            )
        )
