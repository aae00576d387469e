"""Runs one job, under the machine's lock, with its messages also in its log."""

import argparse
import gc
import logging
import os
import sys
from importlib import import_module
from pathlib import Path

from tinysweep.errors import NO_ROOM, NO_ROOM_MESSAGE, UserError
from tinysweep.layout import Layout
from tinysweep.pipeline import locks
from tinysweep.pipeline.failures import note_failure
from tinysweep.pipeline.spec import TIMED, UNSEEN, Spec

ON_A_DEVICE = (*TIMED, "build", "schedule")
PIPED = (*ON_A_DEVICE, "tables")  # a spec or a plan can outgrow an argument, which Linux limits to 128 KB
log = logging.getLogger("tinysweep")


def _start_log(path: Path) -> None:
    """Progress goes to the terminal too, and every candidate's row only to the file."""
    path.parent.mkdir(parents=True, exist_ok=True)
    terminal = logging.StreamHandler()
    terminal.setLevel(logging.INFO)
    log.addHandler(terminal)
    log.addHandler(logging.FileHandler(path, "w", encoding="utf-8"))
    log.setLevel(logging.DEBUG)
    logging.raiseExceptions = False  # a full disk is reported once, by whoever needs the room


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m tinysweep.jobs")
    parser.add_argument("stage", choices=(*ON_A_DEVICE, "tables", "figures", "report", "winners", "paper"))
    parser.add_argument("orders", nargs="*", help="the results folder, then what the stage needs")
    parser.add_argument("--log", type=Path, required=True)
    arguments = parser.parse_args()
    orders = [*arguments.orders, *([os.fsdecode(sys.stdin.buffer.read())] if arguments.stage in PIPED else [])]
    spec = Spec.model_validate_json(orders[0]) if arguments.stage in ON_A_DEVICE else None
    layout = spec.layout if spec else Layout(Path(orders[0]))
    try:
        locks.end_with_owner()
        _start_log(arguments.log)
        with locks.hold_machine(alone=arguments.stage in TIMED):
            if spec and spec.identity == UNSEEN:
                spec = import_module("tinysweep.jobs.arrival").arrived(spec, arguments.stage)
            if spec:
                import_module(f"tinysweep.jobs.stages.{arguments.stage}").run(spec)
            else:
                gc.set_threshold(100_000)  # a million rows would be searched for cycles again and again
                getattr(import_module("tinysweep.jobs.drawing"), arguments.stage)(layout.out, *orders[1:])
    except KeyboardInterrupt:
        return 130
    except (UserError, OSError) as error:
        if isinstance(error, OSError) and error.errno not in NO_ROOM:
            raise
        subject = " ".join(filter(None, (spec.device, spec.workload, spec.strategy))) if spec else arguments.stage
        message = f"tinysweep: {subject}: {NO_ROOM_MESSAGE if isinstance(error, OSError) else error}"
        log.error(message)
        note_failure(layout, message)
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
