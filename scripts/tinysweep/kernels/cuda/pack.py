"""Tensor maps of matrices, where they lie or packed into scratch: the Python side of pack.cuh."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import prod
from typing import cast

from tinysweep.core.dtypes import FloatName
from tinysweep.core.problem import Operand
from tinysweep.core.program import TensorMap
from tinysweep.kernels.cuda.card import WARP
from tinysweep.kernels.cuda.product import Source
from tinysweep.kernels.reach import ELEMENT_BYTES, VECTOR_BYTES
from tinysweep.kernels.rounding import ceil_div, round_up

BOX = 64
PACKET = 8
PACK_THREADS = 256
LINE_ALIGNMENT = 64  # elements; a box's lines then never straddle two cache lines


def map_along(operand: Operand, sizes: Sequence[int], strides: Sequence[int], box: tuple[int, ...]) -> TensorMap | None:
    """From its axes, the contiguous one first, if the copy engine can address it."""
    pairs = zip(sizes[1:], strides[1:], strict=True)
    steps = tuple(stride * ELEMENT_BYTES[operand.dtype] if size > 1 else VECTOR_BYTES for size, stride in pairs)
    if operand.offset or strides[0] != 1 or any(step <= 0 or step % VECTOR_BYTES for step in steps):
        return None
    dtype = cast(FloatName, operand.dtype)  # only epilogues and expressions read integers
    return TensorMap(buffer=operand.buffer, dtype=dtype, sizes=tuple(sizes), strides=steps, box=box, swizzle=128)


def map_in_place(operand: Operand, shape: tuple[int, ...], inner: int, box: tuple[int, int]) -> TensorMap | None:
    """Of an operand with two batch axes and the contiguous axis `inner`."""
    order = (inner, 5 - inner, 1, 0)
    sizes = [shape[axis] if operand.strides[axis] or axis > 1 else 1 for axis in order]
    return map_along(operand, sizes, [operand.strides[axis] for axis in order], (*box, 1, 1))


@dataclass(frozen=True)
class Packed:
    """The layout of an operand's copy in scratch."""

    source: Source
    batch: tuple[int, int]
    rows: int
    k: int
    parts: int

    @property
    def counts(self) -> tuple[int, ...]:
        """Distinct matrices along each batch axis."""
        return tuple(size if step else 1 for size, step in zip(self.batch, self.source.operand.strides, strict=False))

    @property
    def length(self) -> int:
        return self.k if self.source.along_k else self.rows

    @property
    def lines(self) -> int:
        return self.rows if self.source.along_k else self.k

    @property
    def elements(self) -> int:
        """Of one part."""
        return prod(self.counts) * self.lines * round_up(self.length, LINE_ALIGNMENT)

    @property
    def size(self) -> int:
        return 2 * self.parts * self.elements

    @property
    def pack_blocks(self) -> int:
        return ceil_div(self.elements, PACKET * PACK_THREADS)

    @property
    def measure_blocks(self) -> int:
        return prod(self.counts) * ceil_div(self.rows, WARP)

    def tensor_map(self, buffer: int) -> TensorMap:
        line, (count_p, count_q) = 2 * round_up(self.length, LINE_ALIGNMENT), self.counts
        return TensorMap(
            buffer=buffer,
            dtype="float16",  # only the element size matters to a copy
            sizes=(self.length, self.lines, count_q, self.parts * count_p),
            strides=(line, line * self.lines, line * self.lines * count_q),
            box=(BOX, BOX, 1, 1),
            swizzle=128,
        )
