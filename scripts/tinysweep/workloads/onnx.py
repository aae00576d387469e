"""`kind: onnx`: a model file through tinygrad's runner, with ONNX Runtime as its reference."""

import sys
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import onnx
from tinygrad import Tensor

from tinysweep.bridge.onnx.graph import described, tensor_of
from tinysweep.bridge.onnx.runner import OnnxModel, load_onnx
from tinysweep.bridge.uses import noting_uses
from tinysweep.config.model_files import read_onnx
from tinysweep.config.section import nearest
from tinysweep.config.workloads import OnnxDef
from tinysweep.core.errors import UserError
from tinysweep.graph.bounded import Array
from tinysweep.graph.npz import read_arrays
from tinysweep.peers.onnx_file import reference_outputs
from tinysweep.peers.tail import Unsuited
from tinysweep.workloads.built import Built

UNNAMED = "?"
Shape = tuple[int, ...]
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


class Input(NamedTuple):
    dtype: np.dtype[Any]
    dimensions: tuple[int | str, ...] | None  # None where not even their number is known

    @property
    def text(self) -> str:
        return "no shape" if self.dimensions is None else f"the shape [{', '.join(map(str, self.dimensions))}]"


def _declared_inputs(path: Path) -> dict[str, Input]:
    graph = read_onnx(path).graph
    weights, inputs = {tensor.name for tensor in graph.initializer}, {}
    for value in (value for value in graph.input if value.name not in weights):
        tensor = value.type.tensor_type
        if tensor.elem_type in (onnx.TensorProto.UNDEFINED, onnx.TensorProto.STRING):
            raise UserError(f"the input {described(graph, value.name)} is not a tensor of numbers")
        dimensions = tuple(d.dim_value if d.dim_value > 0 else d.dim_param or UNNAMED for d in tensor.shape.dim)
        dtype = onnx.helper.tensor_dtype_to_np_dtype(tensor.elem_type)
        inputs[value.name] = Input(dtype, dimensions if tensor.HasField("shape") else None)
    return inputs


def _real_inputs(path: Path, declared: Mapping[str, Input]) -> dict[str, Array]:
    arrays = read_arrays(path)
    for name, values in arrays.items():
        if name not in declared:
            raise UserError(f"{path} has {name!r}, which is not an input: {nearest(name, list(declared))}")
        with np.errstate(invalid="ignore"):
            cast = values.astype(declared[name].dtype) if values.dtype.kind in "biuf" else None
        if cast is None or (cast.dtype.kind in "biu" and (cast != values).any()):
            raise UserError(f"{name!r} in {path} holds {values.dtype} values that are not {declared[name].dtype}")
        arrays[name] = cast
    return arrays


def _shapes(declared: Mapping[str, Input], given: Mapping[str, Shape], real: Mapping[str, Array]) -> dict[str, Shape]:
    """A symbolic dimension that has a size in one input has it in all."""
    symbols = {d for each in declared.values() for d in each.dimensions or () if isinstance(d, str)} - {UNNAMED}
    sizes: dict[int | str, int] = {}
    shapes = {name: values.shape for name, values in real.items()}
    for name, shape in given.items():
        if name in declared:
            if shapes.setdefault(name, shape) != shape:
                raise UserError(f"shapes.{name} is {list(shape)}, and `inputs` has it as {list(shapes[name])}")
        elif name not in symbols:
            choices = nearest(name, [*declared, *sorted(symbols)])
            raise UserError(f"`shapes` has {name!r}, which is neither an input nor a dimension: {choices}")
        elif len(shape) != 1:
            raise UserError(f"shapes.{name} is a dimension, so it takes one number")
        else:
            sizes[name] = shape[0]
    for name, shape in shapes.items():
        if (dimensions := declared[name].dimensions) is None:
            continue
        pairs = list(zip(dimensions, shape, strict=False))
        if len(dimensions) != len(shape) or any(isinstance(d, int) and d != size for d, size in pairs):
            raise UserError(f"the input {name!r} has {declared[name].text}, which {list(shape)} does not fit")
        for dimension, size in pairs:
            if dimension in symbols and sizes.setdefault(dimension, size) != size:
                raise UserError(f"the dimension {dimension!r} is given as both {sizes[dimension]} and {size}")
    for name, each in declared.items():
        if name not in shapes:
            known = [sizes.get(dimension, dimension) for dimension in each.dimensions or ()]
            shapes[name] = tuple(size if isinstance(size, int) else 1 for size in known)
            if each.dimensions is None or known != list(shapes[name]):
                example = list(shapes[name]) or [1]
                raise UserError(
                    f"the input {name!r} has {each.text}: give its sizes, as in `shapes: {{{name}: {example}}}`, "
                    f"or `tinysweep run MODEL --shape {name}={'x'.join(map(str, example))}`"
                )
    return shapes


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
    declared = _declared_inputs(path)
    real = _real_inputs(definition.inputs, declared) if definition.inputs else {}
    real |= {name: values for name, values in (examples or {}).items() if name in declared}
    shapes = _shapes(declared, definition.shapes, real)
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
    return Built(list(outputs.values()), reference, tensors, source, inputs, None, list(outputs), uses.among(tensors))
