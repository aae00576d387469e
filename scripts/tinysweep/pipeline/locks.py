"""Locks that the kernel releases when their holder dies, however it dies."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

import portalocker

from tinysweep.core.errors import UserError

MACHINE_LOCK = "TINYSWEEP_LOCK"
SNAKEMAKES_LOCKS = Path(".snakemake/locks")


@contextmanager
def hold_machine(alone: bool) -> Iterator[None]:
    """A timed job has the machine to itself, even against other users' runs."""
    path, kind = Path(os.environ.get(MACHINE_LOCK) or "/tmp/tinysweep.lock"), portalocker.LockFlags
    with suppress(PermissionError):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch()
        path.chmod(0o644)
    with path.open() as file:
        try:
            portalocker.lock(file, (kind.EXCLUSIVE if alone else kind.SHARED) | kind.NON_BLOCKING)
        except portalocker.AlreadyLocked:
            print("waiting for another tinysweep run on this machine", file=sys.stderr, flush=True)
            portalocker.lock(file, kind.EXCLUSIVE if alone else kind.SHARED)
        yield


def hold_results(work: Path) -> IO[str]:
    """It is held until the file is dropped. Snakemake's locks name no owner, but one on these results is now dead."""
    try:
        work.mkdir(parents=True, exist_ok=True)
        file = (work / "lock").open("a")
        portalocker.lock(file, portalocker.LockFlags.EXCLUSIVE | portalocker.LockFlags.NON_BLOCKING)
    except portalocker.AlreadyLocked:
        raise UserError(f"another run is writing to {work.parent}: wait for it, or choose another `out`") from None
    except OSError as error:
        raise UserError(f"out is '{work.parent}', which cannot be written: {error.strerror}") from None
    for outputs in SNAKEMAKES_LOCKS.glob("*.output.lock"):
        if any(Path(line).is_relative_to(work.parent) for line in outputs.read_text().splitlines()):
            outputs.with_name(outputs.name.replace("output", "input")).unlink(missing_ok=True)
            outputs.unlink()
    return file
