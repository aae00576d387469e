"""The family of tiled.cu: any matmul or convolution, with float32 multiply-adds.

Small products are bound by latency, and convolutions also by address arithmetic.
"""

from collections.abc import Iterator
from itertools import product as combinations

from tinysweep.core.problem import Conv, Matmul
from tinysweep.core.program import Limits, Program
from tinysweep.kernels.cuda import card, cost, reduce
from tinysweep.kernels.cuda.cost import ThreadBlock
from tinysweep.kernels.cuda.pipeline import OperandTile, ring_size, tile_sizes, tiles_per_block
from tinysweep.kernels.cuda.product import CudaProduct, Source, as_product
from tinysweep.kernels.family import Family, Params
from tinysweep.kernels.rounding import ceil_div

# What becomes of an operand that is contiguous along k (TRANSPOSE).
KEEP, BY_ELEMENT, BY_VECTOR = range(3)
THREAD_TILES = ((4, 4), (8, 4), (4, 8), (8, 8), (8, 12), (12, 8), (8, 16))
CANDIDATES = 32


def _stage(source: Source, rows: int, depth: int, transpose: int) -> OperandTile:
    width = min(source.width, 4)
    if not source.along_k:
        return OperandTile(source, rows, depth, False, width, padding=8 if width == 1 else 0)
    return OperandTile(source, rows, depth, transpose == KEEP, 1 if transpose == BY_ELEMENT else width, padding=4)


def _threads(params: Params) -> int:
    return params["BM"] // params["TM"] * (params["BN"] // params["TN"]) * params["SLICES"]


def _block(product: CudaProduct, params: Params) -> ThreadBlock:
    bm, bn, tm, tn, depth, slices = (params[name] for name in ("BM", "BN", "TM", "TN", "BK", "SLICES"))
    a, b = _stage(product.a, bm, depth, params["TRANSPOSE"]), _stage(product.b, bn, depth, params["TRANSPOSE"])
    coalesced = b.k_major or product.out_width >= 4
    direct = slices == params["SPLIT"] == 1 and (coalesced or bm * bn > reduce.LARGEST_COALESCED_TILE)
    partial_tiles = 0 if direct else slices
    return ThreadBlock(
        a,
        b,
        threads=_threads(params),
        registers=tm * tn + tm * (5 if a.k_major else 2) + tn * (5 if b.k_major else 2) + 32,
        shared_bytes=max(4 * ring_size(product, params, a, b), reduce.partial_bytes(partial_tiles, bm, bn)),
        partial_tiles=partial_tiles,
        # Vectors along k put the operands of a multiply-add in the same register bank more often.
        instructions=depth // slices * tm * tn * (1 + 0.08 * (a.k_major + b.k_major)),
        shared_reads=depth // slices * (tm + tn) / 4,
    )


def _tilings(product: CudaProduct) -> Iterator[dict[str, int]]:
    for tm, tn in THREAD_TILES:
        heights = tile_sizes(product.m, tuple(tm * threads for threads in (2, 4, 8, 16, 32)))
        widths = tile_sizes(product.n, tuple(tn * threads for threads in (2, 4, 8, 16, 32)))
        for bm, bn, slices in combinations(heights, widths, (1, 2, 4, 8, 16) if tm * tn <= 64 else (1,)):
            tiling = {"BM": bm, "BN": bn, "TM": tm, "TN": tn, "SLICES": slices}
            if _threads(tiling) in (64, 128, 256, 512) and (slices <= 8 or bm * bn <= 64):
                yield tiling


def _options(product: CudaProduct, limits: Limits) -> Iterator[Params]:
    widest = max(source.width if source.along_k else 0 for source in (product.a, product.b))
    transposes = (KEEP, BY_ELEMENT, BY_VECTOR)[: widest + 1]
    asynchronous = card.generation(limits) >= 80
    for tiling in _tilings(product):
        tiles, slices = product.tiles(tiling["BM"], tiling["BN"]), tiling["SLICES"]
        for steps in tile_sizes(ceil_div(product.k, slices), (8, 16) if slices < 4 else (4, 8, 16)):
            depth = steps * slices
            for split, cluster in reduce.splits(limits, tiles, ceil_div(product.k, depth)):
                # A short sum is requested all at once.
                count = tiles_per_block(product, depth, split)
                stages = 2 if not asynchronous else count + 1 if count <= 4 else 3 if steps == 16 else 4
                shape = {**tiling, "BK": depth, "STAGES": stages, "SPLIT": split, "CLUSTER": cluster}
                yield from ({**shape, "TRANSPOSE": transpose} for transpose in transposes)


def space(problem: Matmul | Conv, limits: Limits) -> list[Params]:
    product = as_product(problem)
    ranked = cost.rank(product, limits, _options(product, limits), _block)
    return card.shortlist(ranked, lambda p: (p["BM"], p["BN"], p["SLICES"], p["SPLIT"]), CANDIDATES)


def build(problem: Matmul | Conv, limits: Limits, params: Params, buffers: int) -> Program:
    product = as_product(problem)
    block = _block(product, params)
    blocks = reduce.blocks_per_unit(limits, product.tiles(params["BM"], params["BN"]), params)
    derived = {**block.defines(), "STAGED_TYPE": "f32", "RESIDENT": max(1, min(blocks, block.resident(limits)))}
    return reduce.build_program("tiled", product, limits, params, derived, buffers)


FAMILY = Family("tiled", space, build)
