"""Locks that the kernel releases when their holder dies, however it dies."""

import fcntl
import os
import shutil
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

from tinysweep.errors import UserError

MACHINE_LOCK, OWNER = "TINYSWEEP_LOCK", "TINYSWEEP_OWNER"
OWNER_POLL_S = 0.25


def _open(path: Path) -> int:
    """Read-only and without O_CREAT where possible, so that another user's file in /tmp can be locked too."""
    with suppress(FileNotFoundError):
        return os.open(path, os.O_RDONLY)
    path.parent.mkdir(parents=True, exist_ok=True)
    descriptor = os.open(path, os.O_RDONLY | os.O_CREAT)
    with suppress(PermissionError):
        os.fchmod(descriptor, 0o644)
    return descriptor


def _try(descriptor: int, kind: int) -> bool:
    try:
        fcntl.flock(descriptor, kind | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


@contextmanager
def hold_machine(alone: bool) -> Iterator[None]:
    """A timed job has the machine to itself, even against other runs."""
    descriptor = _open(Path(os.environ.get(MACHINE_LOCK) or "/tmp/tinysweep.lock"))
    kind = fcntl.LOCK_EX if alone else fcntl.LOCK_SH
    try:
        if not _try(descriptor, kind):
            print("waiting for another tinysweep run on this machine", file=sys.stderr, flush=True)
            fcntl.flock(descriptor, kind)
        yield
    finally:
        os.close(descriptor)


def hold_results(work: Path) -> None:
    try:
        descriptor = _open(work / "lock")
    except OSError as error:
        raise UserError(f"out is '{work.parent}', which cannot be written: {error.strerror}") from None
    if not _try(descriptor, fcntl.LOCK_EX):
        raise UserError(f"another run is writing to {work.parent}: wait for it, or choose another `out`")


def clear_dead_locks(state: Path) -> None:
    """Snakemake's locks name no owner. So every run holds a shared lock, and one that is alone clears them."""
    descriptor = _open(state / "tinysweep-alive")
    if _try(descriptor, fcntl.LOCK_EX):
        shutil.rmtree(state / "locks", ignore_errors=True)
    fcntl.flock(descriptor, fcntl.LOCK_SH)


def claim_jobs() -> None:
    os.environ[OWNER] = f"{os.getpid()}@{os.uname().nodename}"


def end_with_owner() -> None:
    """Killing Snakemake alone would leave its job running. The job's workers follow it in turn."""
    pid, _, host = os.environ.get(OWNER, "").partition("@")
    if host != os.uname().nodename:
        return

    def watch() -> None:
        with suppress(psutil.Error):
            owner = psutil.Process(int(pid))
            while owner.status() != psutil.STATUS_ZOMBIE:
                time.sleep(OWNER_POLL_S)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()
