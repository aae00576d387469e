"""Any convolution, as an implicit matrix product, by conv.c.

With few output channels, gathering the windows limits it. Each image of a batch is a product of its own, so tiny images
leave tiles partly empty.
"""

from dataclasses import replace
from itertools import product as combinations
from math import prod

from tinysweep.core.problem import Conv, Matmul, Operand
from tinysweep.core.program import Limits, Program
from tinysweep.kernels.cpu.depthwise import TALLEST_SPAN
from tinysweep.kernels.cpu.product import Factor, Product, Strides, restrided, restrided_tail
from tinysweep.kernels.cpu.source import FLOAT_BYTES, lanes, threaded
from tinysweep.kernels.cpu.stage import Staging
from tinysweep.kernels.cpu.tiling import tilings
from tinysweep.kernels.family import Declined, Family, Params, conv_defines
from tinysweep.kernels.rounding import ceil_div

SHORT_LINE = 32  # pixels


def conv_product(conv: Conv, image: Factor) -> Product:
    """Output channels by pixels. Where an operand's pixels are not evenly spaced, each output row is a batch."""
    height, width = conv.out_size
    flat = width == 1 or height == 1 or all(o.strides[3] == width * o.strides[4] for o in (conv.out, *conv.extras))
    pixel_axis = 3 if width == 1 else 4
    return Product(
        batch=(conv.batch, conv.groups, 1 if flat else height),
        a=_weights(conv),
        b=image if flat else replace(image, size=width),
        depth=conv.in_channels * prod(conv.window),
        tail=restrided_tail(conv, lambda s: (s[0], s[1], s[3], s[2], s[pixel_axis])),
    )


def _staged_image(conv: Conv, staging: Staging, buffer: int) -> Factor:
    channel = conv.span(0, conv.out_size[0]) * staging.row
    group, pitch = conv.in_channels * channel, conv.stride[0] * staging.row
    taps = tuple(
        y * staging.row + x % conv.stride[1] * staging.pitch + x // conv.stride[1]
        for y, x in _window(conv, *conv.dilation)
    )
    operand = Operand(buffer=buffer, dtype="float32", strides=(conv.groups * group, group, pitch, 1, channel))
    return Factor(operand, prod(conv.out_size), line=conv.out_size[1], pitch=pitch, taps=taps)


def _original_image(conv: Conv) -> Factor:
    batch, group, channel, down, along = conv.image.strides
    pitch = conv.stride[0] * down
    taps = tuple(y * down + x * along for y, x in _window(conv, *conv.dilation))
    operand = restrided(conv.image, lambda _: (batch, group, pitch, conv.stride[1] * along, channel))
    return Factor(operand, prod(conv.out_size), line=conv.out_size[1], pitch=pitch, taps=taps)


def _needs_staging(conv: Conv, params: Params) -> bool:
    padded = any(conv.padding[axis] or conv.span(axis, conv.out_size[axis]) > conv.in_size[axis] for axis in (0, 1))
    return padded or conv.image.dtype != "float32" or not params["SWAP"] or bool(params["PACK_A"])


def _window(conv: Conv, down: int, along: int) -> list[tuple[int, int]]:
    return [(i * down, j * along) for i, j in combinations(*map(range, conv.window))]


def _weights(conv: Conv) -> Factor:
    """A plain matrix if the channels and the window are evenly spaced, as they are in OIHW."""
    channel = conv.weight.strides[2]
    taps = tuple(y + x for y, x in _window(conv, *conv.weight.strides[3:]))
    step = taps[1] if len(taps) > 1 else channel
    if taps == tuple(i * step for i in range(len(taps))) and (conv.in_channels == 1 or channel == len(taps) * step):
        channel, taps = step, (0,)
    return Factor(restrided(conv.weight, lambda s: (0, s[0], 0, s[1], channel)), conv.out_channels, taps=taps)


def _as_conv(problem: Matmul | Conv) -> Conv:
    """A strided pointwise layer is a product for each line of pixels, and would read all its weights for each."""
    if isinstance(problem, Conv):
        return problem
    lines = [axis for axis in (0, 1) if problem.batch[axis] > 1]
    shared = [not any(factor.strides[axis] for axis in lines) for factor in (problem.a, problem.b)]
    turned = not shared[0]  # then the weights are `b`
    channels, width = (problem.n, problem.m) if turned else (problem.m, problem.n)
    if not lines or not any(shared) or not 1 < width < SHORT_LINE <= channels:
        raise Declined("not a convolution")
    weight, image = (problem.b, problem.a) if turned else (problem.a, problem.b)
    down, (channel, along) = lines[-1], (3, 2) if turned else (2, 3)

    def planes(s: Strides) -> Strides:
        return s[1 - down], 0, s[channel], s[down], s[along]

    size = problem.batch[down], width
    return Conv(
        **dict(restrided_tail(problem, planes)),
        batch=problem.batch[1 - down],
        in_channels=problem.k,
        out_channels=channels,
        in_size=size,
        out_size=size,
        window=(1, 1),
        image=restrided(image, planes),
        weight=restrided(weight, lambda s: (0, s[channel], s[along], 0, 0)),
    )


def space(given: Matmul | Conv, limits: Limits) -> list[Params]:
    problem = _as_conv(given)
    if problem.in_channels == problem.out_channels == 1 and problem.span(0, 1) <= TALLEST_SPAN:
        raise Declined("a depthwise convolution reuses nothing that is packed")
    return tilings(conv_product(problem, _staged_image(problem, Staging.of(problem, limits), buffer=0)), limits)


def build(given: Matmul | Conv, limits: Limits, params: Params, buffers: int) -> Program:
    problem = _as_conv(given)
    if not _needs_staging(problem, params):
        return conv_product(problem, _original_image(problem)).oriented(params["SWAP"]).program(limits, params, buffers)
    staged, workspace = buffers, buffers + 1
    staging, height = Staging.of(problem, limits), problem.span(0, problem.out_size[0])
    product = conv_product(problem, _staged_image(problem, staging, staged)).oriented(params["SWAP"])
    # The last vector of pixels reads on into lines that do not exist, and drops what it finds there.
    spare = (ceil_div(lanes(limits), problem.out_size[1]) + 2) * problem.stride[0]
    rows = problem.batch * problem.groups * problem.in_channels * height + spare
    defines = {**conv_defines(problem), **staging.defines, "STAGED_HEIGHT": height}
    program = product.program(limits, params, workspace, "conv.c", **defines)
    launches = (threaded("stage", limits, staged, problem.image.buffer), *program.launches)
    return program.model_copy(
        update={"launches": launches, "scratch": (rows * staging.row * FLOAT_BYTES, *program.scratch)}
    )


FAMILY = Family("conv", space, build)
