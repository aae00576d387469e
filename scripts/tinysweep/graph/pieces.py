"""Elementwise work on large arrays, in pieces that stay in the cache: a pass over memory costs ten times as much."""

from collections.abc import Callable, Iterator, Sequence
from itertools import product
from math import prod

import numpy as np

from tinysweep.graph.bounded import Array, Bounded

PIECE = 1 << 14  # elements


def is_large(shape: Sequence[int]) -> bool:
    return prod(shape) > 2 * PIECE


def pieces_of(shape: Sequence[int]) -> Iterator[tuple[slice, ...]]:
    cuts, room = list[list[slice]](), PIECE
    for size in reversed(shape):
        step = -(-size // max(1, round(size / max(1, room))))
        cuts.insert(0, [slice(start, start + step) for start in range(0, size, step)])
        room //= size
    return product(*cuts)


def in_pieces(function: Callable[..., Bounded], *operands: Bounded) -> Bounded:
    """`function(*operands)`, where they broadcast against one another."""
    shape = np.broadcast_shapes(*(array.shape for each in operands for array in each if array is not None))
    if not is_large(shape):
        return function(*operands)

    def cut(array: Array, piece: Sequence[slice]) -> Array:
        own = zip(array.shape, piece[len(piece) - array.ndim :], strict=True)
        return array[tuple([part if size > 1 else slice(None) for size, part in own])] if array.ndim else array

    values = errors = None
    for piece in pieces_of(shape):
        value, error = function(*[Bounded(cut(v, piece), e if e is None else cut(e, piece)) for v, e in operands])
        values = np.empty(shape, value.dtype) if values is None else values
        values[piece] = value
        if error is not None:
            errors = np.zeros(shape) if errors is None else errors
            errors[piece] = error
    assert values is not None
    return Bounded(values, errors)


def by_rows(function: Callable[..., Array], *matrices: Array) -> Array:
    """`function(*matrices)`, which gives a value for each row."""
    count, width = matrices[0].shape
    step = max(1, 2 * PIECE // max(1, width))
    return np.concatenate([function(*(each[n : n + step] for each in matrices)) for n in range(0, count, step)])
