"""A GGUF file's header. The `gguf` package's own reader takes seconds over a vocabulary."""

import hashlib
import struct
from math import prod
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import gguf
import numpy as np

from tinysweep.core.errors import UserError, trying_to
from tinysweep.core.linear import FORMATS
from tinysweep.graph.bounded import Array
from tinysweep.graph.quantised import dequantised

SCALARS = {0: "B", 1: "b", 2: "H", 3: "h", 4: "I", 5: "i", 6: "f", 7: "?", 10: "Q", 11: "q", 12: "d"}
STRING, ARRAY = 8, 9
TYPES = ("F32", *FORMATS)


class Stored(NamedTuple):
    shape: tuple[int, ...]  # the outermost first
    type: str
    offset: int

    @property
    def bytes(self) -> int:
        size, block_bytes = gguf.GGML_QUANT_SIZES[gguf.GGMLQuantizationType[self.type]]
        return int(prod(self.shape) // size * block_bytes)


class GgufFile:
    """Raises UserError for a file that is damaged, or whose tensors have another type than TYPES."""

    def __init__(self, path: Path) -> None:
        self.path = path
        with trying_to(f"read {path}"), path.open("rb") as file:
            self._size = path.stat().st_size
            if file.read(4) != b"GGUF":
                raise UserError(f"{path} is not a GGUF file")
            version, tensors, fields = self._numbers(file, "IQQ")
            if version not in (2, 3):
                raise UserError(f"{path} has version {version} of GGUF, and tinysweep reads the little-endian 2 and 3")
            self.fields = {self._text(file): self._value(file, *self._numbers(file, "I")) for _ in range(fields)}
            self.tensors = dict(self._tensor(file) for _ in range(tensors))
            end = file.tell()
            file.seek(0)
            self.identity = hashlib.sha256(file.read(end)).hexdigest()[:20]  # of all but the weights' values
        self._start = end + -end % (self.fields.get("general.alignment") or gguf.GGUF_DEFAULT_ALIGNMENT)
        if (needed := self._start + max((t.offset + t.bytes for t in self.tensors.values()), default=0)) > self._size:
            raise UserError(f"{path} is truncated: it has {self._size:,} of {needed:,} bytes")

    def _read(self, file: BinaryIO, count: int) -> bytes:
        if count > self._size or len(data := file.read(count)) < count:
            raise UserError(f"{self.path} is truncated, or its header is damaged")
        return data

    def _numbers(self, file: BinaryIO, codes: str, count: int = 1) -> tuple[Any, ...]:
        data = self._read(file, count * struct.calcsize(f"<{codes}"))
        return struct.unpack(f"<{count}{codes}", data)

    def _text(self, file: BinaryIO) -> str:
        return self._read(file, int.from_bytes(self._read(file, 8), "little")).decode(errors="replace")

    def _value(self, file: BinaryIO, kind: int) -> Any:
        if kind == ARRAY:
            inner, count = self._numbers(file, "IQ")
            if inner in SCALARS:
                return list(self._numbers(file, SCALARS[inner], count))
            return [self._value(file, inner) for _ in range(count)]
        if kind != STRING and kind not in SCALARS:
            raise UserError(f"{self.path} is damaged: its header has a value of the unknown type {kind}")
        return self._text(file) if kind == STRING else self._numbers(file, SCALARS[kind])[0]

    def _tensor(self, file: BinaryIO) -> tuple[str, Stored]:
        name, shape = self._text(file), self._numbers(file, "Q", *self._numbers(file, "I"))
        number, offset = self._numbers(file, "IQ")
        kind = next((each.name for each in gguf.GGMLQuantizationType if each == number), f"number {number}")
        if kind not in TYPES:
            raise UserError(f"{name} in {self.path} has the block type {kind}, and tinysweep takes {', '.join(TYPES)}")
        return name, Stored(shape[::-1], kind, offset)

    def data(self, name: str) -> Array:
        """A tensor's bytes."""
        stored = self.tensors[name]
        return np.fromfile(self.path, np.uint8, stored.bytes, offset=self._start + stored.offset)

    def values(self, name: str, rows: Any = slice(None)) -> Array:
        """Those rows, dequantised."""
        stored = self.tensors[name]
        data = np.memmap(self.path, np.uint8, "r", self._start + stored.offset, stored.bytes)
        chosen = np.array(data.reshape(prod(stored.shape[:-1]), -1)[rows])
        return dequantised(chosen.ravel(), stored.type).reshape(len(chosen), -1).astype(np.float64)
