"""What planning must know about a model's file. It is read from the bytes, since the real loaders are slow."""

import mmap
import re
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Any

from tinysweep.errors import UserError

KINDS = {".onnx": "onnx", ".py": "python", ".pkl": "jit", ".pickle": "jit", ".thneed": "thneed"}
ZIP_MAGIC = b"PK\x03\x04"
# In protobuf, a tensor's `external_data` entry: its tag and length, then the key "location" and the value's length.
LOCATION = re.compile(rb"\x0a\x08location\x12([\x80-\xff]?[\x00-\x7f])")
ENTRY_TAG = 0x6A


def stem_name(path: Path) -> str:
    return re.sub(r"[^A-Za-z0-9_.-]+", "_", path.stem).lstrip(".-")[:100] or "model"


def model_workload(word: str) -> tuple[str, dict[str, Any]] | None:
    """The name and the definition that a word on the command line stands for, if it has a model's suffix."""
    path = Path(word).expanduser()
    if path.suffix.lower() not in KINDS:
        return None
    if not path.is_file():
        raise UserError(f"there is no such file as {word}")
    name = stem_name(path)
    return name, {"kind": KINDS[path.suffix.lower()], "path": str(path.resolve())}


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
