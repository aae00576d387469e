"""What planning must know about a model's file. It is read from the bytes, since the real loaders are slow."""

import mmap
import re
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

ZIP_MAGIC = b"PK\x03\x04"
# In protobuf, a tensor's `external_data` entry: its tag and length, then the key "location" and the value's length.
LOCATION = re.compile(rb"\x0a\x08location\x12([\x80-\xff]?[\x00-\x7f])")
ENTRY_TAG = 0x6A


def is_capture(path: Path) -> bool:
    """Whether `tinysweep.capture` wrote it, rather than `pickle`."""
    with suppress(OSError), path.open("rb") as file:
        return file.read(len(ZIP_MAGIC)) == ZIP_MAGIC
    return False


@lru_cache(maxsize=16)
def _locations(path: Path, changed_ns: int) -> list[str]:
    names = set()
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        for found in LOCATION.finditer(data):
            if ENTRY_TAG in data[found.start() - 3 : found.start() - 1]:
                length = sum((byte & 0x7F) << 7 * place for place, byte in enumerate(found[1]))
                names.add(data[found.end() : found.end() + length].decode(errors="replace"))
    return sorted(names)


def external_data(path: Path) -> list[Path]:
    """The files beside an ONNX model that hold its weights."""
    with suppress(OSError, ValueError):  # loading it will say what is wrong
        return [path.parent / name for name in _locations(path, path.stat().st_mtime_ns)]
    return []
