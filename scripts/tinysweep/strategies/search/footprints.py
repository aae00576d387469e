"""How much memory a tile of the loops touches."""

from typing import NamedTuple

import numpy as np

from tinysweep.strategies.search.tilings import Floats, Ints


class Footprint(NamedTuple):
    run: Floats  # elements that lie together
    rows: Floats  # how many such runs
    pitch: Ints  # the least step between two of them, or 0

    def lines(self, line: int) -> Floats:
        lines: Floats = self.rows * np.ceil(self.run / line)
        return lines


def footprint(strides: Ints, extents: Ints) -> Footprint:
    """Axes that overlap, as a window does with its neighbour, are counted once."""
    count = len(extents)
    step, length = np.ones(count, np.int64), np.ones(count)  # of the level that is still growing
    run, rows, pitch = np.zeros(count), np.ones(count), np.zeros(count, np.int64)
    for place in np.argsort(strides)[(strides == 0).sum() :]:
        stride, extent = strides[place], extents[:, place]
        apart = (extent > 1) & (stride > np.maximum(step * length, 4))
        rows = np.where(apart & (run > 0), rows * length, rows)
        pitch, run = np.where(apart & (run == 0), stride, pitch), np.where(apart & (run == 0), length, run)
        length = np.where(apart, extent, length + stride / step * (extent - 1))
        step = np.where(apart, stride, step)
    return Footprint(np.where(run > 0, run, length), np.where(run > 0, rows * length, 1), pitch)


def elements(strides: Ints, extents: Ints) -> Floats:
    """How many distinct ones. tinygrad loads each of them once."""
    tile = footprint(strides, extents)
    count: Floats = np.minimum(tile.run * tile.rows, extents[:, strides > 0].prod(1))
    return count
