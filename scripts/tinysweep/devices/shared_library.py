"""A shared library loaded from memory, so that no folder has to be writable and executable."""

import _ctypes
import ctypes
import weakref
from contextlib import suppress
from functools import cache
from itertools import count

from tinysweep.devices import CompileError
from tinysweep.devices.memory_file import memory_file


@cache
def _load_helpers() -> None:
    """The compiler may call these on its own."""
    for name in ("libm.so.6", "libgcc_s.so.1"):
        with suppress(OSError):
            ctypes.CDLL(name, ctypes.RTLD_GLOBAL)


class SharedLibrary:
    _numbers = count()

    def __init__(self, binary: bytes, keep: bool = False) -> None:
        _load_helpers()
        # The loader knows libraries by path, and descriptors are reused, so each spells its path in its own way.
        detour = "".join("./" if bit == "1" else "/" for bit in f"{next(self._numbers):b}")
        with open(memory_file("kernel"), "wb") as file:
            file.write(binary)
            file.flush()
            try:
                self.symbols = ctypes.CDLL(f"/proc/self/fd/{detour}{file.fileno()}")
            except OSError as error:
                raise CompileError(str(error).partition(": ")[2]) from None
        if not keep:
            weakref.finalize(self, _ctypes.dlclose, self.symbols._handle).atexit = False

    def address(self, name: str) -> int:
        return ctypes.cast(self.symbols[name], ctypes.c_void_p).value or 0
