"""Evaluations that track no bounds. Run through a whole model, they show how far honest runs of it drift apart."""

from collections.abc import Mapping, Sequence
from math import sqrt

import numpy as np

from tinysweep.graph import sums
from tinysweep.graph.ast import Ast, float_info, is_float, numpy_dtype
from tinysweep.graph.bounded import Array, Bounded, epsilon, is_exact, nearest
from tinysweep.graph.evaluate import Evaluation
from tinysweep.graph.pieces import in_pieces

WIDE_ULPS = 4  # float32 and float64 can afford to lean further, which finds the values that are close to a tie


class Drifting(Evaluation):
    """With a `lean` of 0, plain float64. With 1 or -1, every result is rounded to its own type, and badly.

    Which way it goes follows from its last bit, so a value that is computed twice still equals itself.
    """

    def __init__(self, ast: Ast, buffers: Sequence[Array], ranges: Mapping[int, Array], lean: int) -> None:
        super().__init__(ast, buffers, ranges)
        self._lean = lean
        self.rounding, self.reduce_rows, self.contract = self._round, self._reduce_rows, self._contract

    def _moved(self, value: Array, dtype: str, share: float) -> Bounded:
        value, largest = np.asarray(value, np.float64), float(float_info(dtype).max)
        if not self._lean and -largest <= value.min() and value.max() <= largest:
            return Bounded(value)
        narrow, bits = nearest(value, dtype)
        if not self._lean:
            return Bounded(np.where(np.isinf(narrow), narrow, value))
        if share:
            factors = np.array([1 - self._lean * share, 1 + self._lean * share, 1, 1])
            exact = is_exact(value, narrow, dtype).view(np.uint8)
            choice = (bits.astype(np.uint8) & 1) + exact + exact
            narrow = nearest(np.asarray(value * factors.take(choice, mode="wrap")), dtype)[0]
        return Bounded(narrow)

    def _round(self, value: Array, error: Array | None, dtype: str, ulps: float) -> Bounded:
        ulps = 0 if ulps < 1 else WIDE_ULPS if numpy_dtype(dtype).itemsize >= 4 else 1  # casts round to nearest
        return self._moved(value, dtype, ulps * epsilon(dtype) / 2)

    def _reduce_rows(self, op: str, terms: Bounded, dtype: str) -> Bounded:
        if op == "MAX" or not is_float(dtype):
            return Bounded(sums.reduce_rows(op, terms, dtype).value)
        value = terms.value.prod(axis=1) if op == "MUL" else terms.value.sum(axis=1)
        return self._moved(value, dtype, sqrt(terms.value.shape[1]) * epsilon(dtype) / 2)

    def _contract(self, a: Bounded, b: Bounded, product_dtype: str, dtype: str) -> Bounded:
        if not is_float(dtype):
            return Bounded(sums.contract(a, b, product_dtype, dtype).value)
        share = max(sqrt(a.value.shape[2]) * epsilon(dtype), epsilon(product_dtype)) / 2
        return in_pieces(lambda x: self._moved(x.value, dtype, share), Bounded(sums.times(a.value, b.value)))
