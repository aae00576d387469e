"""One workload, built and scheduled on one device outside the workflow, for commands that only look at it."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from tinysweep.config.settings import Settings
from tinysweep.errors import UserError
from tinysweep.jobs.stages import build, schedule
from tinysweep.pipeline.locks import hold_machine
from tinysweep.pipeline.plan import Plan
from tinysweep.pipeline.spec import Spec
from tinysweep.records import Schedule


@contextmanager
def scheduled(settings: Settings) -> Iterator[Spec]:
    """The settings name one device and one workload. The spec's layout holds the model, the schedule and the cases:
    the run's own if they are current, or else new ones in a temporary folder, so that looking never changes results."""
    plan = Plan(settings)
    if len(plan.workloads) > 1:
        raise UserError(f"{settings.workloads[0]} stands for several workloads or sizes: give it one in a config file")
    spec = plan.build(*plan.identities, *plan.workloads)
    layout, current = spec.layout, False
    with suppress(UserError):
        current = Schedule.load(layout.schedule(spec.device, spec.workload)).spec == spec.digest
    if current and layout.model(spec.device, spec.workload).exists():
        yield spec
        return
    with tempfile.TemporaryDirectory(prefix="tinysweep-") as folder:
        spec = spec.model_copy(update={"out": Path(folder)})
        with hold_machine(alone=False):
            build.run(spec)
            schedule.run(spec)
        yield spec
