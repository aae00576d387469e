"""A worker process as its parent sees it: calls with a deadline and a memory limit, and a clean end."""

import os
import signal
import tempfile
import time
from collections import deque
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from multiprocessing.connection import Pipe, wait
from multiprocessing.process import BaseProcess
from pathlib import Path
from typing import Any

import psutil

from tinysweep.bridge.environment import worker_environment
from tinysweep.config.devices import DeviceDef
from tinysweep.core.errors import UserError, check_room
from tinysweep.core.records import Measurement, Status
from tinysweep.measure.workers import worker
from tinysweep.measure.workers.server import start_process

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
    """What the workers of one job share."""

    environment: Mapping[str, str]
    timeout_s: float
    memory_bytes: float  # for all of them together
    alive: list["Worker"] = field(default_factory=list)

    def hog(self, busy: Collection["Worker"]) -> "Worker | None":
        """If they are over their memory, the busy one that has taken the most."""
        taken = {each: each.taken_bytes(each in busy) for each in self.alive}
        return max(busy, key=taken.__getitem__) if busy and sum(taken.values()) > self.memory_bytes else None


@contextmanager
def terms_for(device: DeviceDef, timeout_s: float, memory_bytes: float) -> Iterator[Terms]:
    """At the end, the workers are stopped and their temporary files removed."""
    with tempfile.TemporaryDirectory(prefix="tinysweep-", ignore_cleanup_errors=True) as scratch:
        terms = Terms(worker_environment(device, Path(scratch)), timeout_s, memory_bytes)
        try:
            yield terms
        finally:
            for each in list(terms.alive):
                each.stop()


class Worker:
    """Hosts one object, made by `service(*arguments)`. It is started when needed, and again after each loss."""

    def __init__(self, terms: Terms, service: Callable[..., object], *arguments: object) -> None:
        self._terms, self._service = terms, (service, arguments)
        self._process: BaseProcess | None = None
        self.starts_programs = False  # then their memory counts too, which costs too much to watch while timing
        self.calls = 0
        self.result: Any = None

    def start(self) -> None:
        if self._process is not None:
            return
        self.connection, theirs = Pipe()
        self._output = tempfile.NamedTemporaryFile()  # noqa: SIM115
        with theirs:
            given = dict(self._terms.environment), self._output.name, self._terms.memory_bytes
            self._process = start_process(worker.main, theirs, *given)
        self._pid, self.calls, self._inherited = self._process.pid or 0, 0, 0
        self._inherited = self.taken_bytes(busy=False)
        self._terms.alive.append(self)
        with suppress(OSError):  # `poll` reports the loss
            self.connection.send(self._service)

    def stop(self) -> None:
        if self._process is None:
            return
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self._pid, signal.SIGKILL)
        self._process.kill()  # in case it has no session of its own yet
        self._process.join()
        self._process.close()
        self._terms.alive.remove(self)
        self._process = None
        self.connection.close()
        self._output.close()

    def send(self, method: str, *arguments: object) -> None:
        if self._process is not None and not self._process.is_alive():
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

    def taken_bytes(self, busy: bool) -> int:
        """Beyond what it shares with the server. Mapped files do not count, since they can be dropped at any time."""
        used = 0
        with suppress(psutil.Error):
            process = psutil.Process(self._pid)
            for each in [process, *(process.children(recursive=True) if busy and self.starts_programs else [])]:
                memory = each.memory_info()
                used += memory.rss - getattr(memory, "shared", 0)
        return max(0, used - self._inherited)

    def over_memory(self) -> Failure:
        limit = self._terms.memory_bytes / 1e9
        return self._lost("crashed", f"it took over {limit:.3g} GB of memory (timing.memory_gb) while {self._task[0]}")

    def _cause_of_death(self) -> str:
        assert self._process is not None
        self._process.join(1)
        code = self._process.exitcode or 0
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
            if not wait([self.connection], POLL_S) and self._terms.hog([self]):
                raise self.over_memory()
        return self.result


def share_out(
    terms: Terms, workers: Sequence[Worker], method: str, tasks: Sequence[tuple[Any, ...]], go_on: Callable[[], bool]
) -> list[Any]:
    """Each task's result or Failure, in order. Once `go_on` is false, unfinished tasks are dropped, and give None."""
    results: list[Any] = [None] * len(tasks)
    waiting = deque(range(len(tasks)))
    busy: dict[Worker, int] = {}
    while (waiting or busy) and go_on():
        for each in workers:
            if each not in busy and waiting:
                busy[each] = waiting.popleft()
                each.send(method, *tasks[busy[each]])
        quiet = not wait([each.connection for each in busy], POLL_S)
        for each in list(busy):
            try:
                if each.poll():
                    results[busy.pop(each)] = each.result
            except Failure as failure:
                results[busy.pop(each)] = failure
        if quiet and (hog := terms.hog(busy)):
            results[busy.pop(hog)] = hog.over_memory()
    for each in busy:
        each.stop()
    return results


def surviving(attempt: Callable[[dict[object, Measurement]], Any], lost: dict[object, Measurement]) -> Any:
    """Whoever costs the worker its life gets a row that says so, and the rest start again without them."""
    while True:
        try:
            return attempt(lost)
        except Failure as failure:
            check_room()
            if failure.subject is None or failure.subject in lost:
                raise UserError(f"the timing failed: {failure}") from None
            name = failure.subject if isinstance(failure.subject, str) else ""
            lost[failure.subject] = Measurement(config=name, status=failure.status, detail=str(failure))
