"""ONNX Runtime on the CPU: the whole job as one graph, with constant weights and every optimisation."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
import onnxruntime
from onnx import NodeProto, TensorProto, helper, numpy_helper

from tinysweep.devices.launcher import Launcher
from tinysweep.graph.bounded import Array
from tinysweep.peers.layers import Layer, Shape, Stage, Tensor, as_convolution, as_product, rearranged
from tinysweep.peers.library import LessOverhead, Library, Peer
from tinysweep.peers.onnx_session import Session, best_session

PRODUCT, CONVOLUTION = "ONNX Runtime MatMul", "ONNX Runtime Conv"
OPSET, IR_VERSION = 20, 9
SIMPLE = {"add": "Add", "mul": "Mul", "relu": "Relu", "sigmoid": "Sigmoid", "tanh": "Tanh", "hardswish": "HardSwish"}


class Graph:
    def __init__(self) -> None:
        self.nodes: list[NodeProto] = []
        self.constants: list[TensorProto] = []
        self.inputs: dict[str, Array] = {}

    def node(self, op: str, *inputs: str, **attributes: Any) -> str:
        self.nodes.append(helper.make_node(op, inputs, [name := f"value{len(self.nodes)}"], **attributes))
        return name

    def constant(self, values: Array) -> str:
        self.constants.append(numpy_helper.from_array(values, name := f"constant{len(self.constants)}"))
        return name

    def input(self, values: Array) -> str:
        self.inputs[name := f"input{len(self.inputs)}"] = values
        return name

    def transpose(self, value: str, order: Shape) -> str:
        return value if order == tuple(sorted(order)) else self.node("Transpose", value, perm=order)

    def reshape(self, value: str, shape: Shape) -> str:
        return self.node("Reshape", value, self.constant(np.array(shape, np.int64)))

    def finish(self, op: str, value: str, *others: str) -> str:
        if op == "relu6":
            return self.node("Clip", value, *(self.constant(np.array(end, np.float32)) for end in (0, 6)))
        if op == "silu":
            return self.node("Mul", value, self.node("Sigmoid", value))
        if op.startswith("gelu"):
            return self.node("Gelu", value, approximate="tanh" if op == "gelu_tanh" else "none")
        return self.node(SIMPLE[op], value, *others)

    def session(self, outputs: Sequence[str], threads: int) -> Session:
        inputs = [helper.make_tensor_value_info(name, TensorProto.FLOAT, a.shape) for name, a in self.inputs.items()]
        results = [helper.make_tensor_value_info(name, TensorProto.FLOAT, None) for name in outputs]
        graph = helper.make_graph(self.nodes, "peer", inputs, results, self.constants)
        model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", OPSET)], ir_version=IR_VERSION)
        return best_session(model, self.inputs, {}, threads, rests_soon=True)


class OnnxRuntime(Library):
    methods = (CONVOLUTION, PRODUCT)

    def __init__(self, launcher: Launcher) -> None:
        self._launcher = launcher

    def layer(self, stage: Stage, method: str) -> Layer:
        return (as_product if method == PRODUCT else as_convolution)(stage, "float32")

    @cached_property
    def _overhead_us(self) -> float:
        graph = Graph()
        session = graph.session([graph.node("Identity", graph.input(np.ones(1, np.float32)))], 1)
        return LessOverhead.measure(self._launcher, session.run)

    def build(self, layers: Sequence[Layer], methods: Sequence[str], wanted: Sequence[int]) -> Peer:
        graph, made = Graph(), list[str]()

        def value(tensor: Tensor | float, constant: bool = False) -> str:
            if not isinstance(tensor, Tensor):
                return graph.constant(np.array(tensor, np.float32))
            if isinstance(tensor.data, int):
                return rearranged(made[tensor.data], layers[tensor.data].out, tensor, graph.transpose, graph.reshape)
            assert tensor.data is not None
            return (
                graph.constant(tensor.values)
                if constant
                else graph.transpose(graph.input(tensor.data), tensor.from_stored)
            )

        for layer in layers:
            factors = value(layer.left, layer.weight_is_left), value(layer.right, not layer.weight_is_left)
            if conv := layer.conv:
                bias = [] if layer.bias is None else [graph.constant(layer.bias.ravel())]
                geometry = {"strides": conv.stride, "dilations": conv.dilation, "group": conv.groups}
                out = graph.node("Conv", *factors, *bias, pads=(*conv.padding, *layer.end_padding), **geometry)
            else:
                out = graph.node("MatMul", *factors)
                if layer.bias is not None:  # as a vector where it can be, so that it fuses into a Gemm
                    out = graph.node(
                        "Add", out, graph.constant(layer.bias if layer.weight_is_left else layer.bias.ravel())
                    )
            for op, arg in layer.tail:
                out = graph.finish(op, out, *([] if arg is None else [value(arg)]))
            made.append(out)
        outputs = [graph.transpose(made[place], layers[place].out.order) for place in wanted]
        session = graph.session(outputs, self._launcher.limits.units)
        return self.peer(session, session.outputs)

    def peer(self, session: Session, outputs: list[Array]) -> Peer:
        """`session` fills `outputs`."""

        def results() -> list[Array]:
            session.run()
            return outputs

        overhead = f"less {self._overhead_us:.1f} µs for Python's call"
        detail = f"{onnxruntime.__version__}, {session.threads} threads, {overhead}"
        return Peer(LessOverhead(self._launcher.foreign(session.run), self._overhead_us), results, detail)
