"""Whether a record still stands for its job, where Snakemake's own triggers cannot tell.

Snakemake trusts a file that it has no metadata for, or that is cut short. And it runs every job after one that only
remade a deleted file of work/. So records hold their `spec`, and a job hands back a record that still has its own.
"""

import os
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

from tinysweep.core.errors import Damaged
from tinysweep.core.records import Probe, Record, Schedule
from tinysweep.measure.journal import spec_in
from tinysweep.pipeline.fingerprints import digest

R = TypeVar("R", bound=Record)


def spec_of(key: str, probe: Probe, schedule: Schedule, *inputs: Record) -> str:
    """A probe's readings and a schedule's labels change no measurement."""
    kernels = (kernel.model_dump_json() for kernel in schedule.kernels)
    return f"{key}_{probe.machine}_{digest(probe.spec, schedule.spec, *kernels, *(each.dumps() for each in inputs))}"


def _spare(journal: Path) -> Path:
    return journal.with_suffix(".json")


def review(kind: type[R], path: Path, key: str) -> R | None:
    """The record, unless it is missing, damaged or another job's."""
    with suppress(Damaged):
        if path.exists() and (record := kind.load(path)).key == key:
            return record
    return None


def set_aside(record: Record | None, path: Path, journal: Path, keep: bool) -> None:
    """Snakemake deletes a job's output before it starts, so a link beside the journal keeps it for `kept`."""
    _spare(journal).unlink(missing_ok=True)
    if record and spec_in(journal) == record.spec:  # it is finished, and would be replayed by a job that is forced
        journal.unlink()
    if record and keep:
        journal.parent.mkdir(parents=True, exist_ok=True)
        with suppress(OSError):  # a file system without links
            os.link(path, _spare(journal))


def kept(kind: type[R], journal: Path, spec: str) -> R | None:
    return record if _spare(journal).exists() and (record := kind.load(_spare(journal))).spec == spec else None
