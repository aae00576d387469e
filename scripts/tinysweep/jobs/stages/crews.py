"""The workers that a stage starts."""

from collections.abc import Callable
from typing import Any

from tinysweep.config.devices import TimingSettings
from tinysweep.errors import UserError
from tinysweep.measure.crew import TINYGRAD, Crew
from tinysweep.measure.process import Failure, Worker
from tinysweep.pipeline.spec import Spec


def crew_for(spec: Spec) -> Crew:
    return Crew(spec.device_def, spec.timing or TimingSettings(), spec.identity.limits, spec.layout.scratch)


def in_clean_process(spec: Spec, service: Callable[[Spec], object]) -> Any:
    """Runs `service(spec).run()` where tinygrad sees the config's variables, and none of the user's."""
    with crew_for(spec) as crew:
        worker = Worker(crew.terms, service, spec)
        worker.inherits = (service.__module__, *TINYGRAD)
        try:
            return worker.call("run")
        except Failure as failure:
            raise UserError(str(failure)) from None
        finally:
            worker.stop()
