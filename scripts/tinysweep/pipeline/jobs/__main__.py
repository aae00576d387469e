"""Runs one job, under the machine's lock. Its options are its function's parameters, and `--log`.

A record is given by its file, and settings as JSON, or as `-` for the standard input. A record that the function
returns is saved to `--output`.
"""

import gc
import logging
import os
import re
import sys
from collections.abc import Sequence
from contextlib import suppress
from importlib import import_module
from pathlib import Path
from typing import Any, get_args, get_origin

from tinysweep.core.errors import NO_ROOM, NO_ROOM_MESSAGE, UserError, check_room
from tinysweep.measure.workers.server import BUILDER, LOWERING, REHEARSAL, RUNNER, SEARCHES, start_server
from tinysweep.pipeline import interruption, locks

TIMED = ("probe", "peers", "sweep", "time", "plan", "ablate")
ON_A_DEVICE = (*TIMED, "build", "schedule", "regions")
DRAWING = ("tables", "figures", "report", "winners", "export", "ablation", "paper")
log = logging.getLogger("tinysweep")


def _options(words: Sequence[str]) -> dict[str, list[str]]:
    options: dict[str, list[str]] = {}
    values: list[str] = []
    for word in words:
        if re.fullmatch(r"--[a-z-]+", word):
            values = options[word[2:].replace("-", "_")] = []
        else:
            values.append(os.fsdecode(sys.stdin.buffer.read()) if word == "-" else word)
    return options


def _workers_need(job: str, strategy: str) -> Sequence[str]:
    """tinygrad takes longer to import than all the rest, and only a search lowers enough to repay the rehearsal."""
    if job not in TIMED:
        return f"{__package__}.{job}", LOWERING
    searches = re.search(f'"kind": ?"({"|".join(SEARCHES)})"', strategy)
    lowers = (LOWERING, REHEARSAL) if searches else (LOWERING,) * ('"default"' in strategy)
    return RUNNER, BUILDER, *lowers


def _value(kind: Any, words: Sequence[str]) -> Any:
    from pydantic import TypeAdapter

    from tinysweep.core.records import Record

    if get_origin(kind) is list:
        return [_value(get_args(kind)[0], [word]) for word in words]
    if type(None) in get_args(kind):
        return _value(get_args(kind)[0], words) if words else None
    [word] = words
    if isinstance(kind, type) and issubclass(kind, Record):
        return kind.load(Path(word))
    return kind(word) if kind in (str, float, Path) else TypeAdapter(kind).validate_json(word)


def _start_log(paths: Sequence[str]) -> None:
    """Progress goes to the terminal too, and every candidate's row only to the file."""
    terminal = logging.StreamHandler()
    terminal.setLevel(logging.INFO)
    if os.environ.get("TINYSWEEP_DISPLAY"):  # it reads progress from the file, and the run's end repeats the messages
        terminal.addFilter(lambda record: not re.fullmatch(r"(\.\.\.|tinysweep:) .*", record.getMessage()))
        terminal.terminator = "\x1b[K\n" if sys.stderr.isatty() else "\n"
    log.handlers = [terminal, *(logging.FileHandler(path, "w", encoding="utf-8") for path in paths)]
    log.setLevel(logging.DEBUG)
    logging.raiseExceptions = False  # a full disk is reported once, by whoever needs the room


def _run(job: str, options: dict[str, list[str]], given: dict[str, Any]) -> None:
    if job in ON_A_DEVICE:
        start_server(*_workers_need(job, "".join(options.get("strategy", ()))))
    gc.set_threshold(100_000)  # imports and records make no cycles, and would be searched again and again
    function = getattr(import_module(f"{__package__}.{job if job in ON_A_DEVICE else 'drawing'}"), job)
    kinds = function.__annotations__
    if unknown := options.keys() - kinds.keys() - {"output"}:
        known = ", ".join(f"--{name}" for name in kinds if name != "return")
        raise UserError(f"--{min(unknown)} is not one of its options: {known}".replace("_", "-"))
    given |= {name: _value(kinds[name], words) for name, words in options.items() if name in kinds}
    if (record := function(**given)) is not None:
        record.save(Path(*options["output"]))


def main(job: str = "", *words: str) -> int:
    if job not in (*ON_A_DEVICE, *DRAWING):
        print(f"usage: python -m {__package__} {{{','.join((*ON_A_DEVICE, *DRAWING))}}} --OPTION VALUE...\n\n{__doc__}")
        return 2
    options, given = _options(words), dict[str, Any]()
    try:
        interruption.follow_the_run()
        _start_log(options.pop("log", ()))
        with locks.hold_machine(alone=job in TIMED):
            _run(job, options, given)
    except KeyboardInterrupt:
        return 130
    except (UserError, OSError) as error:
        if isinstance(error, OSError) and error.errno not in NO_ROOM:
            raise
        cause = NO_ROOM_MESSAGE
        with suppress(UserError):
            check_room()
            cause = cause if isinstance(error, OSError) else str(error)
        names = getattr(given.get("probe"), "device", ""), getattr(given.get("schedule"), "workload", "")
        log.error("tinysweep: %s: %s", " ".join(filter(None, (*names, given.get("name")))) or job, cause)
        return 1
    return 0


if __name__ == "__main__":
    status = main(*sys.argv[1:])
    gc.freeze()  # the interpreter's last collections would take a sixth of a short job
    sys.exit(status)
