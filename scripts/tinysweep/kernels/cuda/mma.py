"""The family of mma.cu: any float16 matmul or convolution, on the tensor cores of Turing and later cards."""

from collections.abc import Iterator
from itertools import product as combinations

from tinysweep.kernels.cuda import card, reduce
from tinysweep.kernels.cuda.access import require_dtype
from tinysweep.kernels.cuda.card import WARP, ceil_div
from tinysweep.kernels.cuda.pipeline import Stage, ring_size, tile_sizes, tiles_per_block
from tinysweep.kernels.cuda.product import Product, as_product
from tinysweep.kernels.family import Declined, Family, Params
from tinysweep.problem import Conv, Matmul
from tinysweep.program import Limits, Program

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
    (32, 64, 32, 16),
    (32, 32, 16, 16),
    (16, 64, 16, 16),
    (64, 16, 16, 16),
)
PADDING = 8  # puts the eight lines that ldmatrix reads together in different banks
CANDIDATES = 16


def _stages(product: Product, params: Params) -> tuple[Stage, Stage]:
    a, b = (
        Stage(source, params[rows], params["BK"], source.along_k, source.width, PADDING)
        for source, rows in ((product.a, "BM"), (product.b, "BN"))
    )
    return a, b


def _threads(params: Params) -> int:
    return params["BM"] // params["WM"] * (params["BN"] // params["WN"]) * WARP


def _shared_bytes(product: Product, params: Params) -> int:
    partial = reduce.partial_bytes(1, params["BM"], params["BN"]) if params["SPLIT"] > 1 else 0
    return max(2 * ring_size(product, params, *_stages(product, params)), partial)


def _options(product: Product, limits: Limits) -> Iterator[Params]:
    asynchronous = card.generation(limits) >= 80 and max(product.a.width, product.b.width) > 1
    for (bm, bn, wm, wn), depth in combinations(TILINGS, tile_sizes(product.k, (32, 64, 128))):
        for split, cluster in reduce.splits(limits, product.tiles(bm, bn), ceil_div(product.k, depth)):
            stages = 2 if not asynchronous else 4 if bm * bn <= 64 * 64 or depth == 32 else 3
            tiling = {"BM": bm, "BN": bn, "BK": depth, "WM": wm, "WN": wn}
            yield {**tiling, "STAGES": stages, "SPLIT": split, "CLUSTER": cluster}


def _cycles(product: Product, limits: Limits, params: Params) -> float | None:
    """A rough running time, or None where the parameters do not fit the card."""
    stages, threads, split = _stages(product, params), _threads(params), params["SPLIT"]
    held = sum(stage.copies for stage in stages if stage.width == 1) // threads
    registers = params["WM"] * params["WN"] // WARP + (params["WM"] + params["WN"]) // 2 + 2 * held + 32
    resident = card.resident_blocks(limits, threads, registers, _shared_bytes(product, params))
    if not resident or registers > 255 or sum(stage.copies for stage in stages) > 48 * threads:
        return None
    blocks = ceil_div(product.tiles(params["BM"], params["BN"]) * split, limits.units)
    count, waves = tiles_per_block(product, params["BK"], split), ceil_div(blocks, resident)

    sums = params["BM"] * params["BN"]
    multiplying = params["BK"] * max(sums / 2560, sums * (1 / params["WM"] + 1 / params["WN"]) / 64)
    loading = max(params["BK"] * (params["BM"] + params["BN"]) / 16, sum(stage.copies for stage in stages) / 10)
    streaming = count * (blocks * max(multiplying, loading) + waves * (500 if held else 100))
    joining = 0 if split == 1 else blocks * sums / 4 + (1200 if params["CLUSTER"] else 3000)
    return streaming + joining + 1000 * waves + blocks * sums / 8


def ranked(product: Product, limits: Limits) -> list[Params]:
    timed = [(cycles, params) for params in _options(product, limits) if (cycles := _cycles(product, limits, params))]
    return [params for _, params in sorted(timed, key=lambda pair: pair[0])]


def space(problem: Matmul | Conv, limits: Limits) -> list[Params]:
    require_dtype(problem, "float16")
    if card.generation(limits) < 75:
        raise Declined(f"ldmatrix needs sm_75, and this card is {limits.arch}")
    return card.shortlist(ranked(as_product(problem), limits), lambda p: (p["BM"], p["BN"], p["SPLIT"]), CANDIDATES)


def build(problem: Matmul | Conv, limits: Limits, params: Params, buffers: int) -> Program:
    product = as_product(problem)
    a, b = _stages(product, params)
    derived = {
        "THREADS": _threads(params),
        "SHARED_BYTES": _shared_bytes(product, params),
        "SLICES": 1,
        "PROMOTE": int(problem.out.dtype == "float32"),
        "STAGED_TYPE": "f16",
        **a.defines("A"),
        **b.defines("B"),
    }
    return reduce.build_program("mma", product, params, derived, buffers)


FAMILY = Family("mma", space, build)
