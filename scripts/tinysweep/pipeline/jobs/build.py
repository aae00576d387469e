"""Runs a workload's definition, and saves what tinygrad would launch, with its data and its reference."""

from functools import partial
from importlib import import_module
from math import inf
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from tinysweep.config.devices import DeviceDef
from tinysweep.config.workloads import WorkloadDef
from tinysweep.core.errors import UserError
from tinysweep.core.plan import Shared
from tinysweep.core.records import Probe
from tinysweep.graph.model import ModelWriter, OnnxSource, output_names, writing_model
from tinysweep.pipeline.jobs.device import device_of, in_clean_process

if TYPE_CHECKING:
    from tinysweep.workloads.built import Built


def _onnx_source(built: "Built", outputs: tuple[int, ...], writer: ModelWriter) -> OnnxSource | None:
    """An exported file is packed into the model's, so that the peers get it from a declared output of the rule."""
    if built.onnx is None:
        return None
    source = OnnxSource(path=built.onnx, inputs=tuple(built.onnx_inputs), outputs=outputs)
    if built.torch is None:
        return source
    files = sorted(file for file in built.onnx.parent.iterdir() if file.stat().st_size)
    for file in files:
        writer.add(f"onnx/{file.name}", np.memmap(file, np.uint8, "r"))
    packed, definition = tuple(file.name for file in files), built.torch.model_dump(mode="json", exclude_defaults=True)
    return source.model_copy(update={"path": Path(built.onnx.name), "torch": definition, "packed": packed})


def _save(built: "Built", path: Path) -> None:
    from tinysweep.bridge.tracing import schedule

    trace, outputs = schedule(built.outputs, built.trace)
    shared = Shared(origin=built.origin, spans=trace.spans(built.shared), parts=built.parts)
    model = trace.model(list(outputs.values()), built.inputs).model_copy(update={"shared": shared})
    if not model.calls:
        raise UserError(
            "it computes nothing" if built.onnx else "it has no kernels: return Tensors that have not been realised yet"
        )
    every = [outputs.get(place, tensor) for place, tensor in enumerate(built.outputs)]
    names = built.names or output_names([""] * len(every))
    model = trace.signed(model, built.inputs, dict(zip(names, every, strict=True)), built.fixed, built.stretch)
    references = built.reference() if built.reference else []
    if references and len(references) != len(built.outputs):
        raise UserError(f"it has {len(built.outputs)} outputs, and its reference has {len(references)}")
    gguf = built.gguf.model_dump(mode="json", exclude_defaults=True) if built.gguf else {}
    with writing_model(path) as writer:
        writer.describe(model.model_copy(update={"onnx": _onnx_source(built, tuple(outputs), writer), "gguf": gguf}))
        for name, data in trace.arrays():
            writer.add(name, data)
        for number, place in enumerate(outputs if references else ()):
            writer.add(f"outside/{number}", references[place])
        for number, values in enumerate(built.onnx_inputs.values()):
            writer.add(f"input/{number}", values)


def _build(device: DeviceDef, definition: WorkloadDef, path: Path) -> None:
    from tinysweep.bridge.patches import mended
    from tinysweep.bridge.sources import following_sources

    with mended(device):
        kind = import_module(
            "tinysweep.thneed.workload" if definition.RECORDED else f"tinysweep.workloads.{definition.kind}"
        )
        if hasattr(kind, "build"):
            with following_sources():
                _save(kind.build(definition), path)
        else:
            kind.convert(definition, device, path)


def build(name: str, probe: Probe, workload: WorkloadDef, model: Path, mem_mb: float = inf) -> None:
    device = device_of(probe, timed=False)
    in_clean_process(device, mem_mb, partial(_build, device, workload, model))
