"""Any product or convolution of bytes, by byte_matmul.c.

It multiplies with AMX, VNNI's `vpdpbusd`, NEON's `sdot` or `smull`, or else `pmaddwd`. x86's faster `pmaddubsw`
saturates its 16-bit sums, so it is not used. With few input channels, requantising limits it.
"""

from collections.abc import Sequence
from itertools import product

from tinysweep.core.integer import ByteProduct
from tinysweep.core.program import Limits, Program
from tinysweep.kernels.cpu import byte_depthwise
from tinysweep.kernels.cpu.byte_source import LINE_BYTES, byte_source
from tinysweep.kernels.cpu.source import FLOAT_BYTES, cache_floats, even_step, lanes, pieces, registers
from tinysweep.kernels.family import Declined, Family, Params, distinct
from tinysweep.kernels.quantised import byte_defines, depth, packing_program, pixels, with_packing
from tinysweep.kernels.rounding import ceil_div, round_up

PAGE_BYTES = 4096
ENTRY_BYTES = 2  # at most: the source chooses, by the instructions that its compiler has
TURN = 4  # steps of the depth in one turn of the loop
STAGING_COST, WEIGHT_COST = 4, 12  # of a vector that is staged, or fetched from afar, in multiply-adds
MOST = 8
SQUARE, TILE_DEPTH = 32, 64  # rows and columns of AMX's sums, and the bytes of the depth in one of their steps


def _row_bytes(problem: ByteProduct, limits: Limits) -> int:
    """Rows that are far apart by a power of two would share the cache's sets."""
    size = round_up(depth(problem) * ENTRY_BYTES, lanes(limits) * FLOAT_BYTES)
    return size + LINE_BYTES * (size % (PAGE_BYTES // 4) == 0)


def _tiles(limits: Limits) -> list[tuple[int, int]]:
    """Beside the sums, a tile needs one broadcast, and the weights and the products of a row."""
    tallest = ((min(8, (registers(limits) - 1 - 2 * vectors) // vectors), vectors) for vectors in (1, 2, 3, 4))
    return [(rows - fewer, vectors) for rows, vectors in tallest for fewer in (0, 1) if rows - fewer > 1]


def _cost(problem: ByteProduct, limits: Limits, params: Params) -> float:
    """Of the slowest thread, for one step of the depth."""
    down, along, width = params["ROW_PARTS"], params["COLUMN_PARTS"], lanes(limits)
    rows = min(pixels(problem), ceil_div(ceil_div(pixels(problem), params["MR"]), down) * params["MR"])
    vectors = ceil_div(problem.out_channels, width)
    vectors = min(vectors, ceil_div(ceil_div(vectors, params["NV"]), along) * params["NV"])
    tiles = product(pieces(rows, params["MR"]), pieces(vectors, params["NV"]))
    work = sum(m * n * (max(r * v, r + v) + (r + v) / 4) for (r, m), (v, n) in tiles)
    moves = STAGING_COST * rows / width + WEIGHT_COST * vectors * ceil_div(rows, params["BLOCK"] * params["MR"]) / 4
    return ceil_div(problem.groups * down * along, limits.units) * (work + moves)


def _on_tiles(problem: ByteProduct, limits: Limits, cuts: Sequence[tuple[int, int]]) -> list[Params]:
    """They are so fast that moving the operands decides."""
    if not limits.has_byte_tiles or lanes(limits) != SQUARE // 2 or 2 * depth(problem) < TILE_DEPTH:
        return []
    rows, found = pixels(problem), []
    for (down, along), level in product(sorted(cuts, reverse=2 * rows > problem.out_channels), (2, 1)):
        room = cache_floats(limits, level) * FLOAT_BYTES // (4 if level > 1 else 2)
        squares = even_step(ceil_div(rows, down * SQUARE), max(1, room // (SQUARE * depth(problem))))
        found.append({"MR": 4, "NV": 2, "BLOCK": squares * SQUARE // 4, "ROW_PARTS": down, "COLUMN_PARTS": along})
    return [{**params, "TILES": 1} for params in distinct(found)]


def space(problem: ByteProduct, limits: Limits) -> list[Params]:
    if not byte_depthwise.obstacle(problem):
        raise Declined("a depthwise convolution reuses nothing that is staged")
    row_bytes, found = _row_bytes(problem, limits), []
    cuts = [(n, limits.units // n) for n in range(1, limits.units + 1) if limits.units % n == 0]
    cuts = cuts if problem.groups < limits.units else [(1, 1)]
    weights_are_near = row_bytes * problem.out_channels <= cache_floats(limits, 2) * FLOAT_BYTES // 2
    for (rows, vectors), (down, along) in product(_tiles(limits), cuts):
        rows, vectors = min(rows, pixels(problem)), min(vectors, ceil_div(problem.out_channels, lanes(limits)))
        tiles = ceil_div(ceil_div(pixels(problem), rows), down)
        room = cache_floats(limits, 1 if weights_are_near else 2) * FLOAT_BYTES // 2
        block = even_step(tiles, max(4, room // (rows * (row_bytes + problem.out_channels * weights_are_near))))
        found.append({"MR": rows, "NV": vectors, "BLOCK": block, "ROW_PARTS": down, "COLUMN_PARTS": along})
    ranked = sorted(distinct(found), key=lambda params: _cost(problem, limits, params))
    # The estimate knows least about sharing between cores, so the best of each cut comes early.
    bests = {params["ROW_PARTS"]: params for params in reversed(ranked)}
    plain, tiled = distinct([ranked[0], *bests.values(), *ranked]), _on_tiles(problem, limits, cuts)
    return with_packing(problem, (tiled + plain if pixels(problem) >= SQUARE // 4 else plain[:4] + tiled)[:MOST])


def _workspace_bytes(rows: int, row_bytes: int) -> int:
    """AMX reads whole squares."""
    return round_up(round_up(rows, SQUARE) * (row_bytes + 4), 2 * LINE_BYTES)


def build(problem: ByteProduct, limits: Limits, params: Params, buffers: int) -> Program:
    columns, rows, row_bytes = params["NV"] * lanes(limits), params["BLOCK"] * params["MR"], _row_bytes(problem, limits)
    steps = ceil_div(depth(problem) * ENTRY_BYTES, FLOAT_BYTES)
    panel_bytes, workspace = (steps + 2) * columns * FLOAT_BYTES, _workspace_bytes(rows, row_bytes)
    # The tiles of a block fetch the next panel between them, a share in each turn.
    fetched = min(2 * LINE_BYTES, round_up(ceil_div(TURN * columns * FLOAT_BYTES, max(1, params["BLOCK"] - 1)), 8))
    sizes = {"ROW_BYTES": row_bytes, "PANEL_BYTES": panel_bytes, "WORKSPACE_BYTES": workspace, "TURN": TURN}
    sizes |= {"FETCHED": fetched, "SQUARE_FETCHED": round_up(ceil_div(TILE_DEPTH * SQUARE**2, rows), LINE_BYTES)}
    text = byte_source("byte_matmul.c", problem, limits, {**byte_defines(problem), **sizes, "TILES": 0, **params})
    scratch = problem.groups * ceil_div(problem.out_channels, columns) * panel_bytes, limits.units * workspace
    return packing_program(problem, text, params, buffers, scratch, limits.units)


FAMILY = Family("byte_matmul", space, build)
