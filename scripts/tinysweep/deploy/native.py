"""Compiles a plan's kernels, and makes a model of them in the C runtime that exports have too."""

import ctypes
import os
import weakref
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from ctypes import c_char_p, c_int, c_long, c_void_p
from functools import cache
from pathlib import Path
from typing import Any

from tinysweep.core.errors import UserError
from tinysweep.core.plan import Plan
from tinysweep.deploy.tables import Row, Tables, runtime_source, tables_of
from tinysweep.devices import CompileError, clang, host
from tinysweep.devices.cpu.compiler import kept_library, kept_runtime
from tinysweep.devices.cuda.compiler import kept_cubin
from tinysweep.devices.shared_library import SharedLibrary

WEIGHTS_ERRORS = range(2, 6)


def binaries_of(plan: Plan, made: Mapping[str, bytes]) -> dict[str, bytes]:
    """By code. Those in `made` only join the cache."""
    programs = plan.all_programs

    def binary(code: str) -> bytes:
        program, known = programs[code], made.get(code, b"")
        if plan.limits.language == "cuda":
            return kept_cubin(program.source, plan.limits.arch, known)
        return kept_library(clang.with_adapters(program), clang.if_present(plan.cc), known)

    try:
        with ThreadPoolExecutor(host.all_threads()) as pool:
            return dict(zip(programs, pool.map(binary, programs), strict=True))
    except CompileError as error:
        raise UserError(f"a kernel of {plan.workload} does not compile for this processor: {error}") from None


@cache
def _runtime(source: str) -> ctypes.CDLL:
    library = SharedLibrary(kept_runtime(source), keep=True).symbols
    library.runtime_error_text.restype = c_char_p
    return library


def _flat(row: Row) -> Iterator[int]:
    for cell in row:
        yield from _flat(cell) if isinstance(cell, tuple) else (cell,)


def _longs(*rows: int | Row) -> Any:
    numbers = list(_flat(rows))
    return (c_long * len(numbers))(*numbers)


def _kernels(plan: Plan, tables: Tables, binaries: Mapping[str, bytes], alive: list[object]) -> Iterator[Row]:
    if plan.limits.language == "c":
        alive.append(libraries := {code: SharedLibrary(binary) for code, binary in binaries.items()})
        yield from ((libraries[code].address(clang.adapter_name(launch)), 0) for code, launch in tables.kernels)
        return
    for code, launch in tables.kernels:
        alive.append(pair := [ctypes.create_string_buffer(data) for data in (binaries[code], launch.entry.encode())])
        yield tuple(map(ctypes.addressof, pair))


class NativeModel:
    """`run` and `start` take the handle, a length and two arrays of pointers. ctypes releases the GIL for them."""

    def __init__(self, plan: Plan, weights: Path, setting: int, made: Mapping[str, bytes]) -> None:
        """`setting` is the number of threads, or the GPU's index."""
        self._library, tables = _runtime(runtime_source(plan)), tables_of(plan)
        alive: list[object] = [identity := ctypes.create_string_buffer(plan.weights.identity.encode(), 65)]
        kernels = list(_kernels(plan, tables, binaries_of(plan, made), alive))
        arrays = [
            _longs(*rows)
            for rows in (
                tables.entries,
                tables.ports,
                kernels,
                tables.launches,
                tables.arguments,
                tables.maps,
                tables.words,
            )
        ]
        struct = _longs(ctypes.addressof(identity), *tables.sizes.values(), *map(ctypes.addressof, arrays))
        self.handle = c_void_p()
        error = self._library.runtime_create(struct, os.fsencode(weights), c_int(setting), ctypes.byref(self.handle))
        if error:
            raise self.failure(error, weights if error in WEIGHTS_ERRORS else plan.workload)

        def destroy(library: ctypes.CDLL, handle: c_void_p, *kept: object) -> None:
            library.runtime_destroy(handle)

        # Not at exit, when another thread may still be in a call.
        weakref.finalize(self, destroy, self._library, self.handle, struct, arrays, alive).atexit = False
        self.run, self.prompt = self._library.runtime_run, self._library.runtime_prompt
        self.start = self._library.runtime_start if plan.limits.language == "cuda" else self.run

    def lend(self, ports: int) -> list[int]:
        """On CUDA: one call's graph, and then the addresses of its inputs and outputs."""
        self._library.runtime_lend(self.handle, lent := (ctypes.c_uint64 * (1 + ports))())
        return list(lent)

    def failure(self, error: int, subject: object) -> UserError:
        return UserError(f"{subject}: {self._library.runtime_error_text(error).decode()} (error {error})")
