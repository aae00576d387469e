"""`kind: onnx`: a model file through tinygrad's runner, with ONNX Runtime as its reference."""

import sys
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from tinygrad import Tensor

from tinysweep.bridge.onnx.graph import tensor_of
from tinysweep.bridge.onnx.runner import OnnxModel, load_onnx
from tinysweep.bridge.uses import noting_uses
from tinysweep.config.model_files import read_onnx
from tinysweep.config.workloads import OnnxDef
from tinysweep.core.errors import UserError
from tinysweep.graph.bounded import Array
from tinysweep.graph.onnx_inputs import Shape, described, given_inputs, ranged_axes
from tinysweep.peers.onnx_file import reference_outputs
from tinysweep.peers.tail import Unsuited
from tinysweep.workloads.built import Built
from tinysweep.workloads.padding import origin_of, proved_stretch

# For each operator: which inputs are indices, and their limit from its inputs, its attributes and the index's place.
INDEXING: dict[str, tuple[Shape, Callable[[list[Any], dict[str, Any], int], int]]] = {
    **dict.fromkeys(
        ("Gather", "GatherElements", "Scatter", "ScatterElements"),
        ((1,), lambda inputs, opts, _: inputs[0].shape[opts.get("axis", 0)]),
    ),
    **dict.fromkeys(
        ("GatherND", "ScatterND"),
        ((1,), lambda inputs, opts, _: min(inputs[0].shape[opts.get("batch_dims", 0) :][: inputs[1].shape[-1]])),
    ),
    **dict.fromkeys(
        ("NegativeLogLikelihoodLoss", "SoftmaxCrossEntropyLoss"), ((1,), lambda inputs, *_: inputs[0].shape[1])
    ),
    "OneHot": ((0,), lambda inputs, *_: int(inputs[1].item())),
    "RotaryEmbedding": ((3,), lambda inputs, *_: inputs[1].shape[0]),
    "EmbedLayerNormalization": ((0, 1, 8), lambda inputs, _, place: inputs[{0: 2, 1: 4, 8: 3}[place]].shape[0]),
}
# These only move their first input's values about, and the range of those others' results does not follow its range.
MOVING = {"Cast", "Concat", "Expand", "Flatten", "Gather", "Identity", "Reshape", "Slice", "Split", "Squeeze", "Tile"}
MOVING |= {"Transpose", "Unsqueeze"}
BOUNDED = {"ArgMax", "ArgMin", "Equal", "Greater", "GreaterOrEqual", "Less", "LessOrEqual", "Shape", "Size"}


def _index_limit(runner: OnnxModel, name: str) -> int | None:
    """How many entries the smallest table has that an input indexes. The runner must have been called."""
    same, derived, limits = {name}, set[str](), []
    for node in runner.nodes():
        places, limit = INDEXING.get(node.op, ((), None))
        for place, source in enumerate(node.inputs):
            if place in places and limit and source in same | derived:
                if source in derived or not all(each in runner.graph_values for each in node.inputs):
                    return None  # arithmetic on the way, or a branch, hides what is valid
                limits.append(limit([runner.graph_values[each] for each in node.inputs], node.opts, place))
            elif source in same and node.op in MOVING and (place == 0 or node.op == "Concat"):
                same.update(node.outputs)
            elif source in same | derived and node.op not in BOUNDED:
                derived.update(node.outputs)
    return min(limits, default=None)


def _drawn(rng: np.random.Generator, shape: Shape, dtype: np.dtype[Any], limit: int | None = None) -> Array:
    """Integers that index nothing are 0 or 1. Each row starts with the largest value, so no mask hides a whole row."""
    if dtype.kind not in "biu":
        return np.asarray(rng.standard_normal(shape), dtype)
    largest = min(limit - 1, np.iinfo(dtype).max) if limit and dtype.kind != "b" else 1
    values = np.array(rng.integers(0, largest + 1, shape), dtype)
    np.atleast_1d(values)[..., :1] = largest
    return values


def build(definition: OnnxDef, examples: Mapping[str, Array] | None = None) -> Built:
    """`examples` are real inputs, of which the exporter may have dropped the unused ones."""
    path, rng = definition.path, np.random.default_rng(0)
    runner = load_onnx(path)
    declared, real, shapes = given_inputs(definition, examples or {})
    inputs = {n: real[n] if n in real else _drawn(rng, shapes[n], each.dtype) for n, each in declared.items()}
    if integers := [name for name, each in declared.items() if name not in real and each.dtype.kind in "iu"]:
        runner({name: tensor_of(values) for name, values in inputs.items()})  # for the shapes of the tables
        inputs |= {n: _drawn(rng, shapes[n], declared[n].dtype, _index_limit(runner, n)) for n in integers}
    tensors = {name: tensor_of(values) for name, values in inputs.items()}
    with noting_uses() as uses:
        outputs = runner(tensors)
    for name, output in outputs.items():
        if not isinstance(output, Tensor):
            place = described(read_onnx(path).graph, name)
            raise UserError(f"the output {place} is not a tensor, and tinysweep can check only tensors")

    def reference() -> list[Array]:
        try:
            if runner.is_random:
                raise Unsuited("its Dropout is in training mode, and no other runtime draws the same mask")
            return reference_outputs(path, inputs)
        except Unsuited as reason:
            print(f"  {path.name} is checked against its own kernels' mathematics alone: {reason}", file=sys.stderr)
            return []

    source = None if runner.is_random else path
    built = Built(list(outputs.values()), reference, tensors, source, inputs, None, list(outputs), uses.among(tensors))
    if not definition.ranged:
        return built
    axes = ranged_axes(definition, declared)
    for name in axes.keys() & built.fixed:
        raise UserError(f"the values of the input {name!r} decide the model's shapes, so it can have only one length")
    stretch = proved_stretch(definition, inputs, axes, list(outputs))
    return replace(built, stretch=stretch, origin=origin_of(definition), parts=tuple(definition.parts))
