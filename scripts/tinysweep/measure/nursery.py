"""A process that has done the workers' imports, and forks one on demand in milliseconds. It never opens a device.

tinygrad reads its variables as it is imported, so each set of them has a nursery of its own.
"""

import gc
import os
import signal
import socket
import subprocess
import sys
import tempfile
import traceback
from collections.abc import Mapping, Sequence
from contextlib import suppress
from importlib import import_module
from multiprocessing.connection import Connection

from tinysweep.backend.environment import SCRATCH_VARIABLES
from tinysweep.measure import worker

MOST_NURSERIES = 4
DESCRIPTORS = 4  # the worker's connection, lifeline and output, and the line that tells of its birth and death


class Child:
    """A forked worker, with the parts of `subprocess.Popen` that its parent uses."""

    def __init__(self, news: Connection) -> None:
        self._news = news
        self.pid: int = news.recv()
        self.returncode: int | None = None

    def wait(self, timeout: float | None = None) -> int | None:
        if self.returncode is None and self._news.poll(timeout):
            self.returncode = -signal.SIGKILL  # unless its minder has lived to tell
            with self._news, suppress(EOFError, OSError):
                self.returncode = self._news.recv()
        return self.returncode

    def poll(self) -> int | None:
        return self.wait(0)


class _Nursery:
    """It ends when its parent does, or drops it."""

    def __init__(self, environment: Mapping[str, str]) -> None:
        self.line, theirs = socket.socketpair()
        with theirs:
            self.process = subprocess.Popen(
                [sys.executable, "-P", "-m", __name__, str(theirs.fileno())],
                pass_fds=(theirs.fileno(),),
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                env=environment,
                start_new_session=True,
            )

    def close(self) -> None:
        self.line.close()
        self.process.kill()
        self.process.wait()


_nurseries: dict[frozenset[tuple[str, str]], _Nursery] = {}


def fork(environment: Mapping[str, str], modules: Sequence[str], descriptors: Sequence[int]) -> Child | None:
    """None if the nursery fails. A fresh process will then either work, or say what is wrong."""
    key = frozenset(item for item in environment.items() if item[0] not in SCRATCH_VARIABLES)
    _nurseries[key] = nursery = _nurseries.pop(key, None) or _Nursery(dict(key))
    if len(_nurseries) > MOST_NURSERIES:
        _nurseries.pop(next(iter(_nurseries))).close()
    ours, theirs = socket.socketpair()
    news = Connection(ours.detach())
    try:
        with theirs:
            socket.send_fds(nursery.line, [b"."], [*descriptors, theirs.fileno()])
        news.send((dict(environment), os.getcwd(), tuple(modules)))
        return Child(news)
    except (EOFError, OSError):
        _nurseries.pop(key).close()
        return None


def _mind(descriptors: Sequence[int], news: Connection, environment: dict[str, str], folder: str) -> None:
    """Forks the worker, and waits to report how it ended."""
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    if pid := os.fork():
        for descriptor in descriptors:
            os.close(descriptor)
        news.send(os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]))
        return
    connection, lifeline, output = descriptors
    os.setsid()
    for stream in (sys.stdout, sys.stderr):
        os.dup2(output, stream.fileno())
    os.chdir(folder)
    os.environ.update(environment)
    tempfile.tempdir = None
    with news:
        news.send(os.getpid())
    worker.main(connection, lifeline)


def _serve(line: socket.socket) -> None:
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    while descriptors := socket.recv_fds(line, 1, DESCRIPTORS)[1]:
        with Connection(descriptors.pop()) as news:
            environment, folder, modules = news.recv()
            for module in modules:
                import_module(module)
            gc.freeze()  # or each worker's collector would copy every page
            if not os.fork():
                try:
                    line.close()
                    _mind(descriptors, news, environment, folder)
                except BaseException:
                    traceback.print_exc()
                finally:
                    os._exit(0)
        for descriptor in descriptors:
            os.close(descriptor)


if __name__ == "__main__":
    _serve(socket.socket(fileno=int(sys.argv[1])))
