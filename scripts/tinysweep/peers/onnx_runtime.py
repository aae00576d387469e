"""ONNX Runtime on the CPU: the whole job as one graph, with constant weights and every optimisation."""

from collections.abc import Callable, Sequence
from functools import cached_property, partial
from typing import Any

import numpy as np
import onnxruntime
from onnx import NodeProto, TensorProto, helper, numpy_helper

from tinysweep.backend.launchers.base import Batch, Launcher
from tinysweep.graph.bounded import Array
from tinysweep.peers.layers import Layer, Shape, Stage, Tensor, as_convolution, as_product, rearranged
from tinysweep.peers.library import Library, Peer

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

    def runner(self, outputs: dict[str, Array], threads: int) -> Callable[[], object]:
        """Inputs and outputs are bound in place, so that a run copies nothing."""
        inputs, results = (
            [helper.make_tensor_value_info(name, TensorProto.FLOAT, array.shape) for name, array in arrays.items()]
            for arrays in (self.inputs, outputs)
        )
        graph = helper.make_graph(self.nodes, "peer", inputs, results, self.constants)
        model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", OPSET)], ir_version=IR_VERSION)
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads, options.log_severity_level = threads, 3
        session = onnxruntime.InferenceSession(model.SerializeToString(), options, providers=["CPUExecutionProvider"])
        binding = session.io_binding()
        for name, array in self.inputs.items():
            binding.bind_cpu_input(name, array)
        for name, array in outputs.items():
            binding.bind_output(name, "cpu", 0, np.float32, array.shape, array.ctypes.data)
        run = partial(session.run_with_iobinding, binding)
        run.arrays = (self.inputs, outputs)  # type: ignore[attr-defined]  # the binding holds only their addresses
        return run


class _LessOverhead(Batch):
    """Our kernels are called from C, so the peer is not charged for Python's call either."""

    def __init__(self, batch: Batch, overhead_us: float) -> None:
        self._batch, self._overhead_us = batch, overhead_us

    def time(self, repeats: int = 1, cold: bool = False) -> float:
        time_us = self._batch.time(repeats, cold)
        return max(time_us - self._overhead_us, time_us / 4)


class OnnxRuntime(Library):
    methods = (CONVOLUTION, PRODUCT)

    def __init__(self, launcher: Launcher) -> None:
        self._launcher = launcher

    def layer(self, stage: Stage, method: str) -> Layer:
        return (as_product if method == PRODUCT else as_convolution)(stage, "float32")

    @cached_property
    def _overhead_us(self) -> float:
        graph = Graph()
        output = graph.node("Identity", graph.input(np.ones(1, np.float32)))
        batch = self._launcher.foreign(graph.runner({output: np.ones(1, np.float32)}, 1))
        return min(batch.time(100) for _ in range(5))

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
        outputs = {
            graph.transpose(made[place], layers[place].out.order): np.zeros(layers[place].out.stored_shape, np.float32)
            for place in wanted
        }
        return self.peer(graph.runner(outputs, self._launcher.limits.units), list(outputs.values()))

    def peer(self, run: Callable[[], object], outputs: list[Array]) -> Peer:
        """`run` fills `outputs`."""

        def results() -> list[Array]:
            run()
            return outputs

        threads = self._launcher.limits.units
        detail = f"{onnxruntime.__version__}, {threads} threads, less {self._overhead_us:.1f} µs for Python's call"
        return Peer(_LessOverhead(self._launcher.foreign(run), self._overhead_us), results, detail)
