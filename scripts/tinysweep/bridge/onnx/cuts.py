"""Which values to store, and in which layout. tinygrad would fuse layers beyond what their families take."""

from collections import Counter
from collections.abc import Sequence

import onnx

CONVOLUTIONS = frozenset({"Conv", "ConvTranspose"})
WINDOW_POOLS = frozenset({"AveragePool", "MaxPool"})
POOLS = WINDOW_POOLS | {"GlobalAveragePool", "GlobalMaxPool", "ReduceMax", "ReduceMean"}
MOVING = frozenset({"Concat", "Resize", "Upsample"})
VIEWS = frozenset({"Reshape", "Slice", "Split", "Transpose"})
ELEMENTWISE = {"Add", "BatchNormalization", "Clip", "Div", "Elu", "Erf", "Gelu", "HardSigmoid", "HardSwish"}
ELEMENTWISE |= {"LeakyRelu", "Mul", "PRelu", "Relu", "Sigmoid", "Sub", "Tanh"}
PROJECTING = frozenset({"Add", "Gemm", "MatMul"})
AFTER_SOFTMAX = frozenset({"Cast", "Dropout", "Identity", "IsNaN", "Reshape", "Where"})
SPREADING = frozenset({"Expand", "Reshape", "Unsqueeze"})
HALVES = frozenset({onnx.TensorProto.FLOAT16, onnx.TensorProto.BFLOAT16})
Nodes = Sequence[onnx.NodeProto]


def around_convolutions(nodes: Nodes) -> set[str]:
    """So that each convolution and pooling has a kernel to itself and its elementwise tail."""
    read_by_convolutions = {node.input[0] for node in nodes if node.op_type in CONVOLUTIONS}  # these are stored anyway
    pooled = {node.output[0] for node in nodes if node.op_type in WINDOW_POOLS}
    moved: set[str] = set()
    sources: dict[str, str] = {}  # for each value that is not stored: the layer whose tail it is
    stored: set[str] = set()
    for node in nodes:
        tails = [name for name in node.input if name in sources and name not in read_by_convolutions | stored]
        unstored = set(node.input) - read_by_convolutions if node.op_type in ELEMENTWISE | VIEWS else set()
        moved.update(node.output if node.op_type in MOVING or moved & unstored else ())
        if node.op_type in CONVOLUTIONS | WINDOW_POOLS:
            sources[node.output[0]] = node.output[0]
            stored.update(moved.intersection(node.input[:1]))  # one copy costs less than a layer that gathers
        if node.op_type == "Concat":  # or a part that a convolution reads too would be stored twice
            stored.update(sources.keys() & node.input)
        elif node.op_type in POOLS:
            stored.update(tails)
        elif node.op_type in ELEMENTWISE and tails:
            sources[node.output[0]] = own = min((sources[name] for name in tails), key=pooled.__contains__)
            stored.update(name for name in tails if sources[name] != own)
    return stored


class _Makers:
    """Looks back from a value."""

    def __init__(self, nodes: Nodes) -> None:
        self._nodes = {name: node for node in nodes for name in node.output}

    def inputs(self, name: str, *operators: str) -> Sequence[str]:
        """What it is made from, if by one of these."""
        return self._nodes[name].input if name in self._nodes and self._nodes[name].op_type in operators else ()

    def source(self, name: str, *operators: str) -> str:
        return next(iter(self.inputs(name, *operators)), "")

    def before(self, name: str, *operators: str) -> str:
        while earlier := self.source(name, *operators):
            name = earlier
        return name


def around_attention(nodes: Nodes) -> set[str]:
    """So that attention splits and joins the heads by its strides, and every projection is a plain matrix product.

    A norm's input is stored too, before the norm widens it. So are rotary and relative positions, and the parts of a
    bias that is a sum, such as a mask for shifted windows: no product's family follows their arithmetic.
    """
    made, stored = _Makers(nodes), set[str]()
    for node in nodes:
        if node.op_type == "Transpose":
            product = made.before(node.input[0], "Reshape")
            if made.source(made.before(made.source(product, "MatMul"), *AFTER_SOFTMAX), "Softmax"):
                stored.add(node.output[0])
            elif product != node.input[0] and made.source(product, *PROJECTING):
                stored.add(product)
        elif node.op_type == "LayerNormalization" and made.source(node.input[0], "Add"):
            stored.add(node.input[0])
        elif node.op_type == "Softmax":
            for bias in made.inputs(node.input[0], "Add")[1:]:
                stored.update(made.before(part, *SPREADING) for part in made.inputs(bias, "Add"))
                if made.source(made.before(table := made.before(bias, *SPREADING), "Reshape", "Transpose"), "Gather"):
                    stored.add(table)
        elif node.op_type in ("Cos", "GatherElements", "Sin"):
            stored.add(node.output[0])
    return stored


def before_layers(graph: onnx.GraphProto, stored: set[str]) -> set[str]:
    """Rows that were joined, or shuffled into windows. One copy costs less than a layer that gathers them."""
    made, weights, found = _Makers(graph.node), {each.name for each in graph.initializer}, set[str]()
    for node in graph.node:
        is_product = node.op_type == "MatMul" and node.input[1] in weights
        if is_product or node.op_type == "LayerNormalization":
            moved = made.before(rows := node.input[0], "Reshape")
            is_shuffled = moved != rows and made.source(moved, "Concat", "Transpose")
            if moved not in stored and (is_shuffled or (is_product and made.source(moved, "Concat"))):
                found.add(rows)
    return found


def between_products(nodes: Nodes) -> set[str]:
    """The first of two products that are added, as parallel branches are. What has more readers is stored anyway."""
    readers, tails, stored = Counter(name for node in nodes for name in node.input), set[str](), set[str]()
    for node in nodes:
        own = [name for name in node.input if name in tails and readers[name] == 1]
        if node.op_type in ("Gemm", "MatMul") or (own and node.op_type in ELEMENTWISE | {"Cast", "Reshape"}):
            tails.update(node.output)
        stored.update(own[:-1] if node.op_type == "Add" else ())
    return stored


def ends_of_kernels(graph: onnx.GraphProto, stored: set[str]) -> set[str]:
    """With those that are `stored` already."""
    stored = stored | around_convolutions(graph.node) | around_attention(graph.node) | between_products(graph.node)
    return stored | before_layers(graph, stored)


def channels_last(graph: onnx.GraphProto) -> set[str]:
    """The images and weights of 16-bit convolutions. Tensor cores want 16 bytes along the sum at a time."""
    weights = {each.name for each in graph.initializer if each.data_type in HALVES and len(each.dims) == 4}
    made = {name for node in graph.node for name in node.output}  # a model's inputs keep their layout
    pairs = (node.input[:2] for node in graph.node if node.op_type == "Conv")
    found = {name for image, weight in pairs if image in made and weight in weights for name in (image, weight)}
    return found | around_convolutions(graph.node) if found else found


def following_weights(graph: onnx.GraphProto) -> set[str]:
    """The values that would change with a weight. A branch or a gradient may read any."""
    found = {each.name for each in graph.initializer if each.data_type != onnx.TensorProto.INT64}
    for node in graph.node:
        reads_one = node.op_type not in ("Shape", "Size") and not found.isdisjoint(node.input)
        found.update(node.output if reads_one or node.op_type in ("Gradient", "If") else ())
    return found
