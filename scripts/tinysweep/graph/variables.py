"""A kernel with a variable at one of its values, and the values at which it is checked."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from tinysweep.graph.ast import VARIABLE, Ast, Node, is_float
from tinysweep.graph.evaluate import Evaluation

BORDERS = (7, 8, 15, 16, 63, 64, 65)  # from the least value: where a vector or a tile ends


@lru_cache(maxsize=1024)
def fixed_at(ast: Ast, value: int | None) -> Ast:
    """Whole numbers that follow from the variable become constants. Its buffer stays, and is no longer read."""
    if not ast.variable or value is None:
        return ast
    values = Evaluation(ast, [np.array([value], VARIABLE.dtype)] * len(ast.buffers), {})
    nodes, folded = list(ast.nodes), set[int]()
    for place, node in enumerate(ast.nodes):
        is_known = all(nodes[source].op == "CONST" for source in node.src) and not folded.isdisjoint(node.src)
        if node.op == "VARIABLE" or (is_known and node.op != "RANGE" and not is_float(node.dtype)):
            nodes[place] = Node("CONST", node.dtype, arg=values(place).value.item())
            folded.add(place)
    return Ast(nodes=tuple(nodes), buffers=ast.buffers)


def checked_values(asts: Sequence[Ast], least: int, most: int) -> list[int]:
    """The ends, the borders of tiles and odd values, but for those at which a loop is empty."""
    inner = (*(least + border for border in BORDERS), least + 1, (least + most) // 2 | 1, most - 1)

    def has_work(value: int) -> bool:
        fixed = [fixed_at(ast, value) for ast in asts]
        return all(ast.extent(loop) > 0 for ast in fixed for loop in ast.find("RANGE"))

    return sorted(filter(has_work, {least, most, *(value for value in inner if least < value < most)}))
