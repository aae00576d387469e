"""Depthwise convolutions of bytes, by byte_depthwise.c."""

from itertools import product
from math import prod

from tinysweep.core.integer import ByteProduct
from tinysweep.core.program import Limits, Program
from tinysweep.kernels.cpu.byte_source import LINE_BYTES, byte_source
from tinysweep.kernels.cpu.source import FLOAT_BYTES, lanes, registers
from tinysweep.kernels.family import Declined, Family, Params, distinct
from tinysweep.kernels.quantised import byte_defines, depthwise_obstacle, packing_program, with_packing
from tinysweep.kernels.rounding import ceil_div, round_up

MOST_TAPS = (2**24 - 256) // (2 * 255**2)  # beyond these, float32 may not hold a sum exactly
LARGEST_PATCH = 256  # pixels: its loops are unrolled
WIDENING_COST, FINISHING_COST, TILE_COST = 2.5, 8, 10  # in multiply-adds
MOST = 8


def _patch(problem: ByteProduct, rows: int, columns: int) -> int:
    return problem.span(0, rows) * problem.span(1, columns)


def _cost(problem: ByteProduct, limits: Limits, params: Params) -> float:
    (height, width), rows, columns = problem.out_size, params["TILE_Y"], params["TILE_X"]
    tile = WIDENING_COST * _patch(problem, rows, columns) + rows * columns * prod(problem.window) + TILE_COST
    tiles = (ceil_div(height // rows, params["ROW_PARTS"]) + (height % rows > 0)) * ceil_div(width, columns)
    vectors = ceil_div(ceil_div(problem.groups, lanes(limits)), params["CHANNEL_PARTS"])
    shares_lines = params["CHANNEL_PARTS"] > 1 and vectors * lanes(limits) < 4 * LINE_BYTES
    turns = ceil_div(problem.batch * params["ROW_PARTS"] * params["CHANNEL_PARTS"], limits.units)
    return turns * tiles * vectors * (tile + FINISHING_COST * round_up(rows * columns, 2)) * (1 + shares_lines)


def obstacle(problem: ByteProduct) -> str | None:
    return depthwise_obstacle(problem, MOST_TAPS if _patch(problem, 1, 1) <= LARGEST_PATCH else 0)


def space(problem: ByteProduct, limits: Limits) -> list[Params]:
    if reason := obstacle(problem):
        raise Declined(reason)
    (height, width), vectors, units = problem.out_size, ceil_div(problem.groups, lanes(limits)), limits.units
    cuts = [(n, units // n) for n in range(1, units + 1) if units % n == 0] if problem.batch < units else [(1, 1)]
    found = [
        {
            "TILE_Y": rows,
            "TILE_X": columns,
            "ROW_PARTS": min(down, height // rows),
            "CHANNEL_PARTS": min(along, vectors),
        }
        for rows, columns, (down, along) in product(range(1, min(4, height) + 1), range(1, min(8, width) + 1), cuts)
        if rows * columns <= registers(limits) // 2 and _patch(problem, rows, columns) <= LARGEST_PATCH
    ]
    return with_packing(problem, sorted(distinct(found), key=lambda params: _cost(problem, limits, params))[:MOST])


def build(problem: ByteProduct, limits: Limits, params: Params, buffers: int) -> Program:
    filters = round_up(problem.groups, lanes(limits)) * (prod(problem.window) + 1) * FLOAT_BYTES
    scratch = filters, limits.units * round_up(problem.groups, LINE_BYTES)
    text = byte_source("byte_depthwise.c", problem, limits, {**byte_defines(problem), **params})
    return packing_program(problem, text, params, buffers, scratch, limits.units)


FAMILY = Family("byte_depthwise", space, build)
