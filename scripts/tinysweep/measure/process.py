"""A worker process as its parent sees it: calls with a deadline and a memory limit, and a clean end."""

import os
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from multiprocessing.connection import Connection, wait
from typing import Any

import psutil

from tinysweep.errors import UserError
from tinysweep.measure.nursery import Child, fork
from tinysweep.records import Status

POLL_S = 0.1
HOUSEKEEPING_S = 1800  # for work that is not a candidate's, such as starting up and comparing outputs
LAST_WORDS = 400


class Failure(Exception):
    """The worker was lost. `subject` is what it had last said that it was working on."""

    def __init__(self, status: Status, detail: str, subject: object = None) -> None:
        super().__init__(detail)
        self.status, self.subject = status, subject


@dataclass(frozen=True)
class Terms:
    environment: Mapping[str, str]
    timeout_s: float
    memory_bytes: float
    starts_programs: bool = False  # then their memory counts too, which costs too much to watch while timing


class Worker:
    """Hosts one object, made by `service(*arguments)`. It is started when needed, and again after each loss."""

    def __init__(self, terms: Terms, service: Callable[..., object], *arguments: object) -> None:
        self._terms, self._service = terms, (service, arguments)
        self._process: subprocess.Popen[bytes] | Child | None = None
        self.inherits: tuple[str, ...] = ()  # with any, it is forked from a process that has imported these modules
        self.calls = 0
        self.result: Any = None

    def start(self) -> None:
        if self._process is not None:
            return
        ours, theirs = socket.socketpair()
        lifeline, self._lifeline = os.pipe()
        self._output = tempfile.TemporaryFile()  # noqa: SIM115
        descriptors = theirs.fileno(), lifeline, self._output.fileno()
        child = fork(self._terms.environment, self.inherits, descriptors) if self.inherits else None
        # Its own session, so that one signal reaches every compiler that it starts. -P keeps the user's
        # folder off the import path.
        self._process = child or subprocess.Popen(
            [sys.executable, "-P", "-m", "tinysweep.measure.worker", str(theirs.fileno()), str(lifeline)],
            pass_fds=(theirs.fileno(), lifeline),
            stdin=subprocess.DEVNULL,
            stdout=self._output,
            stderr=self._output,
            env=self._terms.environment,
            start_new_session=True,
        )
        theirs.close()
        os.close(lifeline)
        self.connection, self.calls = Connection(ours.detach()), 0
        self.connection.send(self._service)

    def stop(self) -> None:
        if self._process is None:
            return
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self._process.pid, signal.SIGKILL)
        self._process.wait()
        self._process = None
        self.connection.close()
        self._output.close()
        os.close(self._lifeline)

    def send(self, method: str, *arguments: object) -> None:
        if self._process is not None and self._process.poll() is not None:
            self.stop()  # it died idle, which is no candidate's fault
        self.start()
        self._task: tuple[str, object, float] = ("starting", None, HOUSEKEEPING_S)
        self._since = time.monotonic()
        self.calls += 1
        with suppress(OSError):  # `poll` reports the loss
            self.connection.send((method, arguments))

    def poll(self) -> bool:
        """Whether `result` has come. Raises Failure, or the UserError that the worker raised."""
        try:
            while self.connection.poll():
                kind, content = self.connection.recv()
                if kind == "task":
                    doing, subject, times = content
                    self._task = doing, subject, self._terms.timeout_s * times if times else HOUSEKEEPING_S
                    self._since = time.monotonic()
                elif kind == "result":
                    self.result = content
                    return True
                elif kind == "user_error":
                    raise UserError(content)
                else:
                    raise self._lost(
                        "crashed", content if self._task[0] == "starting" else f"{content}, while {self._task[0]}"
                    )
        except (EOFError, OSError):
            raise self._lost("crashed", self._cause_of_death()) from None
        if time.monotonic() - self._since > self._task[2]:
            raise self._lost("timeout", f"it was still {self._task[0]} after {self._task[2]:g} s (timing.timeout_s)")
        return False

    def check_memory(self) -> None:
        assert self._process is not None
        used = 0
        with suppress(psutil.Error):
            process = psutil.Process(self._process.pid)
            for each in [process, *(process.children(recursive=True) if self._terms.starts_programs else [])]:
                memory = each.memory_info()
                used += memory.rss - getattr(memory, "shared", 0)  # mapped files can be dropped at any time
        if used > self._terms.memory_bytes:
            limit = self._terms.memory_bytes / 1e9
            raise self._lost(
                "crashed", f"it took over {limit:.3g} GB of memory (timing.memory_gb) while {self._task[0]}"
            )

    def _cause_of_death(self) -> str:
        assert self._process is not None
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(1)
        code = self._process.returncode or 0
        cause = f"{signal.strsignal(-code)} ({signal.Signals(-code).name})" if code < 0 else f"exit status {code}"
        self._output.seek(max(0, self._output.seek(0, os.SEEK_END) - LAST_WORDS))
        words = " ".join(self._output.read().decode(errors="replace").split())
        return f"{cause} while {self._task[0]}" + (f": {words}" if words else "")

    def _lost(self, status: Status, detail: str) -> Failure:
        self.stop()
        return Failure(status, detail, self._task[1])

    def call(self, method: str, *arguments: object) -> Any:
        self.send(method, *arguments)
        return self.wait()

    def wait(self) -> Any:
        while not self.poll():
            if not wait([self.connection], POLL_S):
                self.check_memory()
        return self.result


def share_out(
    workers: Sequence[Worker], method: str, tasks: Sequence[tuple[Any, ...]], go_on: Callable[[], bool]
) -> list[Any]:
    """Each task's result or Failure, in order. Once `go_on` is false, unfinished tasks are dropped, and give None."""
    results: list[Any] = [None] * len(tasks)
    waiting = deque(range(len(tasks)))
    busy: dict[Worker, int] = {}
    while (waiting or busy) and go_on():
        for worker in workers:
            if worker not in busy and waiting:
                busy[worker] = waiting.popleft()
                worker.send(method, *tasks[busy[worker]])
        quiet = not wait([worker.connection for worker in busy], POLL_S)
        for worker in list(busy):
            try:
                if worker.poll():
                    results[busy.pop(worker)] = worker.result
                elif quiet:
                    worker.check_memory()
            except Failure as failure:
                results[busy.pop(worker)] = failure
    for worker in busy:
        worker.stop()
    return results
