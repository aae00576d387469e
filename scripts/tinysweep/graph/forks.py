"""References side by side, in forked processes. Those see all the arrays as they stand, and share no interpreter.

A fork runs only NumPy and writes files. It is made while the process's other threads hold no lock that those need:
BLAS ends its own at a fork, those of `sums.times` have ended, and no driver is called.
"""

import ctypes
import gc
import mmap
import multiprocessing
import os
import pickle
import signal
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from typing import Any, TypeVar

import numpy as np
import psutil

from tinysweep.core.errors import UserError
from tinysweep.graph.bounded import Array

T = TypeVar("T")
WORTH_A_FORK = 1 << 20  # elements
BASE_BYTES, ELEMENT_BYTES = 400e6, 32  # a block's temporaries; and a value and a bound, as computed and as stored
M_TRIM_THRESHOLD, M_MMAP_MAX, KEPT_BYTES = -1, -4, 1 << 29  # glibc's `mallopt`

_spare: Any = None  # processes and bytes, for all the processes together
_cores, _first = 1, 0  # and the process that shares them out


def cores() -> int:
    return _cores


@contextmanager
def sharing(count: int, memory_bytes: float) -> Iterator[None]:
    """Only within this does `aside` fork. It is for a worker, whose children end with it.

    The job cannot see the forks' memory, so they keep count themselves. `memory_bytes` covers this process too.
    """
    from threadpoolctl import threadpool_limits

    global _spare, _cores, _first
    _first = os.getpid()
    with suppress(AttributeError):  # memory that is given back is faulted in again for the next block
        ctypes.CDLL(None).mallopt(M_MMAP_MAX, 0)
        ctypes.CDLL(None).mallopt(M_TRIM_THRESHOLD, KEPT_BYTES)
    with suppress(OSError):  # a machine may have no semaphores
        _spare, _cores = multiprocessing.get_context("fork").Array("d", [count * (count > 1), memory_bytes]), count
    try:
        with threadpool_limits(1, "blas"):  # its idle threads spin
            yield
    finally:
        _spare, _cores = None, 1


def _take(processes: int, size: float) -> bool:
    first = psutil.Process(_first).memory_info().rss
    with _spare.get_lock():
        for_blocks = min(size, _spare[0] * BASE_BYTES) - BASE_BYTES  # or a few large forks would leave cores idle
        if fits := (processes < 0 or (_spare[0] >= processes and _spare[1] >= size + first + for_blocks)):
            _spare[:] = _spare[0] - processes, _spare[1] - size
    return bool(fits)


def may_fork() -> bool:
    return _spare is not None and _spare[0] > 0


def shared_zeros(size: int, dtype: Any) -> Array:
    """What a forked process writes here, its parent sees."""
    return np.frombuffer(mmap.mmap(-1, size * np.dtype(dtype).itemsize), dtype)


def aside(work: Callable[[], T], elements: int, held: int | None = None) -> Callable[[], T]:
    """Starts `work` on so many elements, of which it holds `held` at once, and gives what waits for its result.

    Work that is small, or finds no core or memory to spare, is done at once.
    """
    size = BASE_BYTES + ELEMENT_BYTES * (elements if held is None else held)
    if _spare is None or elements < WORTH_A_FORK or not _take(1, size):
        result = work()
        return lambda: result
    file = tempfile.TemporaryFile()  # noqa: SIM115
    if not (pid := os.fork()):
        try:
            gc.freeze()  # the parent's garbage, such as a device's buffers, is not this process's to free
            try:
                outcome: tuple[T | None, Exception | None] = work(), None
            except Exception as error:
                outcome = None, error
            _take(-1, -size)
            pickle.dump(outcome, file, pickle.HIGHEST_PROTOCOL)
            file.flush()
            os._exit(0)
        finally:
            os._exit(1)

    @cache
    def wait() -> Any:
        with file:
            if code := os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]):
                cause = signal.strsignal(-code) if code < 0 else "it could not save its result"
                raise UserError(f"a process that computed a reference was lost: {cause}")
            file.seek(0)
            result, error = pickle.load(file)
        if error:
            raise error
        return result

    return wait
