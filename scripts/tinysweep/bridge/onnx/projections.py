"""Joins attention's projections of one input, such as Q, K and V, into one product. Each sum stays as it was."""

from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

import numpy as np
import onnx
from onnx.helper import make_node
from onnx.numpy_helper import from_array

from tinysweep.bridge.onnx.graph import values_of


class Projection(NamedTuple):
    product: onnx.NodeProto
    last: onnx.NodeProto  # that adds the bias, or the product again
    weight: onnx.TensorProto
    bias: onnx.TensorProto | None


def _projections(graph: onnx.GraphProto) -> list[list[Projection]]:
    """In groups that share an input."""
    given = {value.name for value in graph.input}  # a caller may replace these
    weights = {each.name: each for each in graph.initializer if each.name not in given}
    readers, results = defaultdict[str, list[onnx.NodeProto]](list), {value.name for value in graph.output}
    for node in graph.node:
        for name in node.input:
            readers[name].append(node)
        if node.op_type == "Identity" and node.input[0] in weights:  # exporters store equal weights once
            weights[node.output[0]] = weights[node.input[0]]

    def is_split(name: str, steps: tuple[str, ...] = ("Reshape", "Transpose")) -> bool:
        """Into heads, perhaps after a scale."""
        later = (
            (node, steps[node.op_type == steps[0] :]) for node in readers[name] if node.op_type in (steps[0], "Mul")
        )
        return any(not rest or is_split(node.output[0], rest) for node, rest in later)

    groups = defaultdict[str, list[Projection]](list)
    for node in (node for node in graph.node if node.op_type == "MatMul" and not node.domain):
        if (weight := weights.get(node.input[1])) is None or len(weight.dims) != 2:
            continue
        found, after = Projection(node, node, weight, None), readers[node.output[0]]
        if [each.op_type for each in after] == ["Add"] and node.output[0] not in results:
            biases = (weights[name] for name in after[0].input if name in weights)
            found = next((Projection(node, after[0], weight, b) for b in biases if b.dims == weight.dims[1:]), found)
        if is_split(found.last.output[0]):
            groups[node.input[0]].append(found)
    return [group for group in groups.values() if len(group) > 1]


def join_projections(graph: onnx.GraphProto, path: Path) -> set[str]:
    """Gives the joined results, of which each projection is then a slice."""
    if any(node.op_type in ("Gradient", "If") for node in graph.node):
        return set()  # these may use any weight as it is
    replaced, joined, spare = dict[str, list[onnx.NodeProto]](), set[str](), set[str]()
    for group in _projections(graph):
        first, weights = group[0].product, [values_of(each.weight, path) for each in group]
        stem = result = f"{first.output[0]} joined"
        graph.initializer.append(from_array(np.hstack(weights), f"{stem} weight"))
        nodes = [make_node("MatMul", [first.input[0], f"{stem} weight"], [stem], first.name)]
        if any(each.bias for each in group):
            pairs = zip(group, weights, strict=True)
            biases = [values_of(each.bias, path) if each.bias else np.zeros_like(weight[0]) for each, weight in pairs]
            graph.initializer.append(from_array(np.hstack(biases), f"{stem} bias"))
            nodes.append(make_node("Add", [stem, f"{stem} bias"], [result := f"{stem} sum"], first.name))
        parts, sizes = [each.last.output[0] for each in group], [weight.shape[1] for weight in weights]
        nodes.append(make_node("Split", [result], parts, first.name, axis=-1, split=sizes))
        replaced |= {node.output[0]: [] for each in group for node in (each.product, each.last)}
        replaced[first.output[0]] = nodes
        joined.add(result)
        spare |= {tensor.name for each in group for tensor in (each.weight, each.bias) if tensor}
    if joined:
        kept = [new for node in graph.node for new in replaced.get(next(iter(node.output), ""), [node])]
        spare -= {name for node in kept for name in node.input} | {value.name for value in graph.output}
        del graph.node[:]
        graph.node.extend(kept)
        for place in reversed([place for place, each in enumerate(graph.initializer) if each.name in spare]):
            del graph.initializer[place]
    return joined
