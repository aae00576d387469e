"""Recognises matrix products and convolutions from a scheduled kernel's AST alone."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise, permutations
from math import gcd
from typing import Literal, NamedTuple

import numpy as np

from tinysweep.core.problem import Conv, Matmul, Operand, Step
from tinysweep.graph.ast import Ast
from tinysweep.graph.axes import SampledAxes, Unmatched
from tinysweep.graph.bounded import Array
from tinysweep.graph.epilogue import read_epilogue

OUT, FIRST_EXTRA = 2, 3  # accesses are numbered: the two factors, the output, the extras


@dataclass(frozen=True)
class Loop:
    """An axis with its stride in each access. One of size 1 stands for an axis that the kernel lacks."""

    size: int
    strides: tuple[int, ...]
    summed: bool = False
    column: int | None = None  # in the space's points


class Window(NamedTuple):
    """How an output axis and a summed one walk one axis of the image, whose own stride is `unit`."""

    unit: int
    stride: int
    dilation: int
    padding: int
    size: int


def match(ast: Ast, constants: Collection[int] = ()) -> Matmul | Conv:
    """`constants` are the buffers that never change. Raises Unmatched with the reason."""
    return _Reading(ast, constants).problem()


def _merged(loops: Sequence[Loop]) -> list[Loop]:
    """Joins loops that together walk every access evenly."""
    for inner, outer in permutations(loops, 2):
        if inner.summed == outer.summed and all(
            big == small * inner.size for small, big in zip(inner.strides, outer.strides, strict=True)
        ):
            rest = [loop for loop in loops if loop is not inner and loop is not outer]
            return _merged([*rest, replace(inner, size=inner.size * outer.size, column=None)])
    return list(loops)


def _oddness(conv: Conv) -> tuple[int, ...]:
    """Many readings of the same axes are correct, but families and peers are fast only on the natural one."""
    sizes = (conv.batch, conv.groups, conv.in_channels, *conv.in_size)
    nested = sorted((stride, size) for stride, size in zip(conv.image.strides, sizes, strict=True) if size > 1)
    overlaps = any(stride * size > outer for (stride, size), (outer, _) in pairwise(nested))
    _, _, channel, row, _ = conv.image.strides
    taps_without_rows = conv.out_size[0] == 1 < conv.window[0]
    batch_as_rows = conv.window[0] == 1 and row > channel
    return overlaps, taps_without_rows, sum(conv.dilation), sum(conv.stride), batch_as_rows


class _Reading:
    def __init__(self, ast: Ast, constants: Collection[int]) -> None:
        self.ast, self.constants = ast, constants
        reduces, stores = ast.find("REDUCE"), ast.find("STORE")
        if len(reduces) != 1 or len(stores) != 1 or (term := ast.product(reduces[0])) is None:
            raise Unmatched("it is not one sum of products")
        if ast.nodes[reduces[0]].dtype != "float32":
            raise Unmatched(f"it sums in {ast.nodes[reduces[0]].dtype}")
        if set(ast.inputs) & set(ast.outputs):
            raise Unmatched("it works in place")
        self.space = SampledAxes(ast)
        target, stored = ast.nodes[stores[0]].src
        self.steps: tuple[Step, ...]
        self.steps, extras = read_epilogue(ast, reduces[0], stored)
        factors = [self._factor(source) for source in ast.nodes[term].src]
        self.accesses = [index for index, _ in factors] + [target, *extras]
        self.masks = [mask for _, mask in factors] + [[]] * (1 + len(extras))
        self.padded = [not self._valid(access, self.space.points).all() for access in range(len(self.accesses))]
        if any(self.padded[OUT:]) or all(self.padded[:OUT]):
            raise Unmatched("more than its image is padded")
        fits = [self.space.strides(index) for index in self.accesses]
        self.offsets = [offset for _, offset in fits]
        self.loops = [
            Loop(axis.size, tuple(fit[column] for fit, _ in fits), axis.range not in ast.ranges[stores[0]], column)
            for column, axis in enumerate(self.space.axes)
        ]
        self.absent = Loop(1, (0,) * len(fits))

    def _factor(self, place: int) -> tuple[int, list[tuple[int, bool]]]:
        """The INDEX that a factor loads, and the value that each condition must have for it not to be zero."""
        masks = []
        while (node := self.ast.nodes[place]).op != "INDEX":
            if node.op == "CAST" and node.dtype == "float32":
                place = node.src[0]
            elif node.op == "WHERE" and 0 in map(self.ast.constant, node.src[1:]):
                holds = self.ast.constant(node.src[2]) == 0
                masks.append((node.src[0], holds))
                place = node.src[1 if holds else 2]
            else:
                raise Unmatched("a factor is computed, not loaded")
        return place, masks

    def _valid(self, access: int, points: Array) -> Array:
        inside: Array = self.space.at(self.ast.nodes[self.accesses[access]].src[1], points) >= 0
        for condition, holds in self.masks[access]:
            inside = inside & (self.space.at(condition, points) == holds)
        return inside

    def _operand(self, access: int, strides: Sequence[int], shift: int = 0) -> Operand:
        index = self.accesses[access]
        dtypes: tuple[Literal["float32", "float16"], ...] = ("float32", "float16")
        dtype = next((name for name in dtypes if name == self.ast.nodes[index].dtype), None)
        if dtype is None:
            raise Unmatched(f"it has an operand of {self.ast.nodes[index].dtype}")
        slot, offset = self.ast.slot(index), self.offsets[access] + shift
        return Operand(buffer=slot, dtype=dtype, strides=tuple(strides), offset=offset, constant=slot in self.constants)

    def _along(self, access: int, loops: Sequence[Loop]) -> Operand:
        return self._operand(access, [loop.strides[access] for loop in loops])

    def _extras(self, loops: Sequence[Loop]) -> tuple[Operand, ...]:
        return tuple(self._along(access, loops) for access in range(FIRST_EXTRA, len(self.accesses)))

    def problem(self) -> Matmul | Conv:
        loops = _merged(self.loops)
        if not any(self.padded) and sum(loop.summed for loop in loops) == 1:
            return self._matmul(loops)
        images = [self.padded.index(True)] if any(self.padded) else [0, 1]
        found = [conv for image in images for conv in self._convs(image, 1 - image)]
        if not found:
            raise Unmatched("its axes are not those of a matrix product or a 2-D convolution")
        return min(found, key=_oddness)

    def _matmul(self, loops: list[Loop]) -> Matmul:
        [k], free = [loop for loop in loops if loop.summed], [loop for loop in loops if not loop.summed]
        own = [[loop for loop in free if loop.strides[side] and not loop.strides[1 - side]] for side in (0, 1)]
        if not any(own) or not all(k.strides[:OUT]):
            raise Unmatched("its factors share every axis, so nothing is reused")
        main = [max(side, key=lambda loop: (loop.size, -loop.strides[OUT]), default=self.absent) for side in own]
        b = min((0, 1), key=lambda side: (main[side].size == 1, main[side].strides[OUT]))
        m, n = main[1 - b], main[b]
        batch = sorted((loop for loop in free if loop is not m and loop is not n), key=lambda loop: -loop.strides[OUT])
        if len(batch) > 2:
            raise Unmatched("it has more than two batch axes")
        p, q = [self.absent] * (2 - len(batch)) + batch
        return Matmul(
            batch=(p.size, q.size),
            m=m.size,
            n=n.size,
            k=k.size,
            a=self._along(1 - b, (p, q, m, k)),
            b=self._along(b, (p, q, k, n)),
            out=self._along(OUT, (p, q, m, n)),
            extras=self._extras((p, q, m, n)),
            epilogue=self.steps,
        )

    def _convs(self, image: int, weight: int) -> list[Conv]:
        free, summed = ([loop for loop in self.loops if loop.summed == kind] for kind in (False, True))
        groups = _merged([loop for loop in free if loop.strides[image] and loop.strides[weight]])
        channels = _merged([loop for loop in free if not loop.strides[image]])
        places = [loop for loop in free if loop.strides[image] and not loop.strides[weight]]
        if len(groups) > 1 or len(channels) > 1 or not 1 <= len(places) <= 3 or len(summed) > 3:
            return []
        g, o = (groups or [self.absent])[0], (channels or [self.absent])[0]
        places.sort(key=lambda loop: -loop.strides[image])
        found = []
        for n, y, x in permutations([self.absent] * (3 - len(places)) + places):
            for c, i, j in permutations(summed + [self.absent] * (3 - len(summed))):
                if (y.size > 1 and y.strides[image] < x.strides[image]) or x.size == 1:
                    continue
                rows, columns = self._window(image, y, i), self._window(image, x, j)
                if not self._mask_fits(image, [(rows, y, i), (columns, x, j)]):
                    continue
                columns = self._widened(image, columns, rows.unit)
                rows = self._widened(image, rows, c.strides[image] or g.strides[image])
                strides = [*(loop.strides[image] for loop in (n, g, c)), rows.unit, columns.unit]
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
                    image=self._operand(image, strides, rows.padding * rows.unit + columns.padding * columns.unit),
                    weight=self._along(weight, (g, o, c, i, j)),
                    out=self._along(OUT, (n, g, o, y, x)),
                    extras=self._extras((n, g, o, y, x)),
                    epilogue=self.steps,
                )
                found.append(conv)
        return found

    def _window(self, image: int, place: Loop, tap: Loop) -> Window:
        unit = gcd(place.strides[image], tap.strides[image])
        stride, dilation = (max(1, loop.strides[image] // max(1, unit)) for loop in (place, tap))
        places, taps = (grid.ravel() for grid in np.indices((place.size, tap.size)))
        inside = self.space.points[self._valid(image, self.space.points)][0]
        points = np.tile(inside, (len(places), 1))
        for loop, values in ((place, places), (tap, taps)):
            if loop.column is not None:
                points[:, loop.column] = values
        reached = (places * stride + taps * dilation)[self._valid(image, points)]
        return Window(unit, stride, dilation, int(reached.min()), int(reached.max() - reached.min()) + 1)

    def _mask_fits(self, image: int, walks: list[tuple[Window, Loop, Loop]]) -> bool:
        points = self.space.points
        inside = np.ones(len(points), bool)
        for window, *loops in walks:
            place, tap = (0 if loop.column is None else points[:, loop.column] for loop in loops)
            reached = place * window.stride + tap * window.dilation - window.padding
            inside &= (reached >= 0) & (reached < window.size)
        return bool((inside == self._valid(image, points)).all())

    def _widened(self, image: int, window: Window, outer: int) -> Window:
        """Takes in the last rows or columns, which a stride skips, so that a dense image is described as dense."""
        size, rest = divmod(outer, window.unit or 1)
        whole = outer and self.ast.buffers[self.ast.slot(self.accesses[image])].size % outer == 0
        unmasked_start = not self.padded[image] and self.offsets[image] == 0
        fits = whole and unmasked_start and not rest and 0 < size - window.size < window.stride
        return window._replace(size=size) if fits else window
