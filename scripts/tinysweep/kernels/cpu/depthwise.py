"""Convolutions with too few channels in a group for a matrix product: depthwise_rows.c and depthwise_channels.c.

At 3×3, copying the image limits it. BY_CHANNEL picks the file.
"""

from math import prod

from tinysweep.core.problem import Conv
from tinysweep.core.program import Limits, Program
from tinysweep.kernels.cpu.source import (
    FLOAT_BYTES,
    LATENCY,
    LINE_FLOATS,
    PIPES,
    cache_floats,
    even_step,
    lanes,
    pieces,
    registers,
    source,
    threaded,
)
from tinysweep.kernels.cpu.stage import Staging
from tinysweep.kernels.family import Declined, Family, Params, conv_defines, distinct, output_buffers
from tinysweep.kernels.rounding import ceil_div, round_up

MOST_OUT_CHANNELS = 8
LARGEST_WINDOW = 1024  # a vector for each weight is kept on the stack
TALLEST_SPAN = 64  # a tile's rows of the image are unrolled
TILES_TRIED = 4


def space(problem: Conv, limits: Limits) -> list[Params]:
    if problem.out_channels > MOST_OUT_CHANNELS:
        raise Declined(f"more than {MOST_OUT_CHANNELS} output channels in a group")
    if problem.span(0, 1) > TALLEST_SPAN:
        raise Declined(f"the window spans more than {TALLEST_SPAN} rows")
    directions = [0]
    if problem.in_channels == 1 and problem.groups > 1 and prod(problem.window) <= LARGEST_WINDOW:
        channels_last = 1 in (problem.image.strides[1], problem.out.strides[1])
        directions = [1, 0] if channels_last or problem.out_size[1] < lanes(limits) else [0, 1]
    tiles = {direction: _tiles(problem, limits, direction) for direction in directions}
    return distinct(
        {"BY_CHANNEL": direction, "TILE_Y": y, "TILE_X": x, "BAND": _band(problem, limits, direction, y, room)}
        for room in (cache_floats(limits, 1) // 2, cache_floats(limits, 2) // 4)
        for rank in range(TILES_TRIED)
        for direction in directions
        for y, x in tiles[direction][rank : rank + 1]
    )


def _tiles(conv: Conv, limits: Limits, by_channel: int) -> list[tuple[int, int]]:
    """Register tiles, ordered by the cycles that their loads and multiply-adds take."""
    height, width = conv.out_size[0], conv.out_size[1] if by_channel else ceil_div(conv.out_size[1], lanes(limits))
    room = max(registers(limits) - conv.window[0] - 1, 8)

    def column_cycles(y: int, x: int) -> float:
        taps = conv.window[0]
        loads = min(conv.span(0, y), y * taps) * x + taps
        return max(y * x * taps / PIPES, loads / PIPES, LATENCY * taps) + loads / 4

    def cycles(tile: tuple[int, int]) -> float:
        return sum(i * j * column_cycles(y, x) for y, i in pieces(height, tile[0]) for x, j in pieces(width, tile[1]))

    widths = (4, 8) if by_channel and conv.out.strides[4] == 1 else (1, 2, 3, 4, 8)  # transposed stores take fours
    tallest = [(min(room // x, height, 1 + TALLEST_SPAN // conv.stride[0]), x) for x in {min(x, width) for x in widths}]
    return sorted(
        {tile for y, x in tallest for tile in ((y, x), (even_step(height, y), x))}, key=lambda t: (cycles(t), t)
    )


def _staged_row(conv: Conv, limits: Limits, by_channel: int) -> int:
    return conv.span(1, conv.out_size[1]) * lanes(limits) if by_channel else Staging.of(conv, limits).row


def _band(conv: Conv, limits: Limits, by_channel: int, tile_y: int, room: int) -> int:
    """Output rows whose staged image fits in `room` floats, and few enough to give every thread work."""
    staged_rows = room // (_staged_row(conv, limits, by_channel) * conv.in_channels)
    fitting = (staged_rows - conv.span(0, 1)) // conv.stride[0] + 1
    planes = conv.batch * ceil_div(conv.groups, lanes(limits) if by_channel else 1)
    shared = (
        conv.out_size[0]
        if planes % limits.units == 0
        else ceil_div(conv.out_size[0], ceil_div(4 * limits.units, planes))
    )
    return round_up(even_step(conv.out_size[0], min(fitting, shared)), tile_y)


def build(problem: Conv, limits: Limits, params: Params, buffers: int) -> Program:
    by_channel = params["BY_CHANNEL"]
    # The spare line is for the unused lanes of a row's last vector.
    band = (
        round_up(problem.span(0, params["BAND"]) * _staged_row(problem, limits, by_channel), LINE_FLOATS) + LINE_FLOATS
    )
    layout = (
        {"STAGED_WIDTH": problem.span(1, problem.out_size[1])} if by_channel else Staging.of(problem, limits).defines
    )
    defines = {**params, **conv_defines(problem), **layout, "BAND_FLOATS": band}
    args = (*output_buffers(problem), problem.image.buffer, problem.weight.buffer, buffers)
    return Program(
        source=source("depthwise_channels.c" if by_channel else "depthwise_rows.c", problem, limits, defines),
        launches=(threaded("convolve", limits, *args),),
        scratch=(limits.units * problem.in_channels * band * FLOAT_BYTES,),
    )


FAMILY = Family("depthwise", space, build, only=Conv)
