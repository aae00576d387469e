"""The family of tiled.cu: any matmul or convolution, with float32 multiply-adds."""

from collections.abc import Iterator
from itertools import product as combinations

from tinysweep.kernels.cuda import card, reduce
from tinysweep.kernels.cuda.card import WARP, ceil_div
from tinysweep.kernels.cuda.pipeline import Stage, ring_size, tile_sizes, tiles_per_block
from tinysweep.kernels.cuda.product import Product, Source, as_product
from tinysweep.kernels.family import Family, Params
from tinysweep.problem import Conv, Matmul
from tinysweep.program import Limits, Program

# What becomes of an operand that is contiguous along k (TRANSPOSE).
KEEP, BY_ELEMENT, BY_VECTOR = range(3)
THREAD_TILES = ((4, 4), (8, 4), (4, 8), (8, 8), (12, 8), (16, 8), (8, 16))
CANDIDATES = 32


def _stage(source: Source, rows: int, depth: int, transpose: int) -> Stage:
    width = min(source.width, 4)
    if not source.along_k:
        return Stage(source, rows, depth, False, width, padding=8 if width == 1 else 0)
    return Stage(source, rows, depth, transpose == KEEP, 1 if transpose == BY_ELEMENT else width, padding=4)


def _stages(product: Product, params: Params) -> tuple[Stage, Stage]:
    depth, transpose = params["BK"], params["TRANSPOSE"]
    return _stage(product.a, params["BM"], depth, transpose), _stage(product.b, params["BN"], depth, transpose)


def _threads(params: Params) -> int:
    return params["BM"] // params["TM"] * (params["BN"] // params["TN"]) * params["SLICES"]


def _shared_bytes(product: Product, params: Params, a: Stage, b: Stage) -> int:
    whole = params["SLICES"] == params["SPLIT"] == 1
    partial = 0 if whole else reduce.partial_bytes(params["SLICES"], params["BM"], params["BN"])
    return max(4 * ring_size(product, params, a, b), partial)


def _registers(params: Params, a: Stage, b: Stage) -> int:
    """About what a thread needs."""
    fragments = params["TM"] * (5 if a.k_major else 2) + params["TN"] * (5 if b.k_major else 2)
    return params["TM"] * params["TN"] + fragments + 32


def _tilings(product: Product) -> Iterator[dict[str, int]]:
    for tm, tn in THREAD_TILES:
        heights = tile_sizes(product.m, tuple(tm * threads for threads in (2, 4, 8, 16, 32)))
        widths = tile_sizes(product.n, tuple(tn * threads for threads in (2, 4, 8, 16, 32)))
        for bm, bn, slices in combinations(heights, widths, (1, 2, 4, 8, 16)):
            tiling = {"BM": bm, "BN": bn, "TM": tm, "TN": tn, "SLICES": slices}
            smallest = (bm, bn) == (heights[0], widths[0]) == (heights[-1], widths[-1])
            if _threads(tiling) in (64, 128, 256) and (slices <= 8 or smallest) and (tm * tn <= 64 or slices == 1):
                yield tiling


def _options(product: Product, limits: Limits) -> Iterator[Params]:
    widths = [source.width for source in (product.a, product.b) if source.along_k]
    transposes = (KEEP,) if not widths else (KEEP, BY_ELEMENT, BY_VECTOR) if max(widths) > 1 else (BY_ELEMENT,)
    for tiling in _tilings(product):
        tiles, slices = product.tiles(tiling["BM"], tiling["BN"]), tiling["SLICES"]
        for steps in tile_sizes(ceil_div(product.k, slices), (4, 8, 16))[-2:]:
            depth = max(8, steps * slices)
            for (split, cluster), transpose in combinations(
                reduce.splits(limits, tiles, ceil_div(product.k, depth)), transposes
            ):
                count = tiles_per_block(product, depth, split)
                stages = count + 1 if count <= 4 else 3 if steps == 16 else 4
                yield {
                    **tiling,
                    "BK": depth,
                    "STAGES": stages if card.generation(limits) >= 80 else 2,
                    "TRANSPOSE": transpose,
                    "SPLIT": split,
                    "CLUSTER": cluster,
                }


def _cycles(product: Product, limits: Limits, params: Params) -> float | None:
    """A rough running time, or None where the parameters do not fit the card."""
    a, b = _stages(product, params)
    threads, registers = _threads(params), _registers(params, a, b)
    resident = card.resident_blocks(limits, threads, registers, _shared_bytes(product, params, a, b))
    if not resident or registers > 240 or a.copies + b.copies > 32 * threads:
        return None
    tm, tn, split = params["TM"], params["TN"], params["SPLIT"]
    blocks = ceil_div(product.tiles(params["BM"], params["BN"]) * split, limits.units)
    count, steps, warps = (
        tiles_per_block(product, params["BK"], split),
        params["BK"] // params["SLICES"],
        threads // WARP,
    )

    copying = sum(stage.copies * (6 if stage.source.gathered else 3) for stage in (a, b)) / threads
    issue = steps * (tm * tn + (tm + tn)) + copying + 25
    active = min(blocks, resident) * warps
    busy = min(1, active / 4) * (0.8 if active <= 4 else 0.92 if active <= 8 else 1)
    multiplying = blocks * warps * (count * issue + 100 + 3 * tm * tn) / 4 / busy
    loading = blocks * count * params["BK"] * (params["BM"] + params["BN"]) * 4 / 32
    sums = params["BM"] * params["BN"]
    reducing = blocks * sums * (params["SLICES"] + 3 * (split > 1)) / 16
    joining = 0 if split == 1 else 1200 if params["CLUSTER"] else 3000
    waves = ceil_div(blocks, resident)
    return max(multiplying, loading) + 0.2 * min(multiplying, loading) + reducing + joining + 1000 * waves


def ranked(product: Product, limits: Limits) -> list[Params]:
    timed = [(cycles, params) for params in _options(product, limits) if (cycles := _cycles(product, limits, params))]
    return [params for _, params in sorted(timed, key=lambda pair: pair[0])]


def space(problem: Matmul | Conv, limits: Limits) -> list[Params]:
    def kind(params: Params) -> tuple[int, ...]:
        return params["BM"], params["BN"], params["TM"] * params["TN"], params["SPLIT"]

    return card.shortlist(ranked(as_product(problem), limits), kind, CANDIDATES)


def build(problem: Matmul | Conv, limits: Limits, params: Params, buffers: int) -> Program:
    product = as_product(problem)
    a, b = _stages(product, params)
    threads, shared_bytes = _threads(params), _shared_bytes(product, params, a, b)
    blocks = ceil_div(product.tiles(params["BM"], params["BN"]) * params["SPLIT"], limits.units)
    resident = card.resident_blocks(limits, threads, _registers(params, a, b), shared_bytes)
    derived = {
        "THREADS": threads,
        "SHARED_BYTES": shared_bytes,
        "RESIDENT": max(1, min(blocks, resident)),
        "STAGED_TYPE": "f32",
        **a.defines("A"),
        **b.defines("B"),
    }
    return reduce.build_program("tiled", product, params, derived, buffers)


FAMILY = Family("tiled", space, build)
