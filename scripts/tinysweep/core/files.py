"""Writes files whole or not at all, and reads those that may be zipped."""

import gzip
import lzma
import os
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from tinysweep.core.errors import UserError

UNZIP: dict[str, Callable[[bytes], bytes]] = {".xz": lzma.decompress, ".gz": gzip.decompress}


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """A kill or a full disk leaves the old file or the new one, never a part."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.{os.getpid()}.partial")
    try:
        with partial.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def write_atomically(path: Path, data: bytes) -> None:
    with replacing(path) as file:
        file.write(data)


def write_zipped(path: Path, data: bytes) -> None:
    """As xz, whose window spans the primitives that the kernels' sources repeat."""
    write_atomically(Path(f"{path}.xz"), lzma.compress(data))


def read_stored(path: Path) -> bytes:
    """A file's bytes, or those of the zipped file that stands in its place."""
    found = next(filter(os.path.exists, (path, *(Path(f"{path}{suffix}") for suffix in UNZIP))), path)
    try:
        return path.read_bytes() if found == path else UNZIP[found.suffix](found.read_bytes())
    except (gzip.BadGzipFile, EOFError, zlib.error, lzma.LZMAError) as error:
        raise UserError(f"{found} is damaged: {error}") from None
    except OSError as error:
        raise UserError(f"cannot read {found}: {error.strerror}") from None
