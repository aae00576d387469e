"""Rewrites a QDQ graph to work on its bytes, as ONNX Runtime does: tinygrad would dequantise and multiply floats.

A product stays in floats unless its weights are constant, its input has one scale, the weights have one in all or one
for each output channel, and the scales are float32 constants inside the file.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import onnx
from onnx.helper import get_attribute_value, make_node

from tinysweep.graph.bounded import Array

LONGEST_SUM = (2**31 - 1) // 255**2  # of byte products, that int32 is sure to hold


class Dequantised(NamedTuple):
    """The inputs of a DequantizeLinear whose scale and zero point are known."""

    values: str
    zero: str
    scale: Array  # float32: one number, or one for each place along `axis`
    axis: int


def _attributes(node: onnx.NodeProto) -> dict[str, Any]:
    return {attribute.name: get_attribute_value(attribute) for attribute in node.attribute}


class Rewriter:
    def __init__(self, graph: onnx.GraphProto) -> None:
        self._graph = graph
        self._makers = {name: node for node in graph.node if not node.domain for name in node.output}
        constants = (node for node in graph.node if node.op_type == "Constant" and node.attribute[0].name == "value")
        self._stored = {node.output[0]: node.attribute[0].t for node in constants}
        self._stored |= {tensor.name: tensor for tensor in graph.initializer}

    def _array(self, name: str) -> Array | None:
        tensor = self._stored.get(name)
        is_here = tensor is not None and tensor.data_location != onnx.TensorProto.EXTERNAL
        return onnx.numpy_helper.to_array(tensor) if tensor is not None and is_here else None

    def _constant(self, name: str, values: Array) -> str:
        self._graph.initializer.append(onnx.numpy_helper.from_array(np.asarray(values, np.float32), name))
        return name

    def _inputs(self, name: str, operator: str) -> list[str]:
        """Those of the node that makes a value, if it is such an operator."""
        node = self._makers.get(name)
        return list(node.input) if node and node.op_type == operator else []

    def _dequantised(self, name: str, types: tuple[str, ...] = ("int8", "uint8")) -> Dequantised | None:
        if not (inputs := self._inputs(name, "DequantizeLinear")):
            return None
        values, scale, zero = (*inputs, "")[:3]
        scales, opts, typed = self._array(scale), _attributes(self._makers[name]), self._stored.get(zero or values)
        if scales is None or typed is None or scales.dtype != np.float32 or opts.keys() - {"axis"}:
            return None
        is_typed = onnx.helper.tensor_dtype_to_np_dtype(typed.data_type).name in types
        return Dequantised(values, zero, scales.squeeze(), opts.get("axis", 1)) if is_typed else None

    def _bias(self, name: str, unique: str) -> str:
        """Dequantised here and now, if it is a constant vector."""
        bias = self._dequantised(name, ("int32",))
        values, zero = (self._array(bias.values), self._array(bias.zero) if bias.zero else 0) if bias else (None, None)
        if bias is None or values is None or zero is None or values.ndim != 1:
            return name
        return self._constant(unique, (values - zero).astype(np.float32) * bias.scale)

    def _product(self, node: onnx.NodeProto) -> Iterator[onnx.NodeProto]:
        """Nothing, unless it multiplies bytes of one scale by weights of one scale for each output channel."""
        x, w, opts, out = *map(self._dequantised, node.input[:2]), _attributes(node), node.output[0]
        if x is None or w is None or x.scale.ndim:
            return
        weights = self._stored.get((self._inputs(w.values, "QuantizeLinear") or [w.values])[0])
        is_conv, rank = node.op_type == "Conv", len(weights.dims) if weights else 0
        if weights is None or (rank != 2 and not is_conv):
            return
        channels = 0 if is_conv or opts.get("transB") else 1
        is_plain = not opts.get("transA") and opts.get("alpha", 1) == opts.get("beta", 1) == 1
        is_short = np.prod(weights.dims) // max(1, weights.dims[channels]) <= LONGEST_SUM
        if not is_plain or not is_short or (w.scale.ndim and w.axis % rank != channels):
            return

        def step(operator: str, inputs: list[str], made: str, **attributes: Any) -> onnx.NodeProto:
            return make_node(operator, inputs, [made], node.name or f"{node.op_type} {out}", **attributes)

        if opts.get("transB"):
            yield step("Transpose", [w.values], f"{out}:weights")
        factors = [x.values, f"{out}:weights" if opts.get("transB") else w.values, x.zero, w.zero]
        yield step("ConvInteger" if is_conv else "MatMulInteger", factors, f"{out}:sums", **(opts if is_conv else {}))
        yield step("Cast", [f"{out}:sums"], f"{out}:floats", to=onnx.TensorProto.FLOAT)
        spread = (-1, *[1] * (rank - 2))
        scale = self._constant(f"{out}:scale", (x.scale * w.scale).reshape(spread if w.scale.ndim else ()))
        bias = self._bias(node.input[2], f"{out}:bias") if any(node.input[2:]) else ""
        yield step("Mul", [f"{out}:floats", scale], f"{out}:scaled" if bias else out)
        if bias and is_conv:
            self._graph.initializer.append(onnx.numpy_helper.from_array(np.array(spread), f"{out}:shape"))
            yield step("Reshape", [bias, f"{out}:shape"], bias := f"{out}:spread")
        if bias:
            yield step("Add", [f"{out}:scaled", bias], out)

    def _max_pool(self, node: onnx.NodeProto) -> Iterator[onnx.NodeProto]:
        """A positive scale keeps the order, so the largest byte has the largest value."""
        x = self._dequantised(node.input[0])
        if x and not x.scale.ndim and x.scale > 0 and len(node.output) == 1:
            pooled, rest = f"{node.output[0]}:bytes", self._makers[node.input[0]].input[1:]
            yield make_node("MaxPool", [x.values], [pooled], node.name, **_attributes(node))
            yield make_node("DequantizeLinear", [pooled, *rest], node.output, node.name)

    def replacements(self, node: onnx.NodeProto) -> list[onnx.NodeProto]:
        ways = dict.fromkeys(("Conv", "Gemm", "MatMul"), self._product) | {"MaxPool": self._max_pool}
        way = None if node.domain else ways.get(node.op_type)
        return (list(way(node)) if way else []) or [node]


def rewrite_to_bytes(graph: onnx.GraphProto) -> None:
    """The DequantizeLinear nodes stay. Where nothing reads one any more, tinygrad schedules nothing for it."""
    if any(node.op_type == "DequantizeLinear" for node in graph.node):
        rewriter = Rewriter(graph)
        nodes = [new for node in graph.node for new in rewriter.replacements(node)]
        graph.ClearField("node")
        graph.node.extend(nodes)
