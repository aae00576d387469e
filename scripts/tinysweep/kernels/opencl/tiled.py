"""The family of tiled.cl: any matmul, through tiles in local memory."""

from collections.abc import Iterator
from itertools import product
from math import ceil, prod
from pathlib import Path

from tinysweep.core.problem import Matmul, Operand
from tinysweep.core.program import Launch, Limits, Program
from tinysweep.kernels.family import (
    Declined,
    Defines,
    Family,
    Params,
    distinct,
    epilogue_defines,
    operand_defines,
    output_buffers,
    specialise,
)
from tinysweep.kernels.opencl.elements import require_known_types
from tinysweep.kernels.reach import factors, require_int_offsets, vector_width

# A work-item's rows, columns and vector width, and the depths of a tile. A CPU driver runs a group's work-items one
# after another and reloads their sums at each barrier, so it wants deep tiles.
GPU_TILES, GPU_DEPTHS = ((8, 8, 4), (8, 4, 4), (4, 8, 4), (4, 4, 4), (2, 4, 4)), (16, 32)
CPU_TILES, CPU_DEPTHS = ((6, 16, 8), (4, 16, 8), (8, 8, 8), (4, 8, 8)), (64, 256)
GROUPS = ((16, 16), (16, 8), (8, 16), (8, 8), (4, 16), (4, 8), (64, 1))  # work-items along n and m
ITEMS_TO_FILL_A_UNIT = 256
CANDIDATES = 24


def _enough(size: int, wanted: int) -> int:
    """`wanted`, or else the least power of two that covers a smaller size."""
    return min(wanted, 1 << (size - 1).bit_length())


def _tilings(problem: Matmul, limits: Limits) -> Iterator[Params]:
    tiles, depths = (CPU_TILES, CPU_DEPTHS) if limits.vector_bytes else (GPU_TILES, GPU_DEPTHS)
    for (rows, columns, lanes), (across, down), depth in product(tiles, GROUPS, depths):
        tm, tn = _enough(problem.m, rows), max(lanes, _enough(problem.n, columns))
        across, down = _enough(ceil(problem.n / tn), across), _enough(ceil(problem.m / tm), down)
        bm, bn, bk = tm * down, tn * across, max(4, _enough(problem.k, depth))
        if across * down <= limits.local_threads and 4 * bk * (bm + bn + 8 + lanes) <= limits.local_bytes:
            yield {"BM": bm, "BN": bn, "BK": bk, "TM": tm, "TN": tn, "LANES": lanes}


def _grid(problem: Matmul, params: Params) -> tuple[int, int, int]:
    return ceil(problem.n / params["BN"]), ceil(problem.m / params["BM"]), prod(problem.batch)


def _cost(problem: Matmul, limits: Limits, params: Params) -> float:
    """Only for ranking: the busiest unit's multiply-adds, made dearer by what feeds them."""
    bm, bn, bk, tm, tn = (params[name] for name in ("BM", "BN", "BK", "TM", "TN"))
    groups = ceil(prod(_grid(problem, params)) / limits.units)
    feeding = 2 * (1 / tm + 1 / tn) + 16 * (1 / bm + 1 / bn) + 2 / bk
    idle = 1 if limits.vector_bytes else max(1, ITEMS_TO_FILL_A_UNIT / (groups * bm * bn / (tm * tn)))
    return groups * bm * bn * bk * ceil(problem.k / bk) * (1 + feeding) * idle


def space(matmul: Matmul, limits: Limits) -> list[Params]:
    require_int_offsets(matmul)
    require_known_types((matmul.a, matmul.b, matmul.out, *matmul.extras), matmul.epilogue)
    if not (tilings := distinct(_tilings(matmul, limits))):
        raise Declined("the device's work-groups or local memory are too small")
    return sorted(tilings, key=lambda params: _cost(matmul, limits, params))[:CANDIDATES]


def _run(operand: Operand, shape: tuple[int, ...], axis: int, tile: int) -> int:
    return 4 if tile % 4 == 0 and vector_width(operand, shape, (axis,)) >= 4 else 1


def build(matmul: Matmul, limits: Limits, params: Params, buffers: int) -> Program:
    defines: Defines = {**params, "M": matmul.m, "N": matmul.n, "K": matmul.k, "BATCH_Q": matmul.batch[1]}
    defines["ON_CPU"] = int(limits.vector_bytes > 0)
    for name, axes, (operand, shape) in zip("AB", ("PQMK", "PQKN"), factors(matmul), strict=True):
        moving = [axis for axis in (2, 3) if shape[axis] > 1 and operand.strides[axis]]
        nearest = min(moving, key=lambda axis: abs(operand.strides[axis]), default=3)
        defines |= operand_defines(name, operand, axes)
        defines[f"{name}_ALONG_K"] = int(axes[nearest] == "K")
        defines[f"{name}_RUN"] = _run(operand, shape, nearest, params[f"B{axes[nearest]}"])
    defines |= operand_defines("OUT", matmul.out, "PQMN") | epilogue_defines(matmul)
    defines["OUT_RUN"] = _run(matmul.out, matmul.out_shape, 3, params["BN"])
    launch = Launch(
        entry="tiled",
        args=(*output_buffers(matmul), matmul.a.buffer, matmul.b.buffer),
        global_size=_grid(matmul, params),
        local_size=(params["BN"] // params["TN"], params["BM"] // params["TM"], 1),
    )
    return Program(source=specialise(Path(__file__).with_name("tiled.cl"), defines), launches=(launch,))


FAMILY = Family("tiled", space, build, only=Matmul)
