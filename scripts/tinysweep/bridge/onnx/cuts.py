"""What to store around a convolution. tinygrad would fuse it with its neighbours, beyond what its family takes."""

from collections.abc import Sequence
from math import prod

import onnx

CONVOLUTIONS = frozenset({"Conv", "ConvTranspose"})
POOLS = frozenset({"AveragePool", "GlobalAveragePool", "GlobalMaxPool", "MaxPool", "ReduceMax", "ReduceMean"})
MOVING = frozenset({"Concat", "Resize", "Upsample"})
ELEMENTWISE = {"Add", "BatchNormalization", "Clip", "Div", "Elu", "Erf", "Gelu", "HardSigmoid", "HardSwish"}
ELEMENTWISE |= {"LeakyRelu", "Mul", "PRelu", "Relu", "Sigmoid", "Sub", "Tanh"}


def cuts(nodes: Sequence[onnx.NodeProto]) -> set[str]:
    """Values to store, so that each convolution has a kernel to itself and its elementwise tail."""
    read_by_convolutions = {node.input[0] for node in nodes if node.op_type in CONVOLUTIONS}  # these are stored anyway
    moved = {name for node in nodes if node.op_type in MOVING for name in node.output}
    sources: dict[str, str] = {}  # for each value that is not stored: the convolution whose tail it is
    stored: set[str] = set()
    for node in nodes:
        tails = [name for name in node.input if name in sources and name not in read_by_convolutions | stored]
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
