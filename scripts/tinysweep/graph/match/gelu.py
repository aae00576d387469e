"""Finds GELU in its form with erf, which tinygrad spells in some thirty steps. It is known by its values.

The families compute it in one step, within 2e-7 times its argument.
"""

from collections.abc import Iterator
from math import erf, sqrt

import numpy as np

from tinysweep.graph.ast import Ast, float_info
from tinysweep.graph.evaluate import Evaluation

PROBES = np.concatenate([np.linspace(-9, 9, 181), [-6e4, -300, -40, 40, 300, 6e4]])
GELU = np.array([x * (1 + erf(x / sqrt(2))) / 2 for x in PROBES])
FEWEST_NODES, MOST_NODES = 20, 60
TOLERANCE = 1e-6  # tinygrad's erf is within this; the form with tanh is not


def _arguments(ast: Ast, place: int) -> Iterator[int]:
    """The nodes that this one is a function of, each alone."""
    frontier = {place}
    for count in range(MOST_NODES):
        frontier.remove(latest := max(frontier))
        if ast.nodes[latest].op in ("INDEX", "REDUCE", "RANGE"):
            return
        frontier |= {source for source in ast.nodes[latest].src if ast.nodes[source].op != "CONST"}
        if not frontier:
            return
        if len(frontier) == 1 and count >= FEWEST_NODES:
            yield from frontier


def as_gelu(ast: Ast, place: int) -> tuple[int, float] | None:
    """The node x and the scale, if this one is scale × gelu(x)."""
    node = ast.nodes[place]
    if node.op != "MUL" or (node.dtype == "float16" and any(ast.nodes[each].op == "CONST" for each in node.src)):
        return None  # what is scaled down may have overflowed
    for argument in _arguments(ast, place):
        values = Evaluation(ast, (), {argument: PROBES})(place).value
        for scale in (1.0, 2.0):  # tinygrad moves the half to the end of a longer product
            wanted = np.where(scale * GELU > float(float_info(node.dtype).max), np.inf, GELU)
            if np.allclose(values / scale, wanted, rtol=TOLERANCE, atol=TOLERANCE):
                return argument, scale
    return None
