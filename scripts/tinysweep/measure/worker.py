"""A worker process from the inside. It dies with its parent, and takes its own children along."""

import os
import resource
import signal
import sys
import threading
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from multiprocessing.connection import Connection
from pathlib import Path

from tinysweep.errors import NO_ROOM, NO_ROOM_MESSAGE, UserError

_parent: Connection | None = None
_subject: object = None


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


def _die_with_parent(lifeline: int) -> None:
    os.read(lifeline, 1)
    os.killpg(0, signal.SIGKILL)


def _serve(connection: Connection, lifeline: int) -> None:
    global _parent
    _parent = connection
    for descriptor in (connection.fileno(), lifeline):
        os.set_inheritable(descriptor, False)
    threading.Thread(target=_die_with_parent, args=(lifeline,), daemon=True).start()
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


def main(connection: int, lifeline: int) -> None:
    try:
        _serve(Connection(connection), lifeline)
    finally:
        os.killpg(0, signal.SIGKILL)


if __name__ == "__main__":
    from tinysweep.measure import worker  # the copy that the services import, not `__main__`

    worker.main(*map(int, sys.argv[1:]))
