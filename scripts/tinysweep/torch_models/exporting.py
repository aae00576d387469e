"""Writes a PyTorch model as ONNX, with PyTorch's own exporters."""

import ast
import warnings
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import torch

from tinysweep.core.errors import UserError
from tinysweep.torch_models.loading import TorchModel, named_tensors

OPSET = 20
SCOPES = "pkg.torch.onnx.name_scopes"  # a node's modules from the outermost in, and then its own name


def own_outputs(model: TorchModel) -> dict[str, Any]:
    """What PyTorch computes, under names that no input has."""
    with torch.no_grad():
        result = model.module.result(*(tensor.clone() for tensor in model.inputs.values()))
    named = named_tensors(result if isinstance(result, Mapping) else {"output": result})
    return {f"{name}_out" if name in model.inputs else name: tensor for name, tensor in named.items()}


def _name_by_module(graph: Any) -> None:
    """This exporter's own names, such as node_add_7, do not say where in the model a node lies."""
    for node in graph:
        if len(scopes := ast.literal_eval(node.metadata_props.get(SCOPES, "[]"))) > 1 and scopes[-2]:
            node.name = f"/{scopes[-2].replace('.', '/')}/{node.name.removeprefix('node_')}"


def export(model: TorchModel, outputs: Sequence[str], path: Path) -> None:
    """Large weights go into files beside it."""
    inputs = tuple(tensor.clone() for tensor in model.inputs.values())
    options = {"input_names": list(model.inputs), "output_names": list(outputs), "opset_version": OPSET}
    with torch.no_grad(), warnings.catch_warnings(action="ignore"):
        if model.program is None:
            with suppress(Exception):  # the tracing exporter takes a quarter of the time, and knows fewer operators
                torch.onnx.export(model.module, inputs, str(path), dynamo=False, **options)
                return
        subject = (model.module, inputs) if model.program is None else (model.program,)
        try:
            exported = torch.onnx.export(*subject, dynamo=True, verbose=False, **options)
        except Exception as error:
            cause: BaseException = error
            while cause.__cause__:  # the outer ones give only general advice
                cause = cause.__cause__
            first_line = str(cause).strip().partition("\n")[0]
            raise UserError(f"PyTorch cannot export it to ONNX: {type(cause).__name__}: {first_line}") from None
    _name_by_module(exported.model.graph)
    exported.save(path)
