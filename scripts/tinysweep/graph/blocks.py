"""Finds GGUF's quantised weights in an AST, however it unpacks them, by what it makes of random blocks."""

from contextlib import suppress
from functools import partial

import numpy as np

from tinysweep.core.linear import QUANTISED
from tinysweep.graph.ast import Ast, Node, add_index_node
from tinysweep.graph.axes import SampledAxes, Unmatched
from tinysweep.graph.bounded import Array
from tinysweep.graph.evaluate import Evaluation
from tinysweep.graph.quantised import dequantised

PROBES = 6  # blocks, whose values together tell a block's elements apart
FINITE = 0xBF  # without this bit, a float16 is below 2


def _elements(ast: Ast, place: int, loads: list[int], name: str, space: SampledAxes) -> Array:
    """Which weight the node is at each point. Raises Unmatched."""
    blocks, size = QUANTISED[name], ast.buffers[ast.slot(loads[0])].size
    numbers = np.array([space.at(ast.nodes[load].src[1], space.points) for load in loads]) // blocks.bytes
    number = numbers.max(axis=0)
    if size % blocks.bytes or ((numbers != number) & (numbers >= 0)).any():
        raise Unmatched("it reads several blocks")
    rng, fits = np.random.default_rng(0), np.ones((len(number), blocks.size), bool)
    for probe in range(PROBES):
        block = rng.integers(0, 256, blocks.bytes, np.uint8) & (FINITE if probe % 2 else 0xFB)
        data = np.tile(block, size // blocks.bytes)
        got = Evaluation(ast, [data] * len(ast.buffers), space.ranges(space.points))(place).value
        wanted = dequantised(block, name)
        fits &= np.abs(got[:, None] - wanted) <= 1e-6 * np.abs(wanted).max()
    if (fits.sum(axis=1) != 1).any():
        raise Unmatched("it gives other values")
    return np.asarray(number * blocks.size + fits.argmax(axis=1))


def _address(nodes: list[Node], space: SampledAxes, strides: list[int], offset: int) -> int:
    """Adds its nodes, and gives its place."""
    added = partial(add_index_node, nodes)
    total, pairs = added("CONST", arg=offset), list(zip(space.axes, strides, strict=True))
    for axis, stride in pairs:
        own = [(other, step) for other, step in pairs if other.range == axis.range]
        value = axis.range
        if any(step != other.scale * own[0][1] for other, step in own):
            value = added("FLOORDIV", value, added("CONST", arg=axis.scale))
            value = added("FLOORMOD", value, added("CONST", arg=axis.size))
        elif axis.scale > 1:  # the whole range moves evenly
            continue
        total = added("ADD", total, added("MUL", value, added("CONST", arg=stride))) if stride else total
    return total


def _replaced(ast: Ast, place: int, load: int, name: str, space: SampledAxes, elements: Array) -> Ast:
    nodes = list(ast.nodes)
    nodes[place] = Node("INDEX", "float32", (nodes[load].src[0], _address(nodes, space, *space.fit(elements))), name)
    return Ast(nodes=tuple(nodes), buffers=ast.buffers).reached_from(len(ast.nodes) - 1)


def with_blocks_named(ast: Ast) -> Ast:
    """Each dequantisation becomes one INDEX of a weight, whose `arg` names the format."""
    scales = {p for p in ast.find("BITCAST") if ast.nodes[p].dtype == "float16"}
    if not scales or ast.variable:
        return ast
    for place in reversed(range(min(scales), len(ast.nodes))):
        above = ast.upstream([place]) if ast.nodes[place][:2] in (("MUL", "float32"), ("ADD", "float32")) else set()
        loads = [each for each in above if ast.nodes[each].op == "INDEX"]
        is_bytes = len({ast.slot(each) for each in loads}) == 1 and ast.nodes[loads[0]].dtype == "uint8"
        if not is_bytes or scales.isdisjoint(above) or not above.isdisjoint(ast.find("REDUCE")):
            continue
        space = SampledAxes(ast)
        for name in QUANTISED:
            with suppress(Unmatched):
                elements = _elements(ast, place, loads, name, space)
                return with_blocks_named(_replaced(ast, place, loads[0], name, space, elements))
    return ast
