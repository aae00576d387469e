"""Writes files whole or not at all, and reads those that may be zipped."""

import gzip
import os
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from tinysweep.core.errors import UserError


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


def zipped(path: Path) -> Path:
    return path.with_name(f"{path.name}.gz")


def read_stored(path: Path) -> bytes:
    """A file's bytes, or those of the gzip file that stands in its place."""
    try:
        if not path.exists() and zipped(path).exists():
            return gzip.decompress(zipped(path).read_bytes())
        return path.read_bytes()
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise UserError(f"{zipped(path)} is damaged: {error}") from None
    except OSError as error:
        raise UserError(f"cannot read {path}: {error.strerror}") from None
