"""One kernel's buffers on the device, between guard bands, and the checks that a launch must pass on them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

import numpy as np

from tinysweep.core.program import Launch, Program
from tinysweep.devices.launcher import GUARD, Batch, Bytes, Call, Launcher, Memory
from tinysweep.graph.ast import numpy_dtype
from tinysweep.graph.regions import Wiring
from tinysweep.measure.verify.cases import REAL, ROUNDED, DataSet, Expected, load_case, load_data_set
from tinysweep.measure.verify.comparison import Accuracy, Wrong, compare
from tinysweep.measure.workers.worker import deadline

NAN_BYTES = 0xFF  # NaN in every float type
HUGE_BYTES = 0x7B  # huge, and finite: it shows in a maximum, which may pass over a NaN


@dataclass
class Loaded:
    """A program on the device, with its scratch."""

    program: Program
    module: object
    scratch: tuple[Memory, ...]
    prepared_on: str = ""  # the data set
    setup_us: float | None = None

    def calls(self, buffers: Sequence[Memory], launches: Sequence[Launch] | None = None) -> list[Call]:
        launches = self.program.launches if launches is None else launches
        return [Call(self.module, launch, (*buffers, *self.scratch)) for launch in launches]

    def setup_calls(self, buffers: Sequence[Memory]) -> list[Call]:
        return self.calls(buffers, self.program.setup)

    def prepared(self, buffers: Sequence[Memory]) -> list[Memory]:
        taken = {id(memory) for call in self.setup_calls(buffers) for memory in call.buffers}
        return [memory for memory in self.scratch if id(memory) in taken]

    def with_scratch(self, launcher: Launcher) -> "Loaded":
        return Loaded(self.program, self.module, tuple(map(launcher.allocate, self.program.scratch)))


class LoadedParts(Loaded):
    """A region as its kernels' own programs, one after another. Its internals are scratch."""

    def __init__(self, launcher: Launcher, wiring: Wiring, parts: Sequence[Loaded]) -> None:
        self._parts = list(zip(parts, wiring.slots, strict=True))
        self._internals = {slot: launcher.allocate(buffer.bytes) for slot, buffer in wiring.internals.items()}
        scratch = (*self._internals.values(), *(memory for part in parts for memory in part.scratch))
        super().__init__(Program(source="", launches=()), None, scratch)

    def _each(self, buffers: Sequence[Memory]) -> list[tuple[Loaded, list[Memory]]]:
        memory = dict(enumerate(buffers)) | self._internals
        return [(part, [memory[slot] for slot in slots]) for part, slots in self._parts]

    def calls(self, buffers: Sequence[Memory], launches: Sequence[Launch] | None = None) -> list[Call]:
        return [call for part, own in self._each(buffers) for call in part.calls(own)]

    def setup_calls(self, buffers: Sequence[Memory]) -> list[Call]:
        return [call for part, own in self._each(buffers) for call in part.setup_calls(own)]


def load(launcher: Launcher, program: Program, binary: bytes) -> Loaded:
    return Loaded(program, launcher.load(program, binary), ()).with_scratch(launcher)


def _bands(memory: Memory) -> dict[str, Memory]:
    return {"before": memory.view(-GUARD, GUARD), "after": memory.view(memory.size, GUARD)}


@cache
def _band_pattern(poison: int, buffer: int) -> Bytes:
    """Poison that differs from buffer to buffer in its lowest bits, so that copying one band to another shows."""
    pattern = np.full(GUARD, poison, np.uint8)
    pattern[::4] = (buffer * 7 + 1) % 128
    return pattern


def _same(a: Bytes, b: Bytes) -> bool:
    whole = len(a) // 8 * 8  # eight bytes at a time is eight times as fast
    return np.array_equal(a[:whole].view(np.uint64), b[:whole].view(np.uint64)) and np.array_equal(a[whole:], b[whole:])


def with_image_rounding(expected: Expected, launches: Sequence[Launch], slot: int) -> Expected:
    """OpenCL lets a write to a half image round towards zero, and not only to nearest."""
    if slot not in {each.args[i.arg] for each in launches for i in each.images if i.dtype == "float16"}:
        return expected
    half = np.finfo(np.float16)
    further = np.nan_to_num(np.abs(expected.values), posinf=0) * (float(half.eps) / 2) + float(half.smallest_subnormal)
    further = further if expected.written is None else further * expected.written
    return replace(expected, tolerance=further if expected.tolerance is None else further + expected.tolerance)


class KernelBuffers:
    def __init__(self, launcher: Launcher, folder: Path) -> None:
        self.launcher, self.folder, self.case = launcher, folder, load_case(folder)
        self.data = {name: load_data_set(folder, name) for name in self.case.data_sets}
        self.buffers = tuple(launcher.allocate(buffer.bytes) for buffer in self.case.ast.buffers)
        self._in_place = self.case.ast.in_place
        self._poison = NAN_BYTES

    @property
    def in_place(self) -> bool:
        return bool(self._in_place)

    def prepare(self, scratch: Sequence[Memory], name: str, poison: int | None, kept: Sequence[Memory] = ()) -> None:
        """With no poison, outputs and scratch keep what the last launch left, which catches a kernel that trusts it."""
        data = self.data[name]
        for slot, memory in enumerate(self.buffers):
            if slot in data.start:
                self.launcher.write(memory, self._start(data, slot, poison))
            elif poison is not None:
                self.launcher.fill(memory, poison)
        if poison is not None:
            self._poison = poison
            for memory in (memory for memory in scratch if not any(memory is each for each in kept)):
                self.launcher.fill(memory, poison)
            for number, memory in enumerate((*self.buffers, *scratch)):
                for band in _bands(memory).values():
                    self.launcher.write(band, _band_pattern(poison, number))
        self.launcher.dirty()

    def _start(self, data: DataSet, slot: int, poison: int | None) -> Bytes:
        written = data.expected[slot].written if slot in data.expected else None
        if written is None or poison is None or slot in self._in_place:
            return data.start[slot]
        start = data.start[slot].reshape(len(written), -1).copy()
        start[written] = poison
        return start.ravel()

    def reset(self) -> None:
        """Gives an in-place kernel its real input back, so that timing never drifts to infinities or subnormals."""
        for slot in self._in_place:
            self.launcher.write(self.buffers[slot], self.data[REAL].start[slot])

    def check(self, loaded: Loaded, name: str) -> Accuracy:
        """Raises Wrong."""
        data, ast = self.data[name], self.case.ast
        for number, memory in enumerate((*self.buffers, *loaded.scratch)):
            for side, band in _bands(memory).items():
                if not _same(self.launcher.read(band), _band_pattern(self._poison, number)):
                    what = "buffer" if number < len(self.buffers) else "scratch buffer"
                    raise Wrong(f"it wrote outside its buffers, {side} {what} {number}")
        for slot in data.start.keys() - data.expected.keys():
            if not _same(self.launcher.read(self.buffers[slot]), data.start[slot]):
                raise Wrong(f"it changed its input, buffer {slot}")
        accuracies = [Accuracy()]
        if self.case.rounded is not None and loaded.program.arithmetic == "int8_activations":
            data = load_data_set(self.folder, name + ROUNDED)
        for slot, exact in data.expected.items():
            expected = with_image_rounding(exact, loaded.program.launches, slot)
            got = self.launcher.read(self.buffers[slot]).view(numpy_dtype(ast.buffers[slot].dtype))
            accuracies.append(compare(got, expected, self._poison))
        return max(accuracies)

    def run(
        self, loaded: Loaded, batch: Batch, name: str, poison: int | None, when: str = ""
    ) -> tuple[float, Accuracy]:
        """One checked launch, and its time."""
        is_prepared = loaded.prepared_on == name
        self.prepare(loaded.scratch, name, poison, loaded.prepared(self.buffers) if is_prepared else ())
        if not is_prepared and (setup := loaded.setup_calls(self.buffers)):
            with deadline("running its set-up", len(setup)):
                loaded.setup_us, loaded.prepared_on = self.launcher.batch(setup).time(), name
        time_us = batch.time()
        try:
            return time_us, self.check(loaded, name)
        except Wrong as wrong:
            raise Wrong(f"on {name} data{when}, {wrong}", wrong.accuracy) from None
