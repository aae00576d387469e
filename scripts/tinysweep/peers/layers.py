"""A problem and its data in the form that libraries take: dense tensors, weights with scales folded in, a bias."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from math import isqrt, prod
from typing import TypeVar

import numpy as np

from tinysweep.core.problem import Conv, Matmul, Operand
from tinysweep.core.records import NEAREST
from tinysweep.graph.ast import numpy_dtype
from tinysweep.graph.bounded import Array
from tinysweep.peers.tail import Unsuited, read_tail

T = TypeVar("T")
Shape = tuple[int, ...]


@dataclass(frozen=True)
class Stage:
    """One kernel of a job. Each buffer is its flat data, or the number of the stage that computes it."""

    problem: Matmul | Conv
    buffers: Mapping[int, Array | int]
    planes: tuple[tuple[int, int], ...] = ()  # image sizes nearby, for reading pixels as rows and columns

    @property
    def operands(self) -> tuple[Operand, ...]:
        return (*self.problem.factors.values(), self.problem.out, *self.problem.extras)


@dataclass(frozen=True)
class Tensor:
    """`order` lists its axes as they lie in memory, outermost first, and `data` is stored in that order."""

    shape: Shape
    order: Shape
    data: Array | int | None  # None for a layer's own output

    @property
    def stored_shape(self) -> Shape:
        return tuple(self.shape[axis] for axis in self.order)

    @property
    def from_stored(self) -> Shape:
        return tuple(np.argsort(self.order).tolist())

    @property
    def values(self) -> Array:
        if not isinstance(self.data, np.ndarray):
            raise Unsuited("its weights are computed")
        return self.data.transpose(self.from_stored)


@dataclass(frozen=True)
class Layer:
    """A product of matrices, or a convolution of `left` (NCHW) by `right` (OIHW); plus `bias`; then the tail."""

    left: Tensor
    right: Tensor
    out: Tensor
    conv: Conv | None
    weight_is_left: bool = False
    bias: Array | None = None  # broadcasts against `out`
    tail: tuple[tuple[str, Tensor | float | None], ...] = ()
    note: str = ""

    @property
    def end_padding(self) -> tuple[int, ...]:
        """At the bottom and the right."""
        conv = self.conv
        assert conv is not None
        return tuple(max(0, conv.span(i, conv.out_size[i]) - conv.padding[i] - conv.in_size[i]) for i in (0, 1))


def rearranged(
    value: T, made: Tensor, needed: Tensor, transpose: Callable[[T, Shape], T], reshape: Callable[[T, Shape], T]
) -> T:
    """One layer's output as the next one reads the same memory."""
    if (made.shape, made.order) == (needed.shape, needed.order):
        return value
    if prod(made.shape) != prod(needed.shape):
        raise Unsuited("a kernel reads a part of another's output")
    return transpose(reshape(transpose(value, made.order), needed.stored_shape), needed.from_stored)


def _tensor(data: Array | int | None, offset: int, shape: Sequence[int], strides: Sequence[int]) -> Tensor:
    shape = tuple(size if stride else 1 for size, stride in zip(shape, strides, strict=True))
    long = [axis for axis, size in enumerate(shape) if size > 1]
    by_stride = iter(sorted(long, key=lambda axis: -strides[axis]))
    tensor = Tensor(shape, tuple(next(by_stride) if axis in long else axis for axis in range(len(shape))), data)
    if isinstance(data, np.ndarray):
        view = np.lib.stride_tricks.as_strided(data[offset:], shape, [stride * data.itemsize for stride in strides])
        return replace(tensor, data=np.array(view.transpose(tensor.order), order="C"))
    steps = [prod(tensor.stored_shape[place + 1 :]) for place in range(len(shape))]
    if offset or any(strides[axis] != step for axis, step in zip(tensor.order, steps, strict=True) if axis in long):
        raise Unsuited("a computed tensor is not dense")
    return tensor


def _dense(values: Array, order: Shape) -> Tensor:
    return Tensor(values.shape, order, np.ascontiguousarray(values.transpose(order)))


def _finished(layer: Layer, stage: Stage, extras: Sequence[Tensor], channel: int, weight_channel: int) -> Layer:
    """Folds leading constant scales into the weights and constant offsets into a bias, as an exporter would."""
    tail = [(op, extras[arg] if isinstance(arg, int) else arg) for op, arg in read_tail(stage.problem.epilogue)]
    side = "left" if layer.weight_is_left else "right"
    weight: Tensor = getattr(layer, side)
    shape = tuple(size if axis == channel else 1 for axis, size in enumerate(layer.out.shape))
    bias = None
    while tail and isinstance(weight.data, np.ndarray) and (arg := tail[0][1]) is not None:
        if isinstance(arg, Tensor) and not (
            isinstance(arg.data, np.ndarray) and arg.shape in (shape, (1,) * len(shape))
        ):
            break
        values = np.broadcast_to(arg.values if isinstance(arg, Tensor) else arg, shape).astype(weight.data.dtype)
        if tail.pop(0)[0] == "add":
            bias = values if bias is None else bias + values
        else:
            weight = _dense(weight.values * values.swapaxes(channel, weight_channel), weight.order)
            bias = None if bias is None else bias * values
    left, right = (weight, layer.right) if layer.weight_is_left else (layer.left, weight)
    return replace(layer, left=left, right=right, bias=bias, tail=tuple(tail))


def _of_one_type(layer: Layer, stage: Stage, dtype: str) -> Layer:
    """No library multiplies float16 by float32, so the nearest equivalent is timed, and labelled."""
    if all(operand.dtype == dtype for operand in stage.operands):
        return layer

    def converted(tensor: T) -> T:
        if isinstance(tensor, Tensor) and isinstance(tensor.data, np.ndarray):
            return replace(tensor, data=tensor.data.astype(numpy_dtype(dtype)))
        return tensor

    return replace(
        layer,
        left=converted(layer.left),
        right=converted(layer.right),
        bias=None if layer.bias is None else layer.bias.astype(numpy_dtype(dtype)),
        tail=tuple((op, converted(arg)) for op, arg in layer.tail),
        note=f"{NEAREST}: all operands were made {dtype} beforehand",
    )


def as_product(stage: Stage, dtype: str) -> Layer:
    if not isinstance(problem := stage.problem, Matmul):
        raise Unsuited("it is not a matrix product")
    skipped = next((axis for axis, size in enumerate(problem.batch) if size > 1), 2)

    def tensor(operand: Operand, *shape: int) -> Tensor:
        data = None if operand is problem.out else stage.buffers[operand.buffer]
        return _tensor(data, operand.offset, (*problem.batch, *shape)[skipped:], operand.strides[skipped:])

    m, n, k = problem.m, problem.n, problem.k
    # Tensor methods take the activation first and the weight second, and buffers are numbered in that order.
    weight_is_left = problem.a.buffer > problem.b.buffer
    layer = Layer(tensor(problem.a, m, k), tensor(problem.b, k, n), tensor(problem.out, m, n), None, weight_is_left)
    channel = len(layer.out.shape) - 1 - weight_is_left
    extras = [tensor(extra, m, n) for extra in problem.extras]
    return _of_one_type(_finished(layer, stage, extras, channel, channel), stage, dtype)


def _pointwise(problem: Matmul, planes: Sequence[tuple[int, int]]) -> Conv:
    weight_is_a = problem.a.buffer > problem.b.buffer
    weight, image = (problem.a, problem.b) if weight_is_a else (problem.b, problem.a)
    channels, pixels = (problem.m, problem.n) if weight_is_a else (problem.n, problem.m)
    if any(weight.strides[:2]) or problem.batch[0] > 1 or pixels == 1:
        raise Unsuited("it is not a pointwise convolution")
    rows = max(size for size in range(1, isqrt(pixels) + 1) if pixels % size == 0)
    plane = next((plane for plane in planes if prod(plane) == pixels), (rows, pixels // rows))

    def planar(operand: Operand) -> Operand:
        channel, pixel = operand.strides[2:] if weight_is_a else operand.strides[:1:-1]
        return operand.model_copy(update={"strides": (operand.strides[1], 0, channel, pixel * plane[1], pixel)})

    strides = weight.strides[2:] if weight_is_a else weight.strides[:1:-1]
    return Conv(
        batch=problem.batch[1],
        in_channels=problem.k,
        out_channels=channels,
        in_size=plane,
        out_size=plane,
        window=(1, 1),
        image=planar(image),
        weight=weight.model_copy(update={"strides": (0, *strides, 0, 0)}),
        out=planar(problem.out),
        extras=tuple(map(planar, problem.extras)),
    )


def as_convolution(stage: Stage, dtype: str) -> Layer:
    conv = stage.problem if isinstance(stage.problem, Conv) else _pointwise(stage.problem, stage.planes)

    def tensor(operand: Operand, shape: Shape, group: int) -> Tensor:
        """Joins the group axis to the channel axis that follows it."""
        (groups, channels), (outer, inner) = shape[group : group + 2], operand.strides[group : group + 2]
        if groups > 1 and channels > 1 and outer != inner * channels:
            raise Unsuited("its groups are not runs of channels")
        return _tensor(
            None if operand is conv.out else stage.buffers[operand.buffer],
            operand.offset,
            (*shape[:group], groups * channels, *shape[group + 2 :]),
            (*operand.strides[:group], inner if channels > 1 else outer, *operand.strides[group + 2 :]),
        )

    layer = Layer(
        tensor(conv.image, (conv.batch, conv.groups, conv.in_channels, *conv.in_size), 1),
        tensor(conv.weight, (conv.groups, conv.out_channels, conv.in_channels, *conv.window), 0),
        tensor(conv.out, conv.out_shape, 1),
        conv,
    )
    extras = [tensor(extra, conv.out_shape, 1) for extra in conv.extras]
    return _of_one_type(_finished(layer, stage, extras, 1, 0), stage, dtype)
