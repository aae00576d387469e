"""Runs a workload's definition, and saves what tinygrad would launch, with its data and its reference."""

from dataclasses import dataclass
from importlib import import_module
from itertools import chain

from tinysweep.backend.targets import target_of
from tinysweep.errors import UserError
from tinysweep.graph.model import save_model
from tinysweep.jobs.stages.crews import in_clean_process
from tinysweep.pipeline.spec import Spec


@dataclass
class Build:
    spec: Spec

    def run(self) -> None:
        from tinysweep.backend.tracing import schedule

        spec, definition = self.spec, self.spec.workload_def
        assert definition is not None
        with target_of(spec.device_def).mended():
            built = import_module(f"tinysweep.workloads.{definition.kind}").build(definition)
            trace, outputs = schedule(built.outputs)
            model = trace.model(outputs, spec.digest)
            if not model.calls:
                raise UserError("it has no kernels: return Tensors that have not been realised yet")
            references = built.reference() if built.reference else []
            if references and len(references) != len(outputs):
                raise UserError(f"it has {len(outputs)} outputs, and its reference has {len(references)}")
            outside = ((f"outside/{number}", values) for number, values in enumerate(references))
            save_model(spec.layout.model(spec.device, spec.workload), model, chain(trace.arrays(), outside))


def run(spec: Spec) -> None:
    in_clean_process(spec, Build)
