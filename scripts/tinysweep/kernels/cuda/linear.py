"""The family of linear.cu: a `Linear` problem, whose weights are dequantised in registers.

It takes up to 8 rows on 16-bit weights, in place, and any number on quantised ones, packed once.
"""

from collections.abc import Iterator
from itertools import product
from pathlib import Path

from tinysweep.core.dtypes import DTYPES
from tinysweep.core.linear import FLOAT_FORMATS, FORMATS, QUANTISED, Linear
from tinysweep.core.program import Limits, Program
from tinysweep.kernels import reach
from tinysweep.kernels.cuda import access, card
from tinysweep.kernels.cuda.card import WARP
from tinysweep.kernels.family import Declined, Defines, Family, Params, best_first, output_buffers, specialise
from tinysweep.kernels.linear import linear_defines
from tinysweep.kernels.rounding import ceil_div, round_up

MOST_ROWS, MOST_HELD = 8, 8  # of activations in a block, and chunks in a thread's registers
PACK_THREADS, BAND, CANDIDATES = 128, 32, 14
WEIGHT_TYPES = {name: DTYPES[dtype].element for dtype, name in FLOAT_FORMATS.items()}


def _chunk(problem: Linear) -> int:
    """The weights in one thread's load."""
    return 32 if problem.format in QUANTISED else 8


def _width(params: Params) -> int:
    return WARP // params["K_LANES"] * params["COLUMNS"]


def _blocks(problem: Linear, params: Params) -> int:
    return ceil_div(problem.m, params["BM"]) * ceil_div(problem.n, _width(params))


def _staged_bytes(problem: Linear) -> int:
    return 4 * problem.k // _chunk(problem) * (_chunk(problem) + 4)


def _shapes(problem: Linear, limits: Limits) -> Iterator[tuple[int, ...]]:
    """THREADS, K_LANES, COLUMNS and STAGED.

    A sweep times a layer from L2, and in a model its weights come from memory. So one row gets only the shapes that
    do well there: whole lines for each warp, and most weights on their way before the wait.
    """
    if problem.m > 1:
        return product((64, 128, 256, 512), (4, 8, 32), (1, 2, 4), (0,))
    if problem.format not in QUANTISED:
        return product((64, 128, 256), (32,), (2, 4), (0,))
    fits = _staged_bytes(problem) <= limits.local_bytes // 3
    shapes = product((128, 256, 512), ((4, 2), (4, 4), (8, 4)), (1, 0) if fits else (0,))
    return ((threads, *shape, staged) for threads, shape, staged in shapes)


def _options(problem: Linear, limits: Limits) -> Iterator[tuple[float, Params]]:
    """Each with rough cycles: the busiest multiprocessor's loads, and the rounds that wait for memory."""
    rows, chunk = min(problem.m, MOST_ROWS), _chunk(problem)
    for threads, lanes, columns, staged in _shapes(problem, limits):
        steps = ceil_div(problem.k // chunk, threads // WARP * lanes)
        rounds = ceil_div(steps, MOST_HELD // columns // (1 if rows == 1 else 2))
        params = {"THREADS": threads, "K_LANES": lanes, "COLUMNS": columns, "BM": rows}
        params |= {"UNROLL": ceil_div(steps, rounds), "STAGED": staged}
        blocks = ceil_div(_blocks(problem, params), limits.units)
        lines = ceil_div(lanes * chunk, 32) * chunk // 4 * rows  # that one warp's step asks the first cache for
        step = max(lines, columns * (chunk * (3 + rows) / 4 + 16))
        waves = ceil_div(blocks * threads, card.RESIDENT_THREADS)
        yield blocks * threads / WARP * (steps * step + 8 * rows * columns) + 600 * waves * rounds, params


def space(problem: Linear, limits: Limits) -> list[Params]:
    if problem.m > MOST_ROWS and problem.format not in QUANTISED:
        raise Declined(f"with over {MOST_ROWS} rows, the matrix products are faster")
    results = [(operand, problem.out_shape) for operand in (problem.out, *problem.extras)]
    reach.require_reach([(problem.x, (problem.m, problem.k)), *results])
    if problem.n * problem.k // _chunk(problem) >= reach.INDEX_LIMIT:
        raise Declined("its weights are too large for 32-bit offsets")
    ranked = best_first(_options(problem, limits))
    return card.shortlist(ranked, lambda params: (params["K_LANES"], params["COLUMNS"]), CANDIDATES)


def _packed_bytes(problem: Linear) -> int:
    blocks, weights = FORMATS[problem.format], round_up(problem.n, BAND) * problem.k
    scales = weights // blocks.size * 2 * (1 + blocks.has_minimum) + (blocks.size > blocks.group) * weights // 16
    return round_up(weights * blocks.bits // 8 + scales + 8, reach.VECTOR_BYTES)


def build(problem: Linear, limits: Limits, params: Params, buffers: int) -> Program:
    threads, is_packed = params["THREADS"], problem.format in QUANTISED
    shared_bytes = 4 * threads // WARP * params["BM"] * _width(params) + params["STAGED"] * _staged_bytes(problem)
    defines: Defines = {**params, **linear_defines(problem), **access.output_defines(problem, (1,))}
    defines |= {"CHUNK": _chunk(problem), "SHARED_BYTES": shared_bytes}
    defines["X_WIDTH"] = min(4, reach.vector_width(problem.x, (problem.m, problem.k), (1,)))
    if is_packed:
        defines |= {"PACKED_BYTES": _packed_bytes(problem), "PACK_THREADS": PACK_THREADS, "BAND": BAND}
    else:
        defines["WEIGHT_TYPE"] = WEIGHT_TYPES[problem.format]
    weights, blocks = buffers if is_packed else problem.weight, _blocks(problem, params)
    args = (*output_buffers(problem), weights, problem.x.buffer)
    packers = ceil_div(problem.n * problem.k // FORMATS[problem.format].size, PACK_THREADS)
    return Program(
        source=specialise(Path(__file__).with_name("linear.cu"), defines),
        setup=(access.launch("pack", (buffers, problem.weight), packers, PACK_THREADS),) * is_packed,
        launches=(access.launch("linear", args, blocks, threads, shared_bytes, overlaps=True, early=[weights]),),
        scratch=(_packed_bytes(problem),) * is_packed,
        layout=f"{problem.format} {problem.n}×{problem.k} in bands of chunks",
    )


FAMILY = Family("linear", space, build)
