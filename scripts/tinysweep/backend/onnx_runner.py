"""tinygrad's ONNX runner, on the files that it would refuse for no good reason."""

import mmap
import os
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any
from unittest.mock import patch

from tinygrad import Tensor
from tinygrad.nn.onnx import Domain, OnnxNode, OnnxRunner
from tinygrad.runtime.ops_disk import DiskDevice

from tinysweep.errors import UserError


def _domain_or_name(name: str | None) -> Domain | str:
    """tinygrad refuses a file that lists an opset domain it does not know, even if no node uses it."""
    with suppress(ValueError):
        return Domain(name or Domain.ONNX.value)
    return str(name)


def _open_to_read(disk: Any, size: int) -> None:
    """tinygrad opens every file for writing, which fails on a read-only model."""
    if disk.size is None:
        disk.fd = os.open(disk.device.partition(":")[2], os.O_RDONLY)
        disk.mem, disk.size = mmap.mmap(disk.fd, size, access=mmap.ACCESS_COPY), size
    disk.refcount += 1


def _graphs(runner: OnnxRunner) -> Iterator[OnnxRunner]:
    yield runner
    for node in runner.graph_nodes:
        for value in node.opts.values():
            yield from _graphs(value) if isinstance(value, OnnxRunner) else ()


def _is_supported(runner: OnnxRunner, node: OnnxNode) -> bool:
    with suppress(NotImplementedError):
        runner._select_op(node.op, node.opset_id)
        return isinstance(node.opset_id.domain, Domain)
    return False


def _operator(node: OnnxNode) -> str:
    domain = node.opset_id.domain
    return node.op if domain is Domain.ONNX else f"{getattr(domain, 'value', domain)}.{node.op}"


def load_onnx(path: str | os.PathLike[str]) -> OnnxRunner:
    """tinygrad's `OnnxRunner` for the file, with its weights on the default device."""
    with patch.object(Domain, "from_onnx", _domain_or_name), patch.object(DiskDevice, "_might_open", _open_to_read):
        try:
            runner = OnnxRunner(Path(path))
            graphs = list(_graphs(runner))
            values = [value for graph in graphs for value in graph.graph_values.values()]
            values += [value for graph in graphs for node in graph.graph_nodes for value in node.opts.values()]
            if weights := [value for value in values if isinstance(value, Tensor) and value.ndim and value.numel()]:
                Tensor.realize(*weights)
        except Exception as error:
            cause = f"{type(error).__name__}: {error}".partition("\n")[0][:300]
            raise UserError(f"tinygrad cannot read {path}: {cause}") from error
    nodes = (node for graph in graphs for node in graph.graph_nodes)
    if missing := sorted({_operator(node) for node in nodes if not _is_supported(runner, node)}):
        raise UserError(f"{path} uses operators that tinygrad does not support: {', '.join(missing)}")
    return runner


def run_onnx(runner: OnnxRunner, inputs: Mapping[str, Tensor]) -> list[Tensor]:
    """The unrealised outputs. Shapes are not checked again: tinygrad refuses every size for an unnamed dimension."""
    for name, tensor in inputs.items():
        runner.graph_inputs[name] = replace(runner.graph_inputs[name], shape=tensor.shape)
    try:
        outputs = runner(dict(inputs))
    except Exception as error:
        left = (node for node in runner.graph_nodes if any(name not in runner.graph_values for name in node.outputs))
        place = next((f"the {_operator(node)} that makes {node.outputs[0]!r}" for node in left), "the model")
        raise UserError(f"tinygrad cannot run {place}: {type(error).__name__}: {error}") from error
    for name, output in outputs.items():
        if not isinstance(output, Tensor):
            raise UserError(f"the output {name!r} is not a tensor, and tinysweep can check only tensors")
    return list(outputs.values())
