"""A whole scheduled model as one file: its kernels in order, its starting data and an outside reference.

The file is a zip of `model.json` and NumPy arrays. It holds no pickles.
"""

import os
import zipfile
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from tinysweep.errors import UserError
from tinysweep.graph.ast import Ast, Buffer, numpy_dtype
from tinysweep.graph.bounded import Array
from tinysweep.program import Frozen
from tinysweep.records import Record


class View(Frozen):
    """A kernel's buffer: a part of one of the model's storages."""

    storage: int
    offset: int  # bytes
    buffer: Buffer

    def of(self, storage: Array) -> Array:
        return storage[self.offset : self.offset + self.buffer.bytes].view(numpy_dtype(self.buffer.dtype))


class KernelCall(Frozen):
    ast: int
    views: tuple[View, ...]


class Model(Record):
    FORMAT = "tinysweep.model"

    asts: tuple[Ast, ...]
    calls: tuple[KernelCall, ...]
    storages: tuple[int, ...]  # sizes in bytes
    outputs: tuple[View, ...]


def save_model(path: Path, model: Model, arrays: Iterable[tuple[str, Array]]) -> None:
    """Arrays are `storage/N` (bytes; a storage without one starts as zeros) and `outside/N` (output N)."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.{os.getpid()}.partial")
    try:
        with zipfile.ZipFile(partial, "w") as archive:
            archive.writestr(zipfile.ZipInfo("model.json"), model.dumps())
            for name, array in arrays:
                with archive.open(zipfile.ZipInfo(f"{name}.npy"), "w", force_zip64=True) as member:
                    np.save(member, array, allow_pickle=False)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


class ModelFile:
    """Arrays are read when they are asked for, so a large model is never all in memory."""

    def __init__(self, path: Path) -> None:
        try:
            self._archive = zipfile.ZipFile(path)
            self.model = Model.loads(self._archive.read("model.json"), path)
        except (OSError, KeyError, zipfile.BadZipFile) as error:
            raise UserError(f"{path} is not a readable tinysweep model: {error}") from None

    def _array(self, name: str) -> Array | None:
        try:
            member = self._archive.open(f"{name}.npy")
        except KeyError:
            return None
        with member:
            return np.lib.format.read_array(member, allow_pickle=False)

    def storage(self, number: int) -> Array:
        data = self._array(f"storage/{number}")
        return np.zeros(self.model.storages[number], np.uint8) if data is None else data

    def outside(self, output: int) -> Array | None:
        return self._array(f"outside/{output}")
