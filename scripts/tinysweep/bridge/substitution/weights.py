"""What a `frozen` block knows of its weights, and the buffers that set-ups have prepared from them."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from weakref import WeakKeyDictionary, WeakSet

from tinygrad import dtypes
from tinygrad.engine.realize import run_linear
from tinygrad.uop.ops import Ops, UOp

from tinysweep.bridge.substitution.programs import calls_of
from tinysweep.bridge.substitution.schedules import Argument, written
from tinysweep.core.program import Program


@dataclass
class _Shelf:
    """A tree with one level for each weight, so that what was prepared goes when any of its weights does."""

    prepared: dict[object, dict[int, UOp]] = field(default_factory=dict)
    below: WeakKeyDictionary[UOp, "_Shelf"] = field(default_factory=WeakKeyDictionary)


def read_by_setup(program: Program, arguments: Sequence[Argument]) -> list[Argument]:
    return [arguments[number] for number in sorted(program.prepared) if number < len(arguments)]


def run_setup(calls: Iterable[UOp]) -> None:
    run_linear(UOp(Ops.LINEAR, src=tuple(calls)), update_stats=False)


class Weights:
    """The promise covers weights, and a schedule cannot tell them from a counter or a cache that another one writes.

    So whatever the block has seen change is no weight from then on.
    """

    def __init__(self, device: str) -> None:
        self._device, self._shelf = device, _Shelf()
        self._changing, self._packed, self._jits = WeakSet[UOp](), WeakSet[UOp](), WeakSet[UOp]()
        self._one_changed = False

    def note_changing(self, storages: Iterable[UOp]) -> None:
        for storage in storages:
            if storage.op is Ops.BUFFER:
                self._changing.add(storage)
                self._one_changed |= storage in self._packed

    def note_jit(self, linear: UOp, setup: Sequence[UOp]) -> bool:
        """Takes a TinyJit's compiled program and its set-up. Gives whether what that last prepared is still good."""
        if linear in self._jits:
            return not self._one_changed
        self._jits.add(linear)
        taken = {uop for call in setup for argument in call.src[1:] for uop in argument.toposort()}
        self._packed |= {uop for uop in taken if uop.op is Ops.BUFFER}
        self._one_changed |= any(uop in self._changing for uop in taken)
        calls = (uop for uop in linear.toposort(enter_calls=True) if uop.op is Ops.CALL)
        self.note_changing(storage for call in calls for storage in written(call, is_compiled=True))
        return False

    def is_weight(self, argument: Argument) -> bool:
        return all(storage.realized is not None and storage not in self._changing for storage in argument.storages)

    def prepared(self, program: Program, setup: Sequence[UOp], arguments: Sequence[Argument]) -> dict[int, UOp]:
        """The scratch that the set-up fills, by its number. The set-up runs now, unless it has on these weights."""
        weights, shelf = read_by_setup(program, arguments), self._shelf
        for storage in (storage for weight in weights for storage in weight.storages):
            self._packed.add(storage)
            shelf = shelf.below.setdefault(storage, _Shelf())
        if (key := (*setup, *(weight.offset for weight in weights))) not in shelf.prepared:
            sizes = enumerate(program.scratch, len(arguments))
            scratch = {number: UOp.new_buffer(self._device, max(size, 1), dtypes.uint8) for number, size in sizes}
            run_setup(calls_of(setup, [*(argument.uop for argument in arguments), *scratch.values()]))
            shelf.prepared[key] = {number: uop for number, uop in scratch.items() if number in program.prepared}
        return shelf.prepared[key]
