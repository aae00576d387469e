"""How subcommands pick a device and a workload, and have it built and scheduled."""

import argparse
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from tinysweep.config.files import load_settings
from tinysweep.config.settings import Settings
from tinysweep.errors import UserError
from tinysweep.jobs.stages import build, schedule
from tinysweep.pipeline.locks import hold_machine
from tinysweep.pipeline.plan import Plan
from tinysweep.pipeline.spec import Spec
from tinysweep.records import Schedule


def add_config_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--configfile", type=Path, action="append", default=[], help="as for `tinysweep run`")
    parser.add_argument("--out", help="the results folder, if it is not the config's")


def chosen_settings(options: argparse.Namespace, **changes: Any) -> Settings:
    return load_settings(options.configfile, changes | ({"out": options.out} if options.out else {}))


@contextmanager
def scheduled(options: argparse.Namespace, device: str, workload: str) -> Iterator[Spec]:
    """The spec's layout holds the model, the schedule and the cases: the run's own if they are current, or else
    new ones in a temporary folder, so that looking never changes results."""
    plan = Plan(chosen_settings(options, devices=[device], workloads=[workload], strategies=[]))
    if len(plan.workloads) > 1:
        raise UserError(f"{workload} has several sizes: give it one in a config file")
    spec = plan.build(*plan.identities, *plan.workloads)
    layout, current = spec.layout, False
    with suppress(UserError):
        current = Schedule.load(layout.schedule(spec.device, spec.workload)).spec == spec.digest
    if current and layout.model(spec.device, spec.workload).exists():
        yield spec
        return
    with tempfile.TemporaryDirectory(prefix="tinysweep-") as folder:
        spec = spec.model_copy(update={"out": Path(folder)})
        hold_machine(alone=False)
        build.run(spec)
        schedule.run(spec)
        yield spec
