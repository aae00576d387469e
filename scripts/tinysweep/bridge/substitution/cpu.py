"""Winners on the CPU, on the thread pool that they were timed on."""

import ctypes
import time
from functools import cache
from typing import Any

from tinysweep.bridge.substitution.runtimes import Runtime, Runtimes
from tinysweep.core.errors import UserError
from tinysweep.core.program import Launch, Program
from tinysweep.devices import clang, host
from tinysweep.devices.cpu import compiler as native
from tinysweep.devices.cpu.launcher import CpuLauncher, SharedLibrary

POOL = "void (*tinysweep_pool)(void (*)(void **, int, int), void **, long);\n"


@cache
def _pool(threads: int) -> int | None:
    """The address of `pool_launch`. Its threads last as long as the process, and sleep between uses."""
    return ctypes.cast(CpuLauncher(threads).pool.pool_launch, ctypes.c_void_p).value


def _name(launch: Launch) -> str:
    return f"tinysweep_{launch.global_size[0]}_{launch.entry}"


def _whole(launch: Launch) -> str:
    """A C function that runs all the launch's parts, and takes its buffers as tinygrad's own kernels do."""
    names = [f"b{place}" for place in range(len(launch.args))]
    call = f"tinysweep_pool({clang.adapter_name(launch)}, (void *[]){{{', '.join(names)}}}, {launch.global_size[0]})"
    return f"void {_name(launch)}({', '.join(f'void *{name}' for name in names)}) {{ {call}; }}\n"


class _Runtime:
    def __init__(self, library: SharedLibrary, launch: Launch) -> None:
        self._library, self._run = library, library.symbols[_name(launch)]
        self._run.argtypes, self._run.restype = [ctypes.c_void_p] * len(launch.args), None
        self.addr = ctypes.cast(self._run, ctypes.c_void_p).value  # with HCQ2, tinygrad's queue calls this itself

    def __call__(self, *buffers: Any, wait: bool = False, **_: object) -> float | None:
        start = time.perf_counter()
        self._run(*[buffer.va_addr for buffer in buffers])
        return time.perf_counter() - start if wait else None


class CpuRuntimes(Runtimes):
    def mismatch(self) -> str | None:
        wanted, found = self.winners.limits.vector_bytes, host.limits(1).vector_bytes
        return f"need {8 * wanted}-bit vectors, and this processor has {8 * found}" if wanted > found else None

    def compile(self, program: Program) -> bytes:
        cc = self.definition.cc
        try:
            clang.command(cc)
        except UserError:  # the run's own clang was left behind on its machine
            cc = None
        wholes = sorted({*map(_whole, (*program.setup, *program.launches))})
        return native.kept_library(clang.with_adapters(program) + POOL + "".join(wholes), cc)

    def load(self, binary: bytes, launch: Launch) -> Runtime:
        library, threads = SharedLibrary(binary), min(self.winners.limits.units, host.all_threads())
        ctypes.c_void_p.in_dll(library.symbols, "tinysweep_pool").value = _pool(threads)
        return _Runtime(library, launch)


RUNTIMES = CpuRuntimes
