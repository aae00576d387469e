"""A whole scheduled model as one file: its kernels in order, its starting data and an outside reference.

The file is a zip of `model.json` and NumPy arrays. It holds no pickles. `tinysweep.capture` saves it too, so users
keep these files: a change that old ones cannot meet needs a new VERSION.
"""

import os
import zipfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
from pydantic import model_validator

from tinysweep.core.errors import UserError
from tinysweep.core.files import replacing
from tinysweep.core.plan import Port, Shared, Span, Stretch
from tinysweep.core.program import Frozen, Program
from tinysweep.core.records import Record
from tinysweep.graph.ast import Ast, Buffer, numpy_dtype
from tinysweep.graph.bounded import Array


class View(Frozen):
    """A kernel's buffer: a part of one of the model's storages."""

    storage: int
    offset: int  # bytes
    buffer: Buffer

    @property
    def span(self) -> Span:
        return Span(self.storage, self.offset, self.buffer.bytes)

    def of(self, storage: Array) -> Array:
        return storage[self.offset : self.offset + self.buffer.bytes].view(numpy_dtype(self.buffer.dtype))


class KernelCall(Frozen):
    ast: int
    views: tuple[View, ...]
    source: str = ""  # the model's own node, or file:line, that it came from


class Replayed(Frozen):
    """A kernel that is known only as code. Its AST says no more than which buffers it reads and writes."""

    name: str
    program: Program
    flops: int = 0  # both are 0 where they are unknown
    bytes: int = 0
    recorded: bool = False  # in a thneed file: its local size may be searched, and its results must be the same bits
    left_alone: str | None = None  # why its local size must stay


class OnnxSource(Frozen):
    path: Path
    inputs: tuple[str, ...]
    outputs: tuple[int, ...]  # the places of the model's outputs among the file's, which may also have constants
    torch: dict[str, Any] = {}  # the definition of the PyTorch model that it was exported from
    packed: tuple[str, ...] = ()  # then it lies in the model's own file: `path`, and any files of weights beside it


class Signature(Frozen):
    """What a caller gives and gets, with the inputs that no kernel reads and the outputs that none writes."""

    inputs: tuple[Port, ...]
    outputs: tuple[Port, ...]
    unfit: str = ""  # why it cannot be called with other inputs
    stretch: Stretch | None = None


class Model(Record):
    FORMAT = "tinysweep.model"
    VERSION = 2

    asts: tuple[Ast, ...]
    calls: tuple[KernelCall, ...]
    storages: tuple[int, ...]  # sizes in bytes
    outputs: tuple[View, ...]
    inputs: dict[str, View] = {}  # what changes from run to run, by name
    replayed: tuple[Replayed, ...] = ()  # of a pickled TinyJit or a thneed file: one for each AST
    symbolic: tuple[int, ...] = ()  # the ASTs that had several variables, fixed at the values that those had
    padded: tuple[int, ...] = ()  # intermediates of a variable size: no run reads more of them than it has written
    onnx: OnnxSource | None = None  # the file that it came from, for the peer
    signature: Signature | None = None  # a replayed model has none, nor has a capture of version 1
    shared: Shared = Shared()
    gguf: dict[str, Any] = {}  # the definition of a language model, for the peer

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        for call in self.calls:
            if not 0 <= call.ast < len(self.asts) or self.asts[call.ast].buffers != tuple(v.buffer for v in call.views):
                raise ValueError("a call does not fit its kernel")
        views = (*self.outputs, *self.inputs.values(), *(view for call in self.calls for view in call.views))
        ports = (*self.signature.inputs, *self.signature.outputs) if self.signature else ()
        spans = (*(view.span for view in views), *(port.span for port in ports), *self.shared.spans.values())
        for storage, offset, size in spans:
            if not 0 <= storage < len(self.storages) or not 0 <= offset <= self.storages[storage] - size:
                raise ValueError("a buffer lies outside its storage")
        return self

    @property
    def overwritten(self) -> set[int]:
        """The storages that are written before anything reads them."""
        first_is_read: dict[int, bool] = {}
        for call in self.calls:
            ast = self.asts[call.ast]
            for slot in (*ast.inputs, *ast.outputs):
                first_is_read.setdefault(call.views[slot].storage, slot in ast.inputs)
        return {storage for storage, is_read in first_is_read.items() if not is_read}

    @cached_property
    def written(self) -> set[int]:
        return {call.views[slot].storage for call in self.calls for slot in self.asts[call.ast].outputs}

    @cached_property
    def filled(self) -> set[int]:
        """The storages that a run fills before it reads them."""
        is_filled: dict[int, bool] = {}
        for call in self.calls:
            ast = self.asts[call.ast]
            for slot, view in (
                (slot, call.views[slot]) for slot in ast.outputs if call.views[slot].storage not in is_filled
            ):
                is_filled[view.storage] = view.buffer.bytes == self.storages[view.storage] and ast.fills(slot)
        return {storage for storage in self.overwritten if is_filled[storage] or storage in self.padded}

    @cached_property
    def temporaries(self) -> set[int]:
        """Those of them that nobody needs afterwards."""
        return self.filled - {view.storage for view in (*self.outputs, *self.inputs.values())}

    @cached_property
    def constants(self) -> set[int]:
        """The storages that hold weights. Where no input has a name, nothing tells them from the inputs."""
        changing = self.written | {view.storage for view in self.inputs.values()}
        return set(range(len(self.storages))) - changing if self.inputs else set()

    def constant_slots(self, places: Iterable[Sequence[View]]) -> list[int]:
        """Of a kernel or a region, in all the places where it stands."""
        by_slot = enumerate(zip(*places, strict=True))
        return [slot for slot, views in by_slot if all(view.storage in self.constants for view in views)]


def output_names(keys: Iterable[str]) -> list[str]:
    """From each one's place in what a function returned, such as "logits" or "0.1": a list's go by their number."""
    return [key if key and not key[0].isdigit() else f"output{place}" for place, key in enumerate(keys)]


class ModelWriter:
    """Takes arrays one at a time, by these names:

    storage/N   the bytes that storage N starts with, where they are not zeros
    outside/N   output N, by a route that avoids tinysweep
    input/N     an ONNX model's input N
    onnx/NAME   the bytes of a packed ONNX file
    start/A/S, result/A/S, written/A/S   buffer S of replayed AST A: before, after, and which elements it wrote
    """

    def __init__(self, archive: zipfile.ZipFile) -> None:
        self._archive = archive

    def add(self, name: str, array: Array) -> None:
        with self._archive.open(zipfile.ZipInfo(f"{name}.npy"), "w", force_zip64=True) as member:
            np.save(member, array.astype(np.float32) if array.dtype.kind == "V" else array, allow_pickle=False)

    def describe(self, model: Model) -> None:
        self._archive.writestr(zipfile.ZipInfo("model.json"), model.dumps())


@contextmanager
def writing_model(path: Path) -> Iterator[ModelWriter]:
    """The file appears only once it is whole."""
    with replacing(path) as file, zipfile.ZipFile(file, "w") as archive:
        yield ModelWriter(archive)


def save_model(path: Path, model: Model, arrays: Iterable[tuple[str, Array]]) -> None:
    with writing_model(path) as writer:
        writer.describe(model)
        for name, array in arrays:
            writer.add(name, array)


class ModelFile:
    """Arrays are read when they are asked for, so a large model is never all in memory."""

    def __init__(self, path: Path) -> None:
        self._path = path
        with self._reading():
            self._archive, self._reader = zipfile.ZipFile(path), os.getpid()
            self.model = Model.loads(self._archive.read("model.json"), path)
        self._names = dict.fromkeys(name[:-4] for name in self._archive.namelist() if name.endswith(".npy"))

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except (OSError, EOFError, KeyError, ValueError, zipfile.BadZipFile) as error:
            raise UserError(f"{self._path} is damaged, or is not a tinysweep model: {error}") from None

    def array(self, name: str) -> Array:
        if self._reader != os.getpid():  # a forked process shares its parent's position in the file
            self._archive, self._reader = zipfile.ZipFile(self._path), os.getpid()
        with self._reading(), self._archive.open(f"{name}.npy") as member:
            return np.lib.format.read_array(member, allow_pickle=False)

    def arrays(self) -> Iterator[tuple[str, Array]]:
        return ((name, self.array(name)) for name in self._names)

    def has_data(self, number: int) -> bool:
        return f"storage/{number}" in self._names

    def storage(self, number: int) -> Array:
        return self.array(f"storage/{number}") if self.has_data(number) else np.zeros(self.model.storages[number], "u1")

    def value_for(self, call: KernelCall) -> int | None:
        """The value that its variable starts with, if it has one."""
        view = call.views[-1]
        return int(view.of(self.storage(view.storage))[0]) if self.model.asts[call.ast].variable else None

    def outside(self, output: int) -> Array | None:
        name = f"outside/{output}"
        return self.array(name) if name in self._names else None
