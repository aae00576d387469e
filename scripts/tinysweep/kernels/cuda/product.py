"""A matmul or a convolution as batches of matrix products: the Python side of product.cuh."""

from dataclasses import dataclass
from math import inf, prod

from tinysweep.core.problem import Conv, Matmul, Operand
from tinysweep.kernels.cuda.access import (
    ELEMENT_BYTES,
    axes,
    dense_run,
    factors,
    output_defines,
    require_int_offsets,
    vector_width,
)
from tinysweep.kernels.family import Defines, conv_defines, operand_defines, output_buffers
from tinysweep.kernels.rounding import ceil_div

FEWEST_INNER_CHANNELS = 4


@dataclass(frozen=True)
class Source:
    """A or B, as a matrix of rows by k."""

    operand: Operand
    along_k: bool  # whether its neighbours in memory are neighbours in k
    width: int  # the most elements that one load can take in that direction
    gathered: bool = False  # whether each element's address takes arithmetic of its own

    @property
    def element_bytes(self) -> int:
        return ELEMENT_BYTES[self.operand.dtype]


@dataclass(frozen=True)
class CudaProduct:
    batches: int
    m: int
    n: int
    k: int
    a: Source
    b: Source
    output_args: tuple[int, ...]
    defines: Defines

    @property
    def out_width(self) -> int:
        """The most results that one store can take."""
        return int(self.defines["STORE_WIDTH"])

    def tiles(self, rows: int, columns: int) -> int:
        return self.batches * ceil_div(self.m, rows) * ceil_div(self.n, columns)


def as_product(problem: Matmul | Conv) -> CudaProduct:
    require_int_offsets(problem)
    if isinstance(problem, Matmul):
        sizes = (prod(problem.batch), problem.m, problem.n, problem.k)
        a, b, defines = _matmul_sources(problem)
    else:
        pixels = problem.batch * prod(problem.out_size)
        a, b, defines = _conv_sources(problem)
        m, n = (pixels, problem.out_channels) if defines["PIXELS_ARE_M"] else (problem.out_channels, pixels)
        sizes = (problem.groups, m, n, problem.in_channels * prod(problem.window))
    defines |= dict(zip(("BATCHES", "M", "N", "K"), sizes, strict=True))
    return CudaProduct(*sizes, a, b, output_buffers(problem), defines)


def _distance(*strides: int) -> float:
    """From an element to its nearest neighbour along these axes."""
    return min((abs(stride) for stride in strides if stride), default=inf)


def _source(
    operand: Operand, shape: tuple[int, ...], row: int, depth: tuple[int, ...], gathered: bool = False
) -> Source:
    along_k = _distance(*(operand.strides[axis] for axis in depth)) < _distance(operand.strides[row])
    return Source(operand, along_k, vector_width(operand, shape, depth if along_k else (row,)), gathered)


def _matmul_sources(matmul: Matmul) -> tuple[Source, Source, Defines]:
    a, b = factors(matmul)
    defines = {
        "CONVOLUTION": 0,
        "BATCH_Q": matmul.batch[1],
        **operand_defines("A", matmul.a, "PQMK"),
        **operand_defines("B", matmul.b, "PQKN"),
        **output_defines(matmul, along=(3,)),
    }
    return _source(*a, row=2, depth=(3,)), _source(*b, row=3, depth=(2,)), defines


def _conv_sources(conv: Conv) -> tuple[Source, Source, Defines]:
    (_, image_shape), (_, weight_shape) = factors(conv)
    pixels_are_m = _distance(conv.out.strides[2]) < _distance(*conv.out.strides[3:])
    channels_inner = conv.image.strides[2] == 1 and conv.in_channels >= FEWEST_INNER_CHANNELS
    depth = (3, 4, 2) if channels_inner else (2, 3, 4)
    _, scattered = dense_run([axes(conv.weight, weight_shape)[axis] for axis in depth])

    width = vector_width(conv.image, image_shape, along=(2,)) if channels_inner else 1
    image = Source(conv.image, channels_inner, width, gathered=True)
    weight = _source(conv.weight, weight_shape, row=1, depth=depth, gathered=bool(scattered))
    defines = {
        "CONVOLUTION": 1,
        "PIXELS_ARE_M": int(pixels_are_m),
        "CHANNELS_INNER": int(channels_inner),
        "WEIGHT_DENSE": int(not scattered),
        **conv_defines(conv),
        **output_defines(conv, along=(2,) if pixels_are_m else (0, 3, 4)),
    }
    return (image, weight, defines) if pixels_are_m else (weight, image, defines)
