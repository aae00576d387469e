"""`kind: thneed`: a recorded OpenCL run. It is played launch by launch, and what each one did is its reference."""

import base64
from collections.abc import Collection, Sequence
from pathlib import Path

import numpy as np

from tinysweep.config.devices import DeviceDef
from tinysweep.config.workloads import ThneedDef
from tinysweep.core.program import Launch, Program
from tinysweep.devices.opencl.work_groups import padded
from tinysweep.graph.ast import Buffer
from tinysweep.graph.bounded import Array
from tinysweep.graph.model import Replayed, View, writing_model
from tinysweep.graph.npz import read_arrays
from tinysweep.graph.observation import Contents, Observations, on_poisons, outline
from tinysweep.measure.workers.worker import deadline
from tinysweep.thneed.player import Bound, Player, Setup, seeded_player
from tinysweep.thneed.recording import Recording


def _bits(size: int) -> Buffer:
    """The file does not say what a buffer holds, and as floats, many integers would be NaN and compare equal."""
    return Buffer(size, "uint8") if size % 4 else Buffer(size // 4, "uint32")


class _Stepper:
    """A slot is one of a launch's distinct owners: the objects that hold its arguments' contents."""

    def __init__(self, player: Player, seen: Observations) -> None:
        self._player, self._recording, self._memory, self._seen = player, player.recording, player.memory, seen
        self._views: dict[bytes, View] = {}
        self._halves = {
            self._memory.owner(self._recording.taken_by(bound.launch)[image.arg])
            for bound in player.bound
            for image in bound.images
            if image.dtype == "float16"
        }

    def _view(self, owner: bytes) -> View:
        if owner not in self._views:
            data = self._memory.read(owner)
            # Checks allow a half image its rounding, which has a meaning only on its own type.
            is_half = owner in self._halves and not len(data) % 2
            buffer = Buffer(len(data) // 2, "float16") if is_half else _bits(len(data))
            storage = self._seen.new_storage(len(data), data if data.any() else None)
            self._views[owner] = View(storage=storage, offset=0, buffer=buffer)
        return self._views[owner]

    def _kernel(self, bound: Bound, args: Sequence[int], outs: Collection[int]) -> Replayed:
        recorded, recording = bound.launch, self._recording
        launch = Launch(
            entry=recorded.name,
            args=tuple(args),
            grid=recorded.grid,
            local_size=padded(bound.group) if bound.group else None,
            images=tuple(i.model_copy(update={"written": i.written and args[i.arg] in outs}) for i in bound.images),
            values=recording.values(recorded),
        )
        source = recording.source(recorded.name)
        binary = base64.b64encode(recording.binaries[recorded.name]).decode() if source is None else ""
        program = Program(source=source or "", binary=binary, launches=(launch,))
        return Replayed(name=recorded.name, program=program, recorded=True, left_alone=self._player.tie(bound))

    def step(self, bound: Bound) -> None:
        taken = list(map(self._memory.owner, self._recording.taken_by(bound.launch)))
        owners = list(dict.fromkeys(taken))
        views, slots = list(map(self._view, owners)), range(len(owners))

        def put(contents: Contents) -> None:
            for slot, data in contents.items():
                self._memory.write(owners[slot], data)

        def run(contents: Contents) -> Contents:
            put(contents)
            with deadline(f"running {bound.launch.name}"):
                self._player.enqueue(bound, bound.group)
                self._player.queue.finish()
            return dict(enumerate(map(self._memory.read, owners)))

        start = dict(enumerate(map(self._memory.read, owners)))
        results = run({})
        outs = [slot for slot in slots if not np.array_equal(start[slot], results[slot])] or list(slots[:1])
        # The format makes the first buffer the output. Whatever else changes may hold indices, so it is not poisoned.
        written: Contents = {}
        if 0 in outs:
            again, written = on_poisons(run, views, start, [0])
            if not written[0].any() or not all(np.array_equal(again[slot], results[slot]) for slot in slots):
                written = {}  # it reads that buffer too
            put(results)
        kernel = self._kernel(bound, list(map(owners.index, taken)), outs)
        ast = outline(kernel, views, [slot for slot in slots if slot not in written], outs)
        if ast not in self._seen.numbers:
            self._seen.new_kernel(ast, kernel, start, results, written)
        self._seen.add_call(ast, views)

    def output(self, id: bytes) -> tuple[View, Array]:
        owner = self._memory.owner(id)
        return self._view(owner), self._memory.read(owner)


def convert(definition: ThneedDef, device: DeviceDef, path: Path) -> None:
    """Sources come before binaries: they are what candidates are built from, and they fit every driver."""
    recording = Recording.load(definition.path)
    setup = Setup(device.platform, device.index, definition.float32, binaries=False)
    player = seeded_player(recording, setup, read_arrays(definition.inputs))
    with writing_model(path) as writer:
        stepper = _Stepper(player, seen := Observations(writer))
        for bound in player.bound:
            stepper.step(bound)
        seen.finish([stepper.output(port.buffer_id) for port in recording.outputs])
