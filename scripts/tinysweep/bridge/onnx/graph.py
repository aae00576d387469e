"""An ONNX graph as tinygrad's runner wants it.

tinygrad's own parser opens files for writing, refuses opset domains that no node uses, and takes the bits of some
float16 weights for their values. So the `onnx` package does the parsing.
"""

from collections.abc import Callable, Container, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from tinygrad import Tensor, dtypes
from tinygrad.dtype import DType
from tinygrad.nn.onnx import Domain, OnnxDataType, OnnxNode, OnnxValue, OpSetId

from tinysweep.config.model_files import data_file
from tinysweep.core.errors import UserError
from tinysweep.graph.bounded import Array
from tinysweep.graph.onnx_inputs import described

DOMAINS = {"": Domain.ONNX} | {domain.value: domain for domain in Domain}
TO_LAST, FROM_LAST = (0, 2, 3, 1), (0, 3, 1, 2)


@dataclass(frozen=True)
class NamedNode(OnnxNode):
    name: str


def operator(node: OnnxNode) -> str:
    domain = node.opset_id.domain
    return node.op if domain is Domain.ONNX else f"{getattr(domain, 'value', domain)}.{node.op}"


def tinygrad_dtype(number: int) -> DType:
    if number not in set(OnnxDataType):
        raise NotImplementedError(f"it has no type for {onnx.TensorProto.DataType.Name(number)}")
    return OnnxDataType(number).to_dtype()


def tensor_of(values: Array) -> Tensor:
    """Always a buffer, even of a scalar. It goes as bytes, since tinygrad takes no bfloat16 from NumPy."""
    dtype = tinygrad_dtype(onnx.helper.np_dtype_to_tensor_dtype(values.dtype))
    tensor = Tensor(values.tobytes(), dtype=dtype).realize() if values.size else Tensor([], dtype=dtype)
    return tensor.reshape(values.shape)


def laid_out(tensor: Tensor, channels_last: bool) -> Tensor:
    """With a buffer of its own. An image's may have its channels last, and then this is a view with ONNX's own axes."""
    if channels_last and tensor.ndim == 4:
        return tensor.permute(*TO_LAST).contiguous().permute(*FROM_LAST)
    is_formula = tensor.uop.device is None and tensor.numel() > 1  # which `contiguous` leaves as it is
    return tensor.clone() if is_formula else tensor.contiguous()


def values_of(tensor: onnx.TensorProto, path: Path) -> Array:
    """`path` is the model's, beside which large weights may lie."""
    if tensor.data_location != onnx.TensorProto.EXTERNAL:
        return onnx.numpy_helper.to_array(tensor)
    numpy_dtype, size = onnx.helper.tensor_dtype_to_np_dtype(tensor.data_type), int(np.prod(tensor.dims))
    place = {entry.key: entry.value for entry in tensor.external_data}
    file = data_file(path, place["location"])
    values = np.fromfile(file, numpy_dtype, size, offset=int(place.get("offset", 0)))
    if values.size < size:
        raise UserError(f"{file} is cut short: the weight {tensor.name!r} lies beyond its end")
    return values.reshape(tuple(tensor.dims))


def _constant(tensor: onnx.TensorProto, path: Path, channels_last: bool = False) -> Tensor:
    dtype, values = tinygrad_dtype(tensor.data_type), values_of(tensor, path)
    if channels_last:
        return tensor_of(values.transpose(TO_LAST)).permute(*FROM_LAST)
    if values.size == 1 and values.tobytes() == bytes(values.nbytes) and dtypes.is_float(dtype):
        return Tensor(0.0, dtype=dtype).reshape(values.shape)  # attention's guard against NaN is known by its zero
    # The very scalars that tinygrad's parser makes constants of, so that winners serve its own runner too.
    is_constant = not (tensor.dims or tensor.int32_data or tensor.int64_data or tensor.uint64_data)
    return Tensor(values.item(), dtype=dtype) if is_constant else tensor_of(values)


def _declared(kind: onnx.TypeProto) -> OnnxValue:
    if is_optional := kind.HasField("optional_type"):
        kind = kind.optional_type.elem_type
    if is_sequence := kind.HasField("sequence_type"):
        kind = kind.sequence_type.elem_type
    shape = tuple(d.dim_value if d.dim_value > 0 else d.dim_param or "?" for d in kind.tensor_type.shape.dim)
    return OnnxValue(shape, tinygrad_dtype(kind.tensor_type.elem_type), is_optional, is_sequence)


def parsed(
    graph: onnx.GraphProto,
    path: Path,
    opsets: Mapping[object, int],
    subgraph: Callable[[onnx.GraphProto], object],
    channels_last: Container[str],
) -> dict[str, Any]:
    def read(place: str, reader: Callable[..., object], *arguments: object) -> object:
        try:
            return reader(*arguments)
        except (NotImplementedError, OSError, KeyError, ValueError) as error:
            raise UserError(f"tinygrad cannot read {described(graph, place)} in {path}: {error}") from None

    def plain(value: object) -> object:
        if isinstance(value, list):
            return tuple(map(plain, value))
        if isinstance(value, onnx.TensorProto):
            return _constant(value, path)
        if isinstance(value, onnx.GraphProto):
            return subgraph(value)
        return value.decode() if isinstance(value, bytes) else value

    def node(proto: onnx.NodeProto) -> OnnxNode:
        domain: Any = DOMAINS.get(proto.domain, proto.domain)
        opts = {a.name: read(proto.output[0], plain, onnx.helper.get_attribute_value(a)) for a in proto.attribute}
        if proto.op_type == "Cast":
            read(proto.output[0], tinygrad_dtype, opts["to"])
        opset = OpSetId(domain, opsets.get(domain, 1))
        name = proto.name or " ".join([proto.op_type, *proto.output[:1]])
        return NamedNode(proto.op_type, opset, tuple(proto.input), tuple(proto.output), opts, name)

    return {
        "name": graph.name,
        "node": [{"parsed_node": node(proto)} for proto in graph.node],
        "initializer": [
            {"name": t.name, "parsed_tensor": read(t.name, _constant, t, path, t.name in channels_last)}
            for t in graph.initializer
        ],
        "input": [{"name": v.name, "parsed_type": read(v.name, _declared, v.type)} for v in graph.input],
        "output": [{"name": value.name} for value in graph.output],
    }
