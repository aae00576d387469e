"""Compiled code, kept between processes. Where the folder cannot be written, code is simply compiled each time."""

import hashlib
import os
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from tinysweep.core.files import write_atomically


def cache_folder() -> Path:
    return Path(os.path.expanduser(os.environ.get("XDG_CACHE_HOME") or "~/.cache"), "tinysweep")


def cached(make: Callable[[], bytes], *key: str, folder: Path | None = None) -> bytes:
    """`key` must name the source, the compiler and the processor."""
    folder = folder or cache_folder()
    path = folder / hashlib.sha256("\0".join(key).encode()).hexdigest()
    with suppress(OSError):
        stored = path.read_bytes()
        if hashlib.sha256(stored[32:]).digest() == stored[:32]:
            return stored[32:]
    binary = make()
    with suppress(OSError):
        write_atomically(path, hashlib.sha256(binary).digest() + binary)
    return binary
