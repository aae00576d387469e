"""Winners on the CPU, on the thread pool that they were timed on."""

import ctypes
import os
import threading
from functools import cache
from typing import Any

from tinysweep.backend import host
from tinysweep.backend.compilers import c
from tinysweep.backend.deployment.runtimes import Runtime, Runtimes
from tinysweep.backend.launchers.cpu import CpuLauncher, Library, Step
from tinysweep.errors import UserError
from tinysweep.program import Launch, Program


@cache
class _Pool:
    """Its threads last as long as the process, and sleep between uses."""

    def __init__(self, threads: int) -> None:
        self._run, self._lock, self._forked = CpuLauncher(threads).pool.pool_run, threading.Lock(), False
        os.register_at_fork(after_in_child=self._after_fork)

    def _after_fork(self) -> None:
        """A child has none of the helpers, so it runs every part itself."""
        self._lock, self._forked = threading.Lock(), True

    def run(self, step: Step) -> float:
        with self._lock:
            return float(self._run(ctypes.byref(step), 1, 1, self._forked)) / 1e9


class CpuRuntimes(Runtimes):
    def mismatch(self) -> str | None:
        wanted, found = self.winners.limits.vector_bytes, host.limits(1).vector_bytes
        return f"need {8 * wanted}-bit vectors, and this processor has {8 * found}" if wanted > found else None

    def compile(self, program: Program) -> bytes:
        cc = self.winners.definition.cc
        try:
            c.command(cc)
        except UserError:  # the run's own clang was left behind on its machine
            cc = None
        return c.compile_c(program, cc)

    def load(self, binary: bytes, launch: Launch) -> Runtime:
        library, pool = Library(binary), _Pool(min(self.winners.limits.units, host.all_threads()))
        entry = ctypes.cast(library.symbols[c.adapter_name(launch)], ctypes.c_void_p)
        pointers, parts = ctypes.c_void_p * len(launch.args), launch.global_size[0]

        def run(*buffers: Any, wait: bool = False, keep: object = library, **_: object) -> float | None:
            addresses = pointers(*[buffer.va_addr for buffer in buffers])
            seconds = pool.run(Step(entry, ctypes.addressof(addresses), parts))
            return seconds if wait else None

        return run


RUNTIMES = CpuRuntimes
