"""`kind: torch`: a PyTorch model, exported to ONNX, with PyTorch's own results as its reference."""

import tempfile
from dataclasses import replace
from pathlib import Path

from tinysweep.config.python_files import attempt
from tinysweep.config.workloads import OnnxDef, TorchDef
from tinysweep.core.errors import UserError
from tinysweep.torch_models.exporting import export, own_outputs
from tinysweep.torch_models.loading import as_array, load_model
from tinysweep.workloads import onnx
from tinysweep.workloads.built import Built


def build(definition: TorchDef) -> Built:
    model, origin = load_model(definition, "cpu"), definition.path or str(definition.model)
    outputs = attempt(lambda: own_outputs(model), origin)
    if not outputs:
        raise UserError(f"the model in {origin} returns no tensors")
    path = Path(tempfile.mkdtemp(), "exported.onnx")  # the worker's temporary files go when its job ends
    export(model, list(outputs), path)
    built = onnx.build(OnnxDef(kind="onnx", path=path), {name: as_array(each) for name, each in model.inputs.items()})
    if built.onnx is None:  # it draws random numbers
        return built
    return replace(built, reference=lambda: list(map(as_array, outputs.values())), torch=definition)
