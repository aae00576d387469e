"""Turns index expressions into strides. tinygrad simplifies them in many ways, so they are sampled, not parsed."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from tinysweep.graph.ast import Ast
from tinysweep.graph.bounded import Array
from tinysweep.graph.evaluate import Evaluation

SAMPLES = 2048


class Unmatched(Exception):
    """The kernel is not one that a family or a peer computes. The message says why."""


@dataclass(frozen=True)
class Digit:
    """A RANGE, or one digit of it where the kernel divides it: the range's value is the sum of axis × scale."""

    range: int
    scale: int
    size: int


class SampledAxes:
    """A kernel's axes, and points spread over them, many on the edges where masks bite."""

    def __init__(self, ast: Ast) -> None:
        self._ast = ast
        self.axes = [axis for place in ast.find("RANGE") for axis in self._digits(place)]
        rng = np.random.default_rng(0)
        sizes = np.array([axis.size for axis in self.axes], np.int64)
        edges = rng.integers(0, 2, (SAMPLES, len(sizes))) * (sizes - 1)
        self.points = np.where(rng.random(edges.shape) < 0.3, edges, rng.integers(0, sizes, edges.shape))

    def _digits(self, place: int) -> list[Digit]:
        ast, size = self._ast, self._ast.extent(place)
        divisors = {
            int(ast.constant(node.src[1]) or 1)
            for node in ast.nodes
            if node.op in ("FLOORDIV", "FLOORMOD", "CDIV", "CMOD") and node.src[0] == place
        }
        cuts = [1]
        for divisor in sorted(divisors):
            if 1 < divisor < size and size % divisor == 0 and divisor % cuts[-1] == 0:
                cuts.append(divisor)
        return [Digit(place, low, high // low) for low, high in pairwise([*cuts, size]) if high > low]

    def at(self, place: int, points: Array) -> Array:
        """An index or a mask, at each point."""
        if any(self._ast.nodes[source].op == "INDEX" for source in self._ast.upstream([place])):
            raise Unmatched("an address or a mask depends on data")
        return np.broadcast_to(Evaluation(self._ast, (), self.ranges(points))(place).value, len(points))

    def ranges(self, points: Array) -> dict[int, Array]:
        ranges = {loop: np.zeros(len(points), np.int64) for loop in self._ast.find("RANGE")}
        for column, axis in enumerate(self.axes):
            ranges[axis.range] += points[:, column] * axis.scale
        return ranges

    def strides(self, index: int) -> tuple[list[int], int]:
        """An INDEX's stride on each axis and its offset, which hold wherever it is not masked."""
        addresses = self.at(self._ast.nodes[index].src[1], self.points)
        strides, offset = self.fit(addresses, addresses >= 0)
        if min(strides, default=0) < 0:
            raise Unmatched("an operand is flipped")
        return strides, offset

    def fit(self, values: Array, known: Array | slice = slice(None)) -> tuple[list[int], int]:
        """The strides and the offset that give these values, at the points where they are known."""
        terms = np.column_stack([self.points, np.ones(SAMPLES, np.int64)])[known]
        fit = np.rint(np.linalg.lstsq(terms.astype(float), values[known].astype(float))[0]).astype(np.int64)
        if not len(terms) or (terms @ fit != values[known]).any():
            raise Unmatched("an operand is not a strided view")
        return fit[:-1].tolist(), int(fit[-1])
