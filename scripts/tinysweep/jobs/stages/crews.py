"""The workers that a stage starts."""

from collections.abc import Callable
from typing import Any

from tinysweep.config.devices import TimingSettings
from tinysweep.errors import UserError
from tinysweep.measure.crew import Crew
from tinysweep.measure.process import Failure, Worker
from tinysweep.pipeline.discovery import discover
from tinysweep.pipeline.spec import Spec


def crew_for(spec: Spec) -> Crew:
    return Crew(spec.device_def, spec.timing or TimingSettings(), spec.identity.limits, spec.layout.work / "scratch")


def check_hardware(spec: Spec) -> None:
    """A job that was planned for one machine must not report another's times."""
    found = discover({spec.device: spec.device_def})[spec.device]
    if isinstance(found, str):
        raise UserError(f"the device no longer works: {found}")
    if found != spec.identity:
        now, before = (f"{each.hardware} ({each.driver}, {each.limits.units} units)" for each in (found, spec.identity))
        raise UserError(f"this job landed on {now}, which differs from the probed {before}, so it measured nothing")


def in_clean_process(spec: Spec, service: Callable[[Spec], object]) -> Any:
    """Runs `service(spec).run()` where tinygrad sees the config's variables, and none of the user's."""
    with crew_for(spec) as crew:
        worker = Worker(crew.terms, service, spec)
        try:
            return worker.call("run")
        except Failure as failure:
            raise UserError(str(failure)) from None
        finally:
            worker.stop()
