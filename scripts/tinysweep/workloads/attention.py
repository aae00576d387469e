"""`kind: attention`: tinygrad's `scaled_dot_product_attention`. The peers get it as one ONNX operator."""

import tempfile
from pathlib import Path

import numpy as np
import onnx

from tinysweep.config.workloads import AttentionDef
from tinysweep.graph.ast import numpy_dtype
from tinysweep.graph.bounded import Array
from tinysweep.workloads.built import Built, Inputs

OPSET, IR_VERSION = 23, 11  # the first that have Attention


def _onnx_file(inputs: dict[str, Array], causal: bool) -> Path:
    element = onnx.helper.np_dtype_to_tensor_dtype(inputs["query"].dtype)
    shapes = {**{name: values.shape for name, values in inputs.items()}, "output": inputs["query"].shape}
    *given, result = (onnx.helper.make_tensor_value_info(name, element, shape) for name, shape in shapes.items())
    node = onnx.helper.make_node("Attention", list(inputs), ["output"], is_causal=int(causal))
    graph, opset = onnx.helper.make_graph([node], "attention", given, [result]), onnx.helper.make_opsetid("", OPSET)
    path = Path(tempfile.mkdtemp(), "attention.onnx")  # the worker's temporary files go when its job ends
    onnx.save(onnx.helper.make_model(graph, opset_imports=[opset], ir_version=IR_VERSION), path)
    return path


def _attended(query: Array, key: Array, value: Array, causal: bool) -> Array:
    out, group = np.empty_like(query), query.shape[1] // key.shape[1]
    for image, head in np.ndindex(query.shape[:2]):
        scores = query[image, head] @ key[image, head // group].T / np.sqrt(query.shape[3])
        scores = np.where(np.tri(len(scores), dtype=bool), scores, -np.inf) if causal else scores
        weights = np.exp(scores - scores.max(axis=1, keepdims=True))
        out[image, head] = weights @ value[image, head // group] / weights.sum(axis=1, keepdims=True)
    return out


def build(definition: AttentionDef) -> Built:
    inputs, causal = Inputs(), definition.causal
    drawn = {name: inputs.normal(*shape, dtype=definition.dtype) for name, shape in definition.shapes.items()}
    (query, key, value), values = zip(*drawn.values(), strict=True)
    arrays = {name: each.astype(numpy_dtype(definition.dtype)) for name, each in zip(drawn, values, strict=True)}
    return Built(
        [query.scaled_dot_product_attention(key, value, is_causal=causal, enable_gqa=True)],
        lambda: [_attended(values[0], values[1], values[2], causal)],
        {name: tensor for name, (tensor, _) in drawn.items()},
        _onnx_file(arrays, causal),
        arrays,
        definition,
    )
