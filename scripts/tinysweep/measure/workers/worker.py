"""A worker process from the inside. It dies with its parent, and takes its own children along."""

import gc
import multiprocessing
import os
import resource
import signal
import sys
import tempfile
import threading
import traceback
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from math import inf
from multiprocessing.connection import Connection
from pathlib import Path

from tinysweep.core.errors import NO_ROOM, NO_ROOM_MESSAGE, UserError

_parent: Connection | None = None
_subject: object = None
_memory_bytes = inf  # the job's
FORKS_SHARE = 0.8  # of that, since what they will take is an estimate


def announce(subject: object) -> None:
    """Names who is to blame if this process is lost from now on."""
    global _subject
    _subject = subject
    _report("preparing", 0)


def _report(doing: str, timeouts: int) -> None:
    if _parent is not None:
        _parent.send(("task", (doing, _subject, timeouts)))


@contextmanager
def deadline(doing: str, timeouts: int = 1) -> Iterator[None]:
    """The parent kills this process if the block outlasts `timeouts` times the timeout."""
    _report(doing, timeouts)
    yield
    _report("checking its results", 0)


def spare_cores() -> AbstractContextManager[None]:
    """Within it, references are computed side by side."""
    from tinysweep.devices import host
    from tinysweep.graph.forks import sharing

    return sharing(host.all_threads(), FORKS_SHARE * _memory_bytes) if _parent else nullcontext()


def use_environment(environment: Mapping[str, str]) -> None:
    os.environ.clear()
    os.environ.update(environment)
    tempfile.tempdir = None
    if "tinygrad" in sys.modules:
        from tinysweep.bridge.variables import read_again

        read_again()


def _die_with_parent() -> None:
    parent = multiprocessing.parent_process()
    assert parent is not None
    parent.join()
    os.killpg(0, signal.SIGKILL)


def _serve(connection: Connection) -> None:
    global _parent
    _parent = connection
    os.set_inheritable(connection.fileno(), False)
    threading.Thread(target=_die_with_parent, daemon=True).start()
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    with suppress(OSError):  # if memory runs out all the same, a worker should be the one to go
        Path("/proc/self/oom_score_adj").write_text("1000")
    make, arguments = connection.recv()
    service = None
    while True:
        method, values = connection.recv()
        try:
            service = service or make(*arguments)
            connection.send(("result", getattr(service, method)(*values)))
        except UserError as error:
            connection.send(("user_error", str(error)))
        except Exception as error:  # the device may be in any state now, so the parent replaces this process
            if isinstance(error, OSError) and error.errno in NO_ROOM:
                connection.send(("user_error", NO_ROOM_MESSAGE))
            else:
                traceback.print_exc()
                connection.send(("error", f"{type(error).__name__}: {error}"))


def main(connection: Connection, environment: Mapping[str, str], output: str, memory_bytes: float) -> None:
    global _memory_bytes
    _memory_bytes = memory_bytes
    os.setsid()  # so that one signal reaches every compiler that it starts
    try:
        gc.freeze()  # or the collector would copy every page that it shares with the server
        gc.enable()
        with open(output, "ab") as file:
            for stream in (1, 2):
                os.dup2(file.fileno(), stream)
        use_environment(environment)
        _serve(connection)
    except Exception:
        traceback.print_exc()
    finally:
        os.killpg(0, signal.SIGKILL)
