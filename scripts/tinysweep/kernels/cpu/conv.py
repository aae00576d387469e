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
from tinysweep.kernels.cpu.source import FLOAT_BYTES, cache_floats, lanes, threaded
from tinysweep.kernels.cpu.stage import Staging
from tinysweep.kernels.cpu.tiling import tilings
from tinysweep.kernels.family import Declined, Family, Params, conv_defines, distinct
from tinysweep.kernels.rounding import ceil_div, round_up

SHORT_LINE = 32  # pixels
FEWEST_LINES, MOST_SHARERS = 4, 4  # in a block that stages its own image; and blocks that stage the same rows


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


def _staged_image(conv: Conv, staging: Staging, buffer: int, band: int = 0) -> Factor:
    """With `band`, it has only so many rows, of one group."""
    channel = (band or conv.span(0, conv.out_size[0])) * staging.row
    group, pitch = 0 if band else conv.in_channels * channel, conv.stride[0] * staging.row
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
    product = conv_product(problem, _staged_image(problem, Staging.of(problem, limits), buffer=0))
    shared = tilings(product, limits)
    own = [_staged_by_block(problem, limits, each) if product.batch[2] == 1 else each for each in shared]
    return distinct([*own[:4], *shared[:2], *own])


def _pixel_blocks(params: Params) -> str:
    return "ROW_BLOCKS" if params["SWAP"] else "COLUMN_BLOCKS"


def _band(conv: Conv, limits: Limits, params: Params) -> int:
    """The most rows of the padded image that a block reads."""
    tile = params["MR"] if params["SWAP"] else params["NV"] * lanes(limits)
    pixels = ceil_div(ceil_div(prod(conv.out_size), tile), params[_pixel_blocks(params)]) * tile
    return conv.span(0, min(ceil_div(pixels - 1, conv.out_size[1]) + 1, conv.out_size[0]))


def _staged_by_block(conv: Conv, limits: Limits, params: Params) -> Params:
    """With blocks whose image and sums fit in half of L2. It is left as it is where too much would be staged again."""
    name, (height, width) = _pixel_blocks(params), conv.out_size
    sharers = params["ROW_BLOCKS"] * params["COLUMN_BLOCKS"] // params[name]
    image = params["KC"] // prod(conv.window) * Staging.of(conv, limits).row * conv.stride[0]
    sums = width * ceil_div(conv.out_channels, sharers) * (params["KC"] < conv.in_channels * prod(conv.window))
    wanted = min(ceil_div(height * (image + sums), cache_floats(limits, 2) // 2), height // FEWEST_LINES)
    blocks = params[name] if wanted <= params[name] else round_up(wanted, limits.units)
    if not _needs_staging(conv, params) or sharers > MOST_SHARERS or blocks > max(1, height // 2):
        return params
    return {**params, name: blocks, "STAGE": 1}


def build(given: Matmul | Conv, limits: Limits, params: Params, buffers: int) -> Program:
    problem = _as_conv(given)
    if not _needs_staging(problem, params):
        return conv_product(problem, _original_image(problem)).oriented(params["SWAP"]).program(limits, params, buffers)
    staging, band = Staging.of(problem, limits), _band(problem, limits, params) if params.get("STAGE") else 0
    image = _staged_image(problem, staging, problem.image.buffer if band else buffers, band)
    product, height = (
        conv_product(problem, image).oriented(params["SWAP"]),
        band or problem.span(0, problem.out_size[0]),
    )
    channels = params["KC"] // prod(problem.window) if band else problem.batch * problem.groups * problem.in_channels
    # The last vector of pixels reads on into lines that do not exist, and drops what it finds there.
    spare = (ceil_div(lanes(limits), problem.out_size[1]) + 2) * problem.stride[0]
    floats = (channels * height + spare) * staging.row
    defines = {**conv_defines(problem), **staging.defines, "STAGED_HEIGHT": height, "WINDOW_ROWS": problem.span(0, 1)}
    if band:
        return replace(product, own_floats=floats).program(limits, params, buffers, "conv.c", **defines)
    program = product.program(limits, params, buffers + 1, "conv.c", **defines)
    launches = (threaded("stage", limits, buffers, problem.image.buffer), *program.launches)
    return program.model_copy(update={"launches": launches, "scratch": (floats * FLOAT_BYTES, *program.scratch)})


FAMILY = Family("conv", space, build)
