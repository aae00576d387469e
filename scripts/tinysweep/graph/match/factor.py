"""Reads one factor of a product: a load, or an elementwise expression of loads, and the padding around it."""

from dataclasses import dataclass

from tinysweep.core.dtypes import DTYPES, FLOATS, DtypeName
from tinysweep.core.problem import Step
from tinysweep.graph.ast import Ast, is_float
from tinysweep.graph.axes import Unmatched
from tinysweep.graph.match.steps import Translation


@dataclass(frozen=True)
class ProductFactor:
    loads: tuple[int, ...]  # each one's INDEX
    steps: tuple[Step, ...]
    dtype: DtypeName  # the narrowest float that holds its values exactly
    is_computed: bool
    masks: tuple[tuple[int, bool], ...]  # the value that each condition must have for it not to be zero


def is_padding(ast: Ast, place: int) -> bool:
    node = ast.nodes[place]
    if node.op != "WHERE" or 0 not in map(ast.constant, node.src[1:]):
        return False
    return all(ast.nodes[source].op != "INDEX" for source in ast.upstream(node.src[:1]))


def _narrowest(types: list[str]) -> DtypeName:
    """`types` are those that a value is cast through, the last first."""
    for name in types:
        if name in FLOATS and FLOATS[name].rounding:
            return FLOATS[name].name
    return "float16" if types[-1] in DTYPES and DTYPES[types[-1]].bytes == 1 else "float32"


def read_factor(ast: Ast, root: int, dtype: str) -> ProductFactor:
    """`dtype` is the product's."""
    masks, skipped, types, place = [], [], [dtype], root
    while True:
        node = ast.nodes[place]
        types.append(node.dtype)
        if is_padding(ast, place):
            holds = ast.constant(node.src[2]) == 0
            masks.append((node.src[0], holds))
            skipped.append((place, place := node.src[1 if holds else 2]))
        elif node.op == "CAST" and is_float(node.dtype):
            place = node.src[0]
        else:
            break
    translation = Translation(ast, "a factor", skipped)
    translation.value(root, dtype)
    if not (loads := tuple(translation.loads)):
        raise Unmatched("it is not one sum of products")
    is_computed = bool(translation.steps) or ast.nodes[loads[0]].dtype not in FLOATS
    stored = _narrowest(types)
    return ProductFactor(loads, translation.stored_as(stored), stored, is_computed, tuple(masks))
