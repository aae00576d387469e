"""Which values to store, and in which layout. tinygrad would fuse layers beyond what their families take."""

from collections.abc import Sequence
from math import prod

import onnx

CONVOLUTIONS = frozenset({"Conv", "ConvTranspose"})
POOLS = frozenset({"AveragePool", "GlobalAveragePool", "GlobalMaxPool", "MaxPool", "ReduceMax", "ReduceMean"})
MOVING = frozenset({"Concat", "Resize", "Upsample"})
ELEMENTWISE = {"Add", "BatchNormalization", "Clip", "Div", "Elu", "Erf", "Gelu", "HardSigmoid", "HardSwish"}
ELEMENTWISE |= {"LeakyRelu", "Mul", "PRelu", "Relu", "Sigmoid", "Sub", "Tanh"}
PROJECTING = frozenset({"Add", "Gemm", "MatMul"})
AFTER_SOFTMAX = frozenset({"Cast", "Dropout", "Identity", "IsNaN", "Reshape", "Where"})
HALVES = frozenset({onnx.TensorProto.FLOAT16, onnx.TensorProto.BFLOAT16})
Nodes = Sequence[onnx.NodeProto]


def around_convolutions(nodes: Nodes) -> set[str]:
    """So that each convolution has a kernel to itself and its elementwise tail."""
    read_by_convolutions = {node.input[0] for node in nodes if node.op_type in CONVOLUTIONS}  # these are stored anyway
    moved: set[str] = set()
    sources: dict[str, str] = {}  # for each value that is not stored: the convolution whose tail it is
    stored: set[str] = set()
    for node in nodes:
        tails = [name for name in node.input if name in sources and name not in read_by_convolutions | stored]
        unstored = set(node.input) - read_by_convolutions if node.op_type in ELEMENTWISE else set()
        moved.update(node.output if node.op_type in MOVING or moved & unstored else ())
        if node.op_type in CONVOLUTIONS:
            sources[node.output[0]] = node.output[0]
            window = next((each.ints for each in node.attribute if each.name == "kernel_shape"), ())
            if node.input[0] in moved and prod(window) > 1:  # one copy costs less than a gather for each tap
                stored.add(node.input[0])
        elif node.op_type in POOLS:
            stored.update(tails)
        elif node.op_type in ELEMENTWISE and tails:
            sources[node.output[0]] = sources[tails[0]]
            stored.update(name for name in tails if sources[name] != sources[tails[0]])
    return stored


def around_attention(nodes: Nodes) -> set[str]:
    """So that attention splits and joins the heads by its strides, and every projection is a plain matrix product.

    A norm's input is stored too, before the norm widens it.
    """
    makers = {name: node for node in nodes for name in node.output}

    def source(name: str, *operators: str) -> str:
        """What it is made from, if by one of these."""
        return makers[name].input[0] if name in makers and makers[name].op_type in operators else ""

    def before(name: str, *operators: str) -> str:
        while earlier := source(name, *operators):
            name = earlier
        return name

    stored = set()
    for node in nodes:
        if node.op_type == "Transpose":
            product = before(node.input[0], "Reshape")
            if source(before(source(product, "MatMul"), *AFTER_SOFTMAX), "Softmax"):
                stored.add(node.output[0])
            elif product != node.input[0] and source(product, *PROJECTING):
                stored.add(product)
        elif node.op_type == "LayerNormalization" and source(node.input[0], "Add"):
            stored.add(node.input[0])
    return stored


def channels_last(graph: onnx.GraphProto) -> set[str]:
    """The images and weights of 16-bit convolutions. Tensor cores want 16 bytes along the sum at a time."""
    weights = {each.name for each in graph.initializer if each.data_type in HALVES and len(each.dims) == 4}
    made = {name for node in graph.node for name in node.output}  # a model's inputs keep their layout
    pairs = (node.input[:2] for node in graph.node if node.op_type == "Conv")
    found = {name for image, weight in pairs if image in made and weight in weights for name in (image, weight)}
    return found | around_convolutions(graph.node) if found else found
