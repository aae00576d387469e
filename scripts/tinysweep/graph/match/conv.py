"""Reads a sum over windows of an image as a convolution."""

from collections.abc import Iterator, Sequence
from itertools import pairwise, permutations
from math import gcd
from typing import NamedTuple

import numpy as np

from tinysweep.core.problem import Conv, Operand
from tinysweep.graph.match.reading import OUT, SIDES, Loop, Reading, merged, seen_along


class Window(NamedTuple):
    """How an output axis (`place`) and a summed one (`tap`) walk one axis of the image."""

    place: Loop
    tap: Loop
    stride: int
    dilation: int
    padding: int
    size: int

    def unit(self, access: int) -> int:
        """An access's stride along that axis of the image."""
        return gcd(self.place.strides[access], self.tap.strides[access])

    def walks(self, access: int) -> bool:
        """Whether the access depends only on the position in the image, and not on which window has reached it."""
        steps = ((self.place, self.stride), (self.tap, self.dilation))
        return all(loop.size == 1 or loop.strides[access] == step * self.unit(access) for loop, step in steps)


def as_conv(reading: Reading) -> Conv | None:
    images = [reading.padded.index(True)] if any(reading.padded) else SIDES
    found = [each for image in images for each in _convs(reading, image, 1 - image)]
    return min(found, key=lambda each: _oddness(*each))[0] if found else None


def _oddness(conv: Conv, layout: Sequence[int]) -> tuple[int, ...]:
    """Many readings of the same axes are correct, but families and peers are fast only on the natural one."""
    sizes = (conv.batch, conv.groups, conv.in_channels, *conv.in_size)
    nested = sorted((stride, size) for stride, size in zip(layout, sizes, strict=True) if size > 1)
    overlaps = any(stride * size > outer for (stride, size), (outer, _) in pairwise(nested))
    _, _, channel, row, _ = layout
    taps_without_rows = conv.out_size[0] == 1 < conv.window[0]
    batch_as_rows = conv.window[0] == 1 and row > channel
    return overlaps, taps_without_rows, sum(conv.dilation), sum(conv.stride), batch_as_rows


def _convs(reading: Reading, image: int, weight: int) -> Iterator[tuple[Conv, Sequence[int]]]:
    """Each reading, with the strides of its image where that is loaded."""
    (weights, loops), absent, loads = reading.packed(weight, reading.loops), reading.absent, reading.loads[image]
    free, summed = ([loop for loop in loops if loop.summed == kind] for kind in (False, True))
    groups = merged([loop for loop in free if loop.strides[image] and loop.strides[weight]])
    channels = merged([loop for loop in free if not loop.strides[image]])
    places = [loop for loop in free if loop.strides[image] and not loop.strides[weight]]
    if len(groups) > 1 or len(channels) > 1 or not 1 <= len(places) <= 3 or len(summed) > 3:
        return
    g, o = (groups or [absent])[0], (channels or [absent])[0]
    places.sort(key=lambda loop: -loop.strides[image])
    for n, y, x in permutations([absent] * (3 - len(places)) + places):
        for c, i, j in permutations(summed + [absent] * (3 - len(summed))):
            if (y.size > 1 and y.strides[image] < x.strides[image]) or x.size == 1:
                continue
            rows, columns = _window(reading, image, y, i), _window(reading, image, x, j)
            if not _mask_fits(reading, image, (rows, columns)):
                continue
            if not all(window.walks(access) for window in (rows, columns) for access in (image, *loads)):
                continue
            loaded, *others = (_image(reading, access, (n, g, c), rows, columns) for access in (image, *loads))
            if loads:
                sizes = (n.size, g.size, c.size, rows.size, columns.size)
                factor = reading.computed(image, sizes, loaded.strides, others)
            else:
                factor, columns = loaded, _widened(reading, image, columns, rows.unit(image))
                rows = _widened(reading, image, rows, c.strides[image] or g.strides[image])
            conv = Conv(
                batch=n.size,
                groups=g.size,
                in_channels=c.size,
                out_channels=o.size,
                in_size=(rows.size, columns.size),
                out_size=(y.size, x.size),
                window=(i.size, j.size),
                stride=(rows.stride, columns.stride),
                dilation=(rows.dilation, columns.dilation),
                padding=(rows.padding, columns.padding),
                image=factor,
                weight=seen_along(weights, weight, (g, o, c, i, j)),
                out=reading.along(OUT, (n, g, o, y, x)),
                extras=reading.extras((n, g, o, y, x)),
                epilogue=reading.epilogue,
            )
            yield conv, loaded.strides


def _image(reading: Reading, access: int, outer: Sequence[Loop], *windows: Window) -> Operand:
    strides = [*(loop.strides[access] for loop in outer), *(window.unit(access) for window in windows)]
    return reading.operand(access, strides, sum(window.padding * window.unit(access) for window in windows))


def _window(reading: Reading, image: int, place: Loop, tap: Loop) -> Window:
    unit = gcd(place.strides[image], tap.strides[image])
    stride, dilation = (max(1, loop.strides[image] // max(1, unit)) for loop in (place, tap))
    places, taps = (grid.ravel() for grid in np.indices((place.size, tap.size)))
    inside = reading.space.points[reading.valid(image, reading.space.points)][0]
    points = np.tile(inside, (len(places), 1))
    for loop, values in ((place, places), (tap, taps)):
        if loop.column is not None:
            points[:, loop.column] = values
    reached = (places * stride + taps * dilation)[reading.valid(image, points)]
    return Window(place, tap, stride, dilation, int(reached.min()), int(reached.max() - reached.min()) + 1)


def _mask_fits(reading: Reading, image: int, windows: Sequence[Window]) -> bool:
    points = reading.space.points
    inside = np.ones(len(points), bool)
    for window in windows:
        place, tap = (0 if loop.column is None else points[:, loop.column] for loop in (window.place, window.tap))
        reached = place * window.stride + tap * window.dilation - window.padding
        inside &= (reached >= 0) & (reached < window.size)
    return bool((inside == reading.valid(image, points)).all())


def _widened(reading: Reading, image: int, window: Window, outer: int) -> Window:
    """Takes in the last rows or columns, which a stride skips, so that a dense image is described as dense."""
    size, rest = divmod(outer, window.unit(image) or 1)
    whole = outer and reading.ast.buffers[reading.ast.slot(reading.accesses[image])].size % outer == 0
    unmasked_start = not reading.padded[image] and reading.offsets[image] == 0
    fits = whole and unmasked_start and not rest and 0 < size - window.size < window.stride
    return window._replace(size=size) if fits else window
