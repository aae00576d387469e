"""Turns a scheduled model, with one program for each kernel, into a recording.

An image in the format has one shape, so where kernels see the same data in two shapes, or as an image and a buffer, a
small `reshape` kernel is recorded between them. Element types are noted in comments in the first kernel's source.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import numpy as np

from tinysweep.core import program
from tinysweep.core.errors import UserError
from tinysweep.graph.ast import numpy_dtype
from tinysweep.graph.bounded import Array
from tinysweep.graph.model import ModelFile, View
from tinysweep.kernels.family import specialise
from tinysweep.thneed.header import Header, InputPort, Object, OutputPort, RecordedLaunch
from tinysweep.thneed.recording import Recording, type_note

ROW_ALIGNMENT = 64  # bytes


class Shape(NamedTuple):
    """Of an image. A buffer's is None."""

    height: int
    width: int
    dtype: str


@dataclass
class _Storage:
    """Kernels may see one storage as a buffer and as images of several shapes. Each of these is an object."""

    size: int
    start: Array | None = None  # its bytes, until a kernel writes to it
    objects: dict[Shape | None, bytes] = field(default_factory=dict)
    current: list[Shape | None] = field(default_factory=list)  # those that hold its latest contents
    loaded: list[Shape | None] = field(default_factory=list)


class Recorder:
    def __init__(self, file: ModelFile) -> None:
        self._model = model = file.model
        self._objects: list[Object] = []
        self._data: dict[bytes, bytes] = {}
        self._names: dict[tuple[str, str], str] = {}  # by source and entry
        self._programs: dict[str, str] = {}
        self._launches: list[RecordedLaunch] = []
        self._storages = [_Storage(size) for size in model.storages]
        named, overwritten = {view.storage for view in model.inputs.values()}, model.overwritten
        for number, storage in enumerate(self._storages):
            if number in named:
                storage.current = [None]
            elif (start := file.storage(number)).any() or number not in overwritten:
                storage.start = start

    def _object(self, storage: _Storage, shape: Shape | None) -> bytes:
        if shape in storage.objects:
            return storage.objects[shape]
        # Ids start at 1, since some players take 0 for NULL.
        id = storage.objects[shape] = (len(self._objects) + 1).to_bytes(8, "little")
        made = Object(id=id, arg_type="float*", needs_load=storage.start is not None, size=storage.size)
        data = storage.start
        if shape:
            row = shape.width * 4 * numpy_dtype(shape.dtype).itemsize
            pitch = row + -row % ROW_ALIGNMENT
            sizes = {"width": shape.width, "height": shape.height, "row_pitch": pitch, "size": pitch * shape.height}
            made = made.model_copy(update={"arg_type": "image2d_t", "float32": shape.dtype == "float32", **sizes})
            data = None if data is None else np.pad(data.reshape(shape.height, row), ((0, 0), (0, pitch - row)))
        self._objects.append(made)
        if data is not None:
            self._data[id] = data.tobytes()
            storage.current.append(shape)
            storage.loaded.append(shape)
        return id

    def _up_to_date(self, storage: _Storage, shape: Shape | None) -> bytes:
        id = self._object(storage, shape)
        if storage.current and shape not in storage.current:
            old = storage.current[0]
            image = shape or old
            assert image is not None
            if old and old.dtype != image.dtype:
                raise UserError("one buffer is seen as images of two precisions")
            widths = {"TO_WIDTH": shape.width if shape else 0, "FROM_WIDTH": old.width if old else 0}
            source = specialise(
                Path(__file__).with_name("reshape.cl"), widths | {"HALF": int(image.dtype == "float16")}
            )
            name = self._name(source, "reshape", "reshape")
            self._launch(name, (image.height * image.width,), (1,), [id, self._object(storage, old)])
            storage.current.append(shape)
        return id

    def _name(self, source: str, entry: str, wanted: str) -> str:
        """A file finds programs by their kernels' names, so each needs one of its own."""
        if (source, entry) not in self._names:
            name = self._names[source, entry] = f"{wanted}_n{len(self._names)}"
            self._programs[name] = re.sub(
                rf"\b{entry}\b(?!\.[ch]l?\b)", name, source.encode("ascii", "replace").decode()
            )
        return self._names[source, entry]

    def _launch(self, name: str, grid: tuple[int, ...], group: tuple[int, ...], ids: Sequence[bytes]) -> None:
        sizes = {"work_dim": len(grid), "global_work_size": grid, "local_work_size": group}
        arguments = {"num_args": len(ids), "args": ids, "args_size": [len(id) for id in ids]}
        self._launches.append(RecordedLaunch.model_validate({"name": name, **sizes, **arguments}))

    def _storage(self, view: View, user: str) -> _Storage:
        if view.offset:
            raise UserError(f"{user} starts {view.offset} bytes into a buffer, and the format has no sub-buffers")
        return self._storages[view.storage]

    def add(self, place: int, name: str, code: program.Program) -> None:
        call = self._model.calls[place]
        storages = [self._storage(view, f"an argument of kernel {place}") for view in call.views]
        written = {*self._model.asts[call.ast].outputs, *range(len(storages), len(storages) + len(code.scratch))}
        storages += map(_Storage, code.scratch)
        for launch in code.launches:
            images = {image.arg: image for image in launch.images}
            taken: list[tuple[_Storage, Shape | None, bool]] = []
            for position, number in enumerate(launch.args):
                assert isinstance(number, int)
                image = images.get(position)
                if image and image.bytes != storages[number].size:
                    raise UserError(f"kernel {place} sees a part of a buffer as an image, and images are whole objects")
                shape = Shape(image.height, image.width, image.dtype) if image else None
                taken.append((storages[number], shape, image.written if image else number in written))
            ids = [self._up_to_date(storage, shape) for storage, shape, _ in taken]
            group = launch.local_size or (1, 1, 1)
            grid = tuple(count * size for count, size in zip(launch.global_size, group, strict=True))
            self._launch(self._name(code.source, launch.entry, name), grid, group, ids)
            for storage, shape, writes in taken:
                if writes:
                    storage.start, storage.current = None, [shape]

    def finish(self) -> Recording:
        """Inputs and outputs are always buffers, so that a caller need know nothing of images."""
        inputs, outputs, notes = [], [], ""
        for name, view in self._model.inputs.items():
            id = self._object(self._storage(view, f"the input {name!r}"), None)
            inputs.append(InputPort(name=name, buffer_id=id, size=view.buffer.bytes))
        for place, view in enumerate(self._model.outputs):
            id = self._up_to_date(self._storage(view, f"output {place}"), None)
            outputs.append(OutputPort(buffer_id=id, size=view.buffer.bytes))
        for storage in self._storages:  # state that a kernel has updated is where the next play looks for it
            for shape in storage.loaded:
                self._up_to_date(storage, shape)
        for port, view in zip((*inputs, *outputs), (*self._model.inputs.values(), *self._model.outputs), strict=True):
            notes += type_note(port.buffer_id, view.buffer.dtype)
        first = self._launches[0].name
        header = Header(
            objects=tuple(self._objects),
            programs=self._programs | {first: notes + self._programs[first]},
            kernels=tuple(self._launches),
            inputs=tuple(inputs),
            outputs=tuple(outputs),
        )
        return Recording(header, self._data)
