"""The family of mma.cu: any 16-bit matmul or convolution, on the tensor cores of Turing and later cards.

Shared-memory bandwidth limits it, as do two-byte copies for NCHW images and odd strides.
"""

from collections.abc import Iterator
from itertools import product as combinations

from tinysweep.core.problem import Conv, Matmul
from tinysweep.core.program import Limits, Program
from tinysweep.kernels.cuda import card, cost, reduce
from tinysweep.kernels.cuda.access import tensor_core_type
from tinysweep.kernels.cuda.card import WARP
from tinysweep.kernels.cuda.cost import ThreadBlock
from tinysweep.kernels.cuda.pipeline import OperandTile, ring_size, tile_sizes
from tinysweep.kernels.cuda.product import CudaProduct, as_product
from tinysweep.kernels.family import Family, Params
from tinysweep.kernels.rounding import ceil_div

# BM, BN, WM and WN.
TILINGS = (
    (128, 256, 64, 64),
    (128, 128, 64, 64),
    (128, 128, 64, 32),
    (128, 64, 64, 32),
    (64, 128, 32, 64),
    (64, 64, 32, 32),
    (64, 64, 32, 16),
    (64, 32, 16, 32),
    (32, 128, 32, 32),
    (32, 64, 32, 16),
    (32, 64, 16, 16),
    (32, 32, 16, 16),
    (16, 64, 16, 16),
    (64, 16, 16, 16),
)
PADDING = 8  # puts the eight lines that ldmatrix reads together in different banks
TERMS_PER_SLOT = 640  # multiply-adds that a tensor core finishes in the time of one ordinary instruction
CANDIDATES = 16


def _block(product: CudaProduct, params: Params) -> ThreadBlock:
    bm, bn, wm, wn, depth = (params[name] for name in ("BM", "BN", "WM", "WN", "BK"))
    a = OperandTile(product.a, bm, depth, product.a.along_k, product.a.width, PADDING)
    b = OperandTile(product.b, bn, depth, product.b.along_k, product.b.width, PADDING)
    threads = bm // wm * (bn // wn) * WARP
    held = sum(stage.copies for stage in (a, b) if stage.held) // threads
    partial_tiles = int(params["SPLIT"] > 1 or bm * bn <= reduce.LARGEST_COALESCED_TILE)
    return ThreadBlock(
        a,
        b,
        threads=threads,
        registers=wm * wn // WARP + (wm + wn) // 2 + held + 32,
        shared_bytes=max(2 * ring_size(product, params, a, b), reduce.partial_bytes(partial_tiles, bm, bn)),
        partial_tiles=partial_tiles,
        instructions=depth * wm * wn / TERMS_PER_SLOT,
        shared_reads=depth * (wm + wn) / 128,
    )


def _options(product: CudaProduct, limits: Limits) -> Iterator[Params]:
    asynchronous = card.generation(limits) >= 80 and max(product.a.width, product.b.width) > 1
    for (bm, bn, wm, wn), depth in combinations(TILINGS, tile_sizes(product.k, (32, 64, 128))):
        for split, cluster in reduce.splits(limits, product.tiles(bm, bn), ceil_div(product.k, depth)):
            stages = 2 if not asynchronous else 4 if bm * bn <= 64 * 64 or depth == 32 else 3
            tiling = {"BM": bm, "BN": bn, "BK": depth, "WM": wm, "WN": wn}
            yield {**tiling, "STAGES": stages, "SPLIT": split, "CLUSTER": cluster}


def space(problem: Matmul | Conv, limits: Limits) -> list[Params]:
    tensor_core_type(problem, limits)
    product = as_product(problem)
    ranked = cost.rank(product, limits, _options(product, limits), _block)
    return card.shortlist(ranked, lambda p: (p["BM"], p["BN"], p["SPLIT"]), CANDIDATES)


def build(problem: Matmul | Conv, limits: Limits, params: Params, buffers: int) -> Program:
    product = as_product(problem)
    promote = int(problem.out.dtype == "float32")  # a 16-bit result hides the tensor core's rounding
    staged = tensor_core_type(problem, limits).element
    derived = {**_block(product, params).defines(), "STAGED_TYPE": staged, "SLICES": 1, "PROMOTE": promote}
    return reduce.build_program("mma", product, limits, params, derived, buffers)


FAMILY = Family("mma", space, build)
