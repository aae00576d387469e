"""An ONNX file's inputs: what it declares, and the values and sizes that the user gives them."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import onnx

from tinysweep.config.model_files import read_onnx
from tinysweep.config.section import nearest
from tinysweep.config.workloads import OnnxDef
from tinysweep.core.errors import UserError
from tinysweep.graph.bounded import Array
from tinysweep.graph.npz import read_arrays

UNNAMED = "?"
Shape = tuple[int, ...]


def described(graph: onnx.GraphProto, name: str) -> str:
    """A value, with the operator that a user would look for."""
    users = (node.op_type for node in graph.node if name in (*node.input, *node.output))
    return next((f"{name!r} of {user}" for user in users), repr(name))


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


def ranged_axes(definition: OnnxDef, declared: Mapping[str, Input]) -> dict[str, int]:
    """Of the inputs that have the dimension with a range."""
    if not definition.ranged:
        return {}
    symbol, having = definition.ranged[0], {name: each.dimensions or () for name, each in declared.items()}
    symbols = {d for each in having.values() for d in each if isinstance(d, str)} - {UNNAMED}
    if symbol not in symbols:
        choices = nearest(symbol, sorted(symbols)) if symbols else "the model has none"
        raise UserError(f"a range is for a named dimension, and {symbol!r} is not one: {choices}")
    for name in (name for name, dimensions in having.items() if dimensions.count(symbol) > 1):
        raise UserError(f"the input {name!r} has {declared[name].text}, and a range can be along only one axis")
    return {name: dimensions.index(symbol) for name, dimensions in having.items() if symbol in dimensions}


def given_inputs(
    definition: OnnxDef, examples: Mapping[str, Array]
) -> tuple[dict[str, Input], dict[str, Array], dict[str, Shape]]:
    """Every input, the real values of those that have any, and every input's shape."""
    declared = _declared_inputs(definition.path)
    real = _real_inputs(definition.inputs, declared) if definition.inputs else {}
    real |= {name: values for name, values in examples.items() if name in declared}
    shapes, axes = dict(definition.shapes), ranged_axes(definition, declared)
    if definition.ranged:
        shapes[definition.ranged[0]] = (length := (definition.stretch or definition.stretches[0])[1],)
        fitting = (name for name in axes.keys() & real.keys() if real[name].ndim > axes[name] and real[name].size)
        real |= {name: real[name].take(range(length), axes[name], mode="wrap") for name in fitting}
    return declared, real, _shapes(declared, shapes, real)
