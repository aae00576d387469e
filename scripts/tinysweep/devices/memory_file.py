"""A file that exists only in memory."""

import ctypes
import os

MFD_CLOEXEC = 1


def memory_file(name: str) -> int:
    """Its descriptor. Conda's Pythons are built for an old C library, and so have no `os.memfd_create`."""
    descriptor: int = ctypes.CDLL(None, use_errno=True).memfd_create(name.encode(), MFD_CLOEXEC)
    if descriptor < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return descriptor
