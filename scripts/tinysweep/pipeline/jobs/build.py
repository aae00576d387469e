"""Runs a workload's definition, and saves what tinygrad would launch, with its data and its reference."""

from functools import partial
from importlib import import_module
from math import inf
from pathlib import Path
from typing import TYPE_CHECKING

from tinysweep.config.devices import DeviceDef
from tinysweep.config.workloads import WorkloadDef
from tinysweep.core.errors import UserError
from tinysweep.core.records import Probe
from tinysweep.graph.model import OnnxSource, writing_model
from tinysweep.pipeline.jobs.device import device_of, in_clean_process

if TYPE_CHECKING:
    from tinysweep.workloads.built import Built


def _save(built: "Built", path: Path) -> None:
    from tinysweep.bridge.tracing import schedule

    trace, outputs = schedule(built.outputs)
    model = trace.model(list(outputs.values()), built.inputs)
    if not model.calls:
        raise UserError(
            "it computes nothing" if built.onnx else "it has no kernels: return Tensors that have not been realised yet"
        )
    references = built.reference() if built.reference else []
    if references and len(references) != len(built.outputs):
        raise UserError(f"it has {len(built.outputs)} outputs, and its reference has {len(references)}")
    source = (
        OnnxSource(path=built.onnx, inputs=tuple(built.onnx_inputs), outputs=tuple(outputs)) if built.onnx else None
    )
    with writing_model(path) as writer:
        writer.describe(model.model_copy(update={"onnx": source}))
        for name, data in trace.arrays():
            writer.add(name, data)
        for number, place in enumerate(outputs if references else ()):
            writer.add(f"outside/{number}", references[place])
        for number, values in enumerate(built.onnx_inputs.values()):
            writer.add(f"input/{number}", values)


def _build(device: DeviceDef, definition: WorkloadDef, path: Path) -> None:
    from tinysweep.bridge.patches import mended

    with mended(device):
        kind = import_module(
            "tinysweep.thneed.workload" if definition.RECORDED else f"tinysweep.workloads.{definition.kind}"
        )
        if hasattr(kind, "build"):
            _save(kind.build(definition), path)
        else:
            kind.convert(definition, device, path)


def build(name: str, probe: Probe, workload: WorkloadDef, model: Path, mem_mb: float = inf) -> None:
    device = device_of(probe, timed=False)
    in_clean_process(device, mem_mb, partial(_build, device, workload, model))
