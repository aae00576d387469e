"""How workers start: afresh, or forked from a server that has done their imports and never opens a device.

A lost worker is thus quickly replaced. Outside a job, as in `thneed.run`, workers are spawned afresh, and the user's
own forkserver is left alone.
"""

import multiprocessing
import multiprocessing.forkserver
import multiprocessing.util
import os
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from multiprocessing.process import BaseProcess
from types import ModuleType
from typing import Any

RUNNER, BUILDER = "tinysweep.measure.workers.runner", "tinysweep.measure.workers.builder"
LOWERING, REHEARSAL = "tinysweep.bridge.lowering", "tinysweep.bridge.rehearsal"
SEARCHES = ("opts", "rules", "beam", "search", "local_sizes")  # with `default`, the strategies whose builders lower
# The working folder stays off the import path, and tinygrad walks sets while it lowers.
INTERPRETER = {"PYTHONSAFEPATH": "1", "PYTHONHASHSEED": "0"}
LONGEST_FOLDER = 60  # a socket's whole path has 108 bytes

_context: Any = multiprocessing.get_context("spawn")


@contextmanager
def _apart() -> Iterator[None]:
    """multiprocessing would run the program's `__main__` again in the new process."""
    main, before = sys.modules["__main__"], {name: os.environ.get(name) for name in INTERPRETER}
    sys.modules["__main__"] = ModuleType("__main__")
    os.environ.update(INTERPRETER)
    try:
        yield
    finally:
        sys.modules["__main__"] = main
        for name, value in before.items():
            os.environ.pop(name) if value is None else os.environ.update({name: value})


def start_server(*modules: str) -> None:
    """It returns at once, and the server imports meanwhile. A process has one server, so only our own call this."""
    global _context
    _context = multiprocessing.get_context("forkserver")
    _context.set_forkserver_preload(["tinysweep.measure.workers.clean", *modules])
    usual = tempfile.gettempdir()
    tempfile.tempdir = usual if len(os.fsencode(usual)) <= LONGEST_FOLDER else "/tmp"
    multiprocessing.util.get_temp_dir()
    tempfile.tempdir = usual
    with _apart():
        multiprocessing.forkserver.ensure_running()


def start_process(target: Callable[..., None], *arguments: object) -> BaseProcess:
    process: BaseProcess = _context.Process(target=target, args=arguments)
    with _apart():
        process.start()
    return process
