"""Winners on the CPU, on the thread pool that they were timed on."""

import ctypes
import time
from collections.abc import Sequence
from functools import cache, cached_property
from itertools import accumulate
from operator import attrgetter
from typing import Any

import numpy as np

from tinysweep.bridge.substitution.runtimes import Addresses, Replay, Runtime, Runtimes
from tinysweep.core.program import Launch, Program
from tinysweep.devices import clang, host
from tinysweep.devices.cpu import compiler as native
from tinysweep.devices.cpu.launcher import CpuLauncher, PoolStep
from tinysweep.devices.shared_library import SharedLibrary

# With HCQ2, tinygrad's queue calls a launch itself, and passes its buffers as it does to its own kernels.
QUEUED = """typedef struct {{ long entry; void **buffers; long parts; }} step;
long entry, pool;
void queued({parameters}) {{ ((void (*)(step *, long))pool)(&(step){{entry, (void *[]){{{names}}}, {parts}}}, 1); }}
"""


@cache
def _pool(threads: int) -> Any:
    """Its threads last as long as the process, and sleep between uses."""
    return CpuLauncher(threads).pool.pool_launch


class _Launch:
    def __init__(self, library: SharedLibrary, launch: Launch, threads: int) -> None:
        self._library, self._launch, self.pool = library, launch, _pool(threads)
        self.entry = library.address(clang.adapter_name(launch))

    def __call__(self, *buffers: Any, wait: bool = False, **_: object) -> float | None:
        start, pointers = time.perf_counter(), (ctypes.c_void_p * len(buffers))(*[each.va_addr for each in buffers])
        self.pool(ctypes.byref(PoolStep(self.entry, ctypes.addressof(pointers), self._launch.global_size[0])), 1)
        return time.perf_counter() - start if wait else None

    @cached_property
    def addr(self) -> int:
        names = [f"b{place}" for place in range(len(self._launch.args))]
        parts = {"parameters": ", ".join(f"void *{name}" for name in names), "names": ", ".join(names)}
        self._queued = SharedLibrary(native.kept_runtime(QUEUED.format(**parts, parts=self._launch.global_size[0])))
        ctypes.c_long.in_dll(self._queued.symbols, "entry").value = self.entry
        ctypes.c_void_p.in_dll(self._queued.symbols, "pool").value = ctypes.cast(self.pool, ctypes.c_void_p).value
        return self._queued.address("queued")


class _Launches(Replay):
    def __init__(self, steps: Sequence[tuple[Launch, Any]]) -> None:
        starts = list(accumulate((len(launch.args) for launch, _ in steps), initial=0))
        self._runtimes, self._pointers = [runtime for _, runtime in steps], np.zeros(starts[-1], np.uint64)
        self._steps = (PoolStep * len(steps))(
            *(
                PoolStep(runtime.entry, self._pointers[start:].ctypes.data, launch.global_size[0])
                for (launch, runtime), start in zip(steps, starts, strict=False)
            )
        )

    def bind(self, addresses: Addresses) -> None:
        self._pointers[:] = addresses

    def run(self, wait: bool) -> float | None:
        start = time.perf_counter()
        self._runtimes[0].pool(self._steps, len(self._runtimes))
        return time.perf_counter() - start if wait else None


class CpuRuntimes(Runtimes):
    address = staticmethod(attrgetter("va_addr"))

    def is_sibling(self) -> bool:
        return self.winners.limits.arch == host.limits(1).arch

    def mismatch(self) -> str | None:
        wanted, found = self.winners.limits.vector_bytes, host.limits(1).vector_bytes
        return f"need {8 * wanted}-bit vectors, and this processor has {8 * found}" if wanted > found else None

    def compile(self, program: Program) -> bytes:
        return native.kept_library(clang.with_adapters(program), clang.if_present(self.definition.cc))

    def load(self, binary: bytes, launch: Launch) -> Runtime:
        return _Launch(SharedLibrary(binary), launch, self.winners.limits.units)

    def replay(self, steps: Sequence[tuple[Launch, Runtime]], is_all: bool) -> Replay:
        return _Launches(steps)


RUNTIMES = CpuRuntimes
