"""The family of direct.cu: convolutions with few channels per group, depthwise ones above all.

The L1 cache limits it, since that serves the overlap of neighbouring windows.
"""

from collections.abc import Iterator
from functools import cache
from itertools import product as combinations
from math import gcd, prod
from pathlib import Path

from tinysweep.core.problem import Conv
from tinysweep.core.program import Limits, Program
from tinysweep.kernels import reach
from tinysweep.kernels.cuda import access, card
from tinysweep.kernels.cuda.card import WARP
from tinysweep.kernels.cuda.overlap import prefetches
from tinysweep.kernels.family import Declined, Family, Params, conv_defines, output_buffers, specialise
from tinysweep.kernels.rounding import ceil_div, round_up

SOURCE = Path(__file__).with_name("direct.cu")
MOST_CHANNELS = 16  # per group, in or out: beyond this, tiles in shared memory reuse more
WIDEST_ROW = 96  # pixels that one thread holds
MOST_UNROLLED = 2000  # multiply-adds
RESIDENT_THREADS = 512  # leaves 128 registers each
LINE, SECTOR = 32, 8  # elements that are read, and written, together
CANDIDATES = 20


def _tiles(conv: Conv, params: Params) -> int:
    pixels = ceil_div(conv.out_size[0], params["TY"]) * ceil_div(conv.out_size[1], params["TX"])
    return conv.batch * round_up(conv.groups * conv.out_channels // params["TO"], params["CHANNEL_LANES"]) * pixels


def _image_width(conv: Conv, params: Params) -> int:
    return gcd(reach.vector_width(*reach.factors(conv)[0], along=(4,)), params["TX"] * conv.stride[1])


def _products(conv: Conv, params: Params) -> int:
    """Multiply-adds of one thread for one input channel."""
    return params["TO"] * params["TY"] * params["TX"] * prod(conv.window)


def _options(conv: Conv) -> Iterator[Params]:
    channels_inner = any(1 in operand.strides[1:3] for operand in (conv.image, conv.out))
    lanes = (1, 4, 8, 16, 32) if channels_inner else (1,)
    channels = [count for count in (1, 2, 3, 4, 8, 16) if conv.out_channels % count == 0]
    heights, widths = ([size for size in (1, 2, 4, 7, 8) if size < 2 * extent] for extent in conv.out_size)
    for to, ty, tx, inner, threads in combinations(channels, heights, widths, lanes, (64, 128, 256)):
        params = {"TO": to, "TY": ty, "TX": tx, "CHANNEL_LANES": inner, "THREADS": threads}
        even = all(size != 7 or extent % 7 == 0 for size, extent in zip((ty, tx), conv.out_size, strict=True))
        unrolls = ty == 1 or (_products(conv, params) <= MOST_UNROLLED and conv.span(0, ty) <= WIDEST_ROW)
        if (
            even
            and unrolls
            and inner * to < 2 * conv.groups * conv.out_channels
            and to * ty * tx <= 64
            and conv.span(1, tx) <= WIDEST_ROW
        ):
            yield params


@cache
def _spread(lanes: int, next_channel: int, next_tile: int, unit: int) -> int:
    """How many units of memory one warp touches at once. The cache serves them one after another."""
    return len({(lane % lanes * next_channel + lane // lanes * next_tile) // unit for lane in range(WARP)})


def _cycles(conv: Conv, limits: Limits, params: Params) -> float:
    """A rough running time."""
    to, ty, tx, threads = (params[name] for name in ("TO", "TY", "TX", "THREADS"))
    warps = ceil_div(ceil_div(_tiles(conv, params), threads), limits.units) * threads // WARP
    width = _image_width(conv, params)
    loads = min(conv.span(0, ty), ty * conv.window[0]) * ceil_div(conv.span(1, tx) + width - 1, width)
    weights = to * prod(conv.window)

    lanes, image, out = params["CHANNEL_LANES"], conv.image.strides, conv.out.strides
    lines = loads * _spread(lanes, image[1], image[4] * tx * conv.stride[1], LINE) + weights * _spread(
        lanes, weights, 0, LINE
    )
    run = gcd(to if out[2] == 1 else tx if out[4] == 1 else 1, 4)
    stores = to * ty * tx // run * _spread(lanes, (out[2] or out[1]) * to, out[4] * tx, SECTOR)
    instructions = conv.in_channels * (_products(conv, params) + 2 * loads + weights) + 3 * to * ty * tx + 40
    return (
        warps * (conv.in_channels * lines + 2 * stores + instructions / 4) + 2 * instructions + abs(threads - 128) / 8
    )


def space(problem: Conv, limits: Limits) -> list[Params]:
    if min(problem.in_channels, problem.out_channels) > MOST_CHANNELS:
        raise Declined(f"only for convolutions with at most {MOST_CHANNELS} channels into or out of a group")
    reach.require_int_offsets(problem)
    if not (options := sorted(_options(problem), key=lambda params: _cycles(problem, limits, params))):
        raise Declined(f"a row of the window spans more than {WIDEST_ROW} pixels")
    return card.shortlist(options, lambda p: (p["TO"], p["TY"], p["TX"], p["CHANNEL_LANES"]), CANDIDATES)


def build(problem: Conv, limits: Limits, params: Params, buffers: int) -> Program:
    blocks = ceil_div(_tiles(problem, params), params["THREADS"])
    along_x = problem.out.strides[2] != 1
    rows, fitting = problem.span(0, params["TY"]), MOST_UNROLLED // _products(problem, params)
    defines = {
        **conv_defines(problem),
        **access.output_defines(problem, along=(4,) if along_x else (2,)),
        **params,
        "IMAGE_WIDTH": _image_width(problem, params),
        "RESIDENT": min(ceil_div(blocks, limits.units), RESIDENT_THREADS // params["THREADS"]),
        "OUT_ALONG_X": int(along_x),
        "UNROLL_C": max(1, min(problem.in_channels, fitting // 2, 4)),
        "UNROLL_Y": rows if fitting and rows <= WIDEST_ROW else 1,
    }
    defines["PREFETCHES"] = prefetches({"weight": reach.factors(problem)[1]} | access.extras(problem), blocks, limits)
    args = (*output_buffers(problem), problem.image.buffer, problem.weight.buffer)
    launch = access.launch("direct", args, blocks, params["THREADS"], overlaps=True)
    return Program(source=specialise(SOURCE, defines), launches=(launch,))


FAMILY = Family("direct", space, build, only=Conv)
