"""Reads a kernel with at most one reduction, whatever its addresses: a pooling, a resize, a concatenation."""

from collections.abc import Collection, Mapping, Sequence

from tinysweep.core.dtypes import FLOATS
from tinysweep.core.indexed import Scatter, ScatterKernel
from tinysweep.core.problem import RowOp
from tinysweep.graph.ast import Ast
from tinysweep.graph.axes import SampledAxes, Unmatched
from tinysweep.graph.match.formula import Counter, flat
from tinysweep.graph.match.gathers import Gathering, Reach, scatter
from tinysweep.graph.match.phases import unmasked

FOLDS: dict[object, RowOp] = {"ADD": "sum", "MAX": "largest"}
MOST_ELEMENTS = 1 << 28  # in a buffer or a matrix: addresses are int32, and the matrices are scratch
Digits = Mapping[int, Sequence[Counter]]


def loops_of(ast: Ast, *reduces: int) -> list[int]:
    return sorted(ast.upstream(s for place in reduces for s in ast.nodes[place].src[1:]) & set(ast.find("RANGE")))


def digits_of(ast: Ast) -> Digits:
    """The counters of each RANGE, the slowest first. It also declines what no Scatter can do."""
    if len(ast.find("STORE")) != 1 or ast.in_place:
        raise Unmatched("it has several stores, or works in place")
    if (dtype := ast.buffers[ast.outputs[0]].dtype) not in FLOATS:
        raise Unmatched(f"it stores {dtype}")
    for node in (ast.nodes[place] for place in ast.find("REDUCE")):
        if (node.arg, node.dtype) != ("ADD", "float32") and not (node.arg == "MAX" and node.dtype in FLOATS):
            raise Unmatched(f"it reduces by {node.arg} in {node.dtype}")
    if max(buffer.size for buffer in ast.buffers) > MOST_ELEMENTS or not all(map(ast.extent, ast.find("RANGE"))):
        raise Unmatched("it is too large to gather, or a loop has no fixed length")
    digits: dict[int, list[Counter]] = {place: [] for place in ast.find("RANGE")}
    for axis in reversed(SampledAxes(ast).axes):
        digits[axis.range].append(Counter(f"{axis.range}:{axis.scale}", axis.size))
    return digits


def stored(
    ast: Ast, digits: Digits, constants: Collection[int], fold: int | None, given: Mapping[int, Reach]
) -> Scatter:
    """The kernel's output. `fold` is the REDUCE that is left, and `given` has the nodes that are loaded instead."""
    ranges = {place: flat(own) for place, own in digits.items()}
    target, result = ast.nodes[ast.find("STORE")[0]].src
    value, terms = (Gathering(ast, "its epilogue" if given else "it", ranges, constants) for _ in range(2))
    reader = value if fold is None else terms
    reader.names |= {place: reader.load(reach) for place, reach in given.items()}
    if fold is None:
        value.finish(result, ast.nodes[target].dtype)
        return scatter(value, value.reach(target))
    node, value.names[fold] = ast.nodes[fold], "acc"
    term, masks = unmasked(ast, node.src[0]) if node.arg == "ADD" else (node.src[0], ())
    terms.finish(term, node.dtype, terms.truths(masks))
    value.finish(result, ast.nodes[target].dtype)
    taps = [digit for place in loops_of(ast, fold) for digit in digits[place]]
    return scatter(value, value.reach(target), terms, taps, FOLDS[node.arg])


def match_scattered(ast: Ast) -> ScatterKernel:
    """Raises Unmatched with the reason."""
    if len(reduces := ast.find("REDUCE")) > 1:
        raise Unmatched("it has several sums")
    return ScatterKernel(scatter=stored(ast, digits_of(ast), (), next(iter(reduces), None), {}))
