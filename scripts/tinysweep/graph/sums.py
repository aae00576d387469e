"""Reductions in float64, with a bound that admits any honest order of summation.

With S the sum of the terms' magnitudes and u half an ulp, a sum of n terms may be off by the larger of
  - (2 sqrt(n) + 4) u S, which random roundings stay within, but no more than START times the largest sum;
  - MARGIN times what sequential and strided sums in the kernel's own precision really lose on a sample of the rows,
    or on its own row if that is level.
Products that are rounded to a narrower type than their sum add a random walk of their own, or its measured bias.
Small whole numbers sum exactly in every order, so they get no allowance at all.
"""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import pairwise
from math import sqrt

import numpy as np

from tinysweep.graph import forks
from tinysweep.graph.ast import is_float, numpy_dtype
from tinysweep.graph.bounded import (
    Array,
    Bounded,
    epsilon,
    largest,
    magnitude,
    nearest,
    reaching,
    rounded,
    sized,
    total,
)
from tinysweep.graph.pieces import by_rows, in_pieces

START = 168  # in units of u: 1e-5 for float32
MARGIN = 4
LANES = (1, 2, 4, 8, 32)
SAMPLED_TERMS = 1 << 18
LEVEL = 0.9  # the squared mean of a level row's terms, over their mean square
LONG = 32  # terms, up to which even those stay within the bound for random roundings
WIDE = 128  # sums, from which one step of them all is faster than NumPy's `cumsum` of each
THREADS, THREAD_PRODUCTS = 4, 1 << 27


def _is_whole(x: Bounded) -> bool:
    corner = x.value[..., :8]
    quick = x.error is None and (np.rint(corner) == corner).all()
    return bool(quick and (np.rint(x.value) == x.value).all())


def _running(terms: Array) -> Array:
    """Sums down each column, in place."""
    if terms.shape[1] < WIDE:
        return np.cumsum(terms, axis=0, out=terms)
    for above, row in pairwise(terms):
        np.add(above, row, row)
    return terms


def _losses(terms: Array, dtype: str) -> Array:
    """The most that an honest running sum of each row is ever off by."""
    count, width = terms.shape
    columns = np.zeros((width + -width % LANES[-1], count))
    columns[:width] = terms.T
    narrow, worst = columns.astype(numpy_dtype(dtype)), np.zeros(count)
    for lanes in LANES if count else ():
        drift = _running(columns.reshape(-1, lanes * count).copy())
        drift -= _running(narrow.reshape(drift.shape).copy())
        worst = np.maximum(worst, np.abs(drift, out=drift).max(axis=0).reshape(lanes, count).sum(axis=0))
    return worst


def _level_losses(terms: Array, dtype: str) -> Array:
    """Terms that are all alike, as a dead channel's, round the same way each time. A sample of rows may miss those."""
    is_level = terms.sum(axis=1) ** 2 > LEVEL * terms.shape[1] * np.einsum("ij,ij->i", terms, terms)
    lost = np.zeros(len(terms))
    lost[is_level] = _losses(terms[is_level], dtype)
    return np.where(np.isfinite(lost), lost, 0)


def _sample(sums: int, count: int) -> Array:
    return np.random.default_rng(0).choice(sums, min(sums, max(1, SAMPLED_TERMS // count)), replace=False)


def _allowance(value: Array, sampled: Array, dtype: str) -> Callable[[Array], Array]:
    """As a function of S."""
    unit = epsilon(dtype) / 2
    loss = sized(_losses(sampled, dtype) / np.abs(sampled).sum(axis=1))[1]
    random, seen = (2 * sqrt(sampled.shape[1]) + 4) * unit, MARGIN * max(unit, loss)
    most = START * unit * largest(value)
    return lambda size: np.maximum(np.minimum(random * size, most), seen * size)


def _narrow_products(sampled: Array, dtype: str) -> Callable[[Array, Array], Array]:
    """As a function of S, and of the sum of the terms' squares."""
    lost = by_rows(lambda terms: (nearest(terms, dtype)[0] - terms).sum(axis=1) / np.abs(terms).sum(axis=1), sampled)
    unit, bias = epsilon(dtype) / 2, sized(lost)[1]
    return lambda size, squares: np.maximum(unit * np.minimum(size, 3 * np.sqrt(squares)), 2 * bias * size)


def _finish(value: Array, error: Array | None, dtype: str) -> Bounded:
    if error is not None and np.isnan(error).any():
        error = np.where(np.isnan(error), np.inf, error)
    return rounded(value, error, dtype)


def reduce_rows(op: str, terms: Bounded, dtype: str) -> Bounded:
    """Reduces the last axis of a matrix."""
    value, error = terms
    if op == "MAX":
        top = value.max(axis=1)
        if error is not None:
            error = by_rows(lambda *rows: reaching(*rows).max(axis=1), value, error, top[:, None])
        if is_float(dtype) and np.isnan(top).any():
            error = total(error, np.where(np.isnan(top), np.inf, 0))
        return Bounded(top, error)
    if op == "MUL":
        product = value.prod(axis=1, dtype=value.dtype)
        relative = None if error is None else np.where(error > 0, error / magnitude(value), 0).sum(axis=1)
        if is_float(dtype):
            relative = total(relative, np.asarray(value.shape[1] * epsilon(dtype)))
        error = None if relative is None else np.where(np.isinf(relative), np.inf, relative * magnitude(product))
        return _finish(product, error, dtype) if is_float(dtype) else Bounded(product, error)
    result, error = value.sum(axis=1, dtype=value.dtype), None if error is None else error.sum(axis=1)
    if not is_float(dtype):
        return Bounded(result, error)
    size = by_rows(lambda rows: magnitude(rows).sum(axis=1), value)
    if not (_is_whole(terms) and size.max() <= 2 / epsilon(dtype)):
        own = MARGIN * by_rows(partial(_level_losses, dtype=dtype), value) if value.shape[1] > LONG else 0
        error = total(error, np.maximum(own, _allowance(result, value[_sample(*value.shape)], dtype)(size)))
    return _finish(result, error, dtype)


def times(left: Array, right: Array) -> Array:
    """left[batch, m, k] times right[batch, n, k], through BLAS."""
    (batch, m, _), n = left.shape, right.shape[1]
    out, right = np.empty((batch, m, n), np.result_type(left, right)), right.swapaxes(1, 2)
    if (threads := min(THREADS, forks.cores() // 2, m, left.size * n // THREAD_PRODUCTS)) < 2:
        return np.matmul(left, right, out)
    parts = np.array_split(left, threads, 1), [right] * threads, np.array_split(out, threads, 1)
    with ThreadPoolExecutor(threads, initializer=lambda: np.seterr(all="ignore")) as pool:
        list(pool.map(np.matmul, *parts))
    return out


def contract(a: Bounded, b: Bounded, product_dtype: str, dtype: str) -> Bounded:
    """`times`, with its bound."""
    (size_a, top_a), (size_b, top_b) = sized(a.value), sized(b.value)
    count, top = a.value.shape[2], top_a * top_b
    error = total(
        None if a.error is None else times(a.error, size_b if b.error is None else size_b + b.error),
        None if b.error is None else times(size_a, b.error),
    )
    if not is_float(dtype):
        wide = np.float64 if top * count < 2**53 else np.int64
        whole = times(a.value.astype(wide), b.value.astype(wide)).astype(np.int64).astype(numpy_dtype(dtype))
        return Bounded(whole, None if error is None else np.where(np.isnan(error), np.inf, error))
    value = times(a.value, b.value)
    if top <= 2 / epsilon(product_dtype) and top * count <= 2 / epsilon(dtype) and _is_whole(a) and _is_whole(b):
        return in_pieces(lambda x: _finish(x.value, None, dtype), Bounded(value))
    batch, m, n = np.unravel_index(_sample(value.size, count), value.shape)
    sampled, size = a.value[batch, m] * b.value[batch, n], times(size_a, size_b)
    allowance, squares = _allowance(value, sampled, dtype), None
    if epsilon(product_dtype) > epsilon(dtype):
        narrow = _narrow_products(sampled, product_dtype)
        squares = times(np.square(size_a, out=size_a), np.square(size_b, out=size_b))

    def finish(x: Bounded, sizes: Bounded) -> Bounded:
        products = None if sizes.error is None else narrow(sizes.value, sizes.error)
        return _finish(x.value, total(x.error, products, allowance(sizes.value)), dtype)

    return in_pieces(finish, Bounded(value, error), Bounded(size, squares))
