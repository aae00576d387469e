"""Reductions in float64, with a bound that admits any honest order of summation.

With S the sum of the terms' magnitudes and u half an ulp, a sum of n terms may be off by the larger of
  - (2 sqrt(n) + 4) u S, which random roundings stay within, but no more than START times the largest sum;
  - MARGIN times what sequential and strided sums in the kernel's own precision really lose on this data.
Products that are rounded to a narrower type than their sum add a random walk of their own, or its measured bias.
Small whole numbers sum exactly in every order, so they get no allowance at all.
"""

from math import sqrt

import numpy as np

from tinysweep.graph.ast import is_float, numpy_dtype
from tinysweep.graph.bounded import Array, Bounded, epsilon, magnitude, rounded, total

START = 168  # in units of u: 1e-5 for float32
MARGIN = 4
LANES = (1, 2, 4, 8, 32)
SAMPLED_TERMS = 1 << 18


def _is_whole(x: Bounded) -> bool:
    corner = x.value[..., :8]
    quick = x.error is None and (np.rint(corner) == corner).all()
    return bool(quick and (np.rint(x.value) == x.value).all())


def _loss(terms: Array, dtype: str) -> float:
    """The most that an honest running sum of any row is ever off by, as a fraction of that row's S."""
    terms = terms[np.isfinite(terms).all(axis=1)]
    terms = np.pad(terms, ((0, 0), (0, -terms.shape[1] % LANES[-1])))
    size, worst = np.abs(terms).sum(axis=1), 0.0
    for lanes in LANES:
        steps = terms.reshape(len(terms), terms.shape[1] // lanes, lanes).transpose(0, 2, 1).copy()
        drift = np.cumsum(steps, axis=2)
        drift -= np.cumsum(steps.astype(numpy_dtype(dtype)), axis=2).astype(np.float64)
        worst = max(worst, float(magnitude(np.abs(drift, out=drift).max(axis=2).sum(axis=1) / size).max(initial=0)))
    return worst


def _sample(sums: int, count: int) -> Array:
    return np.random.default_rng(0).choice(sums, min(sums, max(1, SAMPLED_TERMS // count)), replace=False)


def _allowance(value: Array, size: Array, sampled: Array, dtype: str) -> Array:
    unit = epsilon(dtype) / 2
    random = np.minimum((2 * sqrt(sampled.shape[1]) + 4) * unit * size, START * unit * magnitude(value).max())
    return np.asarray(np.maximum(random, MARGIN * max(unit, _loss(sampled, dtype)) * size))


def _narrow_products(size: Array, squares: Array, sampled: Array, dtype: str) -> Array:
    lost = (sampled.astype(numpy_dtype(dtype)).astype(np.float64) - sampled).sum(axis=1)
    bias = float(magnitude(lost / np.abs(sampled).sum(axis=1)).max())
    return np.asarray(np.maximum(epsilon(dtype) / 2 * np.minimum(size, 3 * np.sqrt(squares)), 2 * bias * size))


def _finish(value: Array, error: Array | None, dtype: str) -> Bounded:
    return rounded(value, None if error is None else np.where(np.isnan(error), np.inf, error), dtype)


def reduce_rows(op: str, terms: Bounded, dtype: str) -> Bounded:
    """Reduces the last axis of a matrix."""
    value, error = terms
    if op == "MAX":
        top = value.max(axis=1)
        if error is not None:
            reach = np.where(value == top[:, None], error, error - (top[:, None].astype(np.float64) - value))
            error = np.fmax(reach, 0).max(axis=1)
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
    size = magnitude(value).sum(axis=1)
    if not (_is_whole(terms) and size.max() <= 2 / epsilon(dtype)):
        error = total(error, _allowance(result, size, value[_sample(*value.shape)], dtype))
    return _finish(result, error, dtype)


def contract(a: Bounded, b: Bounded, product_dtype: str, dtype: str) -> Bounded:
    """a[batch, m, k] times b[batch, n, k], through BLAS."""

    def times(left: Array, right: Array) -> Array:
        return np.asarray(left @ right.swapaxes(1, 2))

    count = a.value.shape[2]
    size_a, size_b = magnitude(a.value), magnitude(b.value)
    largest = float(size_a.max()) * float(size_b.max())
    error = total(
        None if a.error is None else times(a.error, size_b if b.error is None else size_b + b.error),
        None if b.error is None else times(size_a, b.error),
    )
    if not is_float(dtype):
        wide = np.float64 if largest * count < 2**53 else np.int64
        whole = times(a.value.astype(wide), b.value.astype(wide)).astype(np.int64).astype(numpy_dtype(dtype))
        return Bounded(whole, None if error is None else np.where(np.isnan(error), np.inf, error))
    value = times(a.value, b.value)
    if (
        _is_whole(a)
        and _is_whole(b)
        and largest <= 2 / epsilon(product_dtype)
        and largest * count <= 2 / epsilon(dtype)
    ):
        return _finish(value, None, dtype)
    batch, m, n = np.unravel_index(_sample(value.size, count), value.shape)
    sampled, size = a.value[batch, m] * b.value[batch, n], times(size_a, size_b)
    if epsilon(product_dtype) > epsilon(dtype):
        error = total(error, _narrow_products(size, times(size_a**2, size_b**2), sampled, product_dtype))
    return _finish(value, total(error, _allowance(value, size, sampled, dtype)), dtype)
