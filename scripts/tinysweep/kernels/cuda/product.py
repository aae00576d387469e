"""A matmul or a convolution as batches of matrix products: the Python side of product.cuh."""

from dataclasses import dataclass
from math import inf, prod

from tinysweep.core.problem import Conv, Matmul, Operand
from tinysweep.kernels.cuda.access import extras, output_defines
from tinysweep.kernels.family import Defines, conv_defines, operand_defines, output_buffers
from tinysweep.kernels.reach import ELEMENT_BYTES, axes, dense_run, factors, require_int_offsets, vector_width
from tinysweep.kernels.rounding import ceil_div

FEWEST_INNER_CHANNELS = 4
FEW_ROWS = 32


@dataclass(frozen=True)
class Source:
    """A or B, as a matrix of rows by k."""

    operand: Operand
    along_k: bool  # whether its neighbours in memory are neighbours in k
    width: int  # the most elements that one load can take in that direction
    shape: tuple[int, ...]  # of the operand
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
    extras: dict[str, tuple[Operand, tuple[int, ...]]]

    @property
    def out_width(self) -> int:
        """The most results that one store can take."""
        return int(self.defines["STORE_WIDTH"])

    def tiles(self, rows: int, columns: int) -> int:
        return self.batches * ceil_div(self.m, rows) * ceil_div(self.n, columns)


def with_batches_as_pixels(problem: Matmul | Conv) -> Matmul | Conv:
    """Batches of few rows on one matrix, as a strided pointwise convolution has, fill their tiles only as an image."""
    if isinstance(problem, Conv) or prod(problem.batch) == 1:
        return problem
    is_a = not any(problem.b.strides[:2])  # the image
    image, weight = (problem.a, problem.b) if is_a else (problem.b, problem.a)
    pixels, channels = (2, 3) if is_a else (3, 2)
    width, depth = problem.out_shape[pixels], problem.out_shape[channels]
    if any(weight.strides[:2]) or width > FEW_ROWS:
        return problem

    def seen(operand: Operand, *axes: int | None) -> Operand:
        strides = tuple(0 if axis is None else operand.strides[axis] for axis in axes)
        return operand.model_copy(update={"strides": strides})

    order, size = (0, None, channels, 1, pixels), (problem.batch[1], width)
    return Conv(
        batch=problem.batch[0],
        in_channels=problem.k,
        out_channels=depth,
        in_size=size,
        out_size=size,
        window=(1, 1),
        image=seen(image, *order),
        weight=seen(weight, None, channels, pixels, None, None),
        out=seen(problem.out, *order),
        extras=tuple(seen(extra, *order) for extra in problem.extras),
        epilogue=problem.epilogue,
    )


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
    return CudaProduct(*sizes, a, b, output_buffers(problem), defines, extras(problem))


def _distance(*strides: int) -> float:
    """From an element to its nearest neighbour along these axes."""
    return min((abs(stride) for stride in strides if stride), default=inf)


def _source(
    operand: Operand, shape: tuple[int, ...], row: int, depth: tuple[int, ...], gathered: bool = False
) -> Source:
    along_k = _distance(*(operand.strides[axis] for axis in depth)) < _distance(operand.strides[row])
    return Source(operand, along_k, vector_width(operand, shape, depth if along_k else (row,)), shape, gathered)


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
    image = Source(conv.image, channels_inner, width, image_shape, gathered=True)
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
