"""The family of matvec.cu: a few vectors times a matrix, where reading the matrix is all that counts."""

from collections.abc import Iterator
from itertools import product as combinations

from tinysweep.core.problem import Matmul
from tinysweep.core.program import Limits, Program
from tinysweep.kernels.cuda import card, reduce
from tinysweep.kernels.cuda.card import WARP
from tinysweep.kernels.cuda.product import CudaProduct, as_product
from tinysweep.kernels.family import Declined, Defines, Family, Params
from tinysweep.kernels.rounding import ceil_div

MOST_VECTORS = 8
LOADED_REGISTERS = 96  # what a thread may hold in flight
MOST_UNROLLED = 16
CANDIDATES = 24


def _layouts(product: CudaProduct) -> Iterator[tuple[int, int, int]]:
    """THREADS, K_THREADS and COLUMNS."""
    for threads in (128, 256, 512, 1024):
        if product.b.along_k:
            sharing = [count for count in (1, 4, 8, 16, 32, 64, 128, 256) if count <= threads]
            yield from combinations([threads], sharing, (1, 2, 4))
        else:
            yield from ((threads, threads // lanes, product.b.width) for lanes in (1, 2, 4, 8, 16, 32, 128))


def _depth(product: CudaProduct) -> int:
    return product.b.width if product.b.along_k else 1


def _step_registers(product: CudaProduct, columns: int) -> int:
    return ceil_div(_depth(product) * (columns * product.b.element_bytes + product.m * product.a.element_bytes), 4)


def _slices(product: CudaProduct, threads: int, k_threads: int) -> int:
    """How many warps share one sum."""
    return ceil_div(k_threads, WARP) if product.b.along_k else min(k_threads, threads // WARP)


def _options(product: CudaProduct, limits: Limits) -> Iterator[Params]:
    for threads, k_threads, columns in _layouts(product):
        width, steps = threads // k_threads * columns, ceil_div(product.k, k_threads * _depth(product))
        room = min(LOADED_REGISTERS, card.REGISTERS // threads - 24 - product.m * columns)
        longest = min(MOST_UNROLLED, room // _step_registers(product, columns))
        if (
            longest < 1
            or reduce.partial_bytes(_slices(product, threads, k_threads), product.m, width) > limits.local_bytes
        ):
            continue
        for split, cluster in reduce.splits(limits, product.tiles(product.m, width), steps):
            share = ceil_div(steps, split)
            yield {
                "THREADS": threads,
                "K_THREADS": k_threads,
                "COLUMNS": columns,
                "UNROLL": ceil_div(share, ceil_div(share, longest)),
                "SPLIT": split,
                "CLUSTER": cluster,
            }


def _width(params: Params) -> int:
    return params["THREADS"] // params["K_THREADS"] * params["COLUMNS"]


def _blocks(product: CudaProduct, limits: Limits, params: Params) -> tuple[int, int]:
    """How many blocks the busiest multiprocessor gets, and how many of them it holds at a time."""
    blocks = reduce.blocks_per_unit(limits, product.tiles(product.m, _width(params)), params)
    columns = params["COLUMNS"]
    registers = 24 + product.m * columns + params["UNROLL"] * _step_registers(product, columns)
    return blocks, max(1, min(blocks, card.resident_blocks(limits, params["THREADS"], registers, 0)))


def _cycles(product: CudaProduct, limits: Limits, params: Params) -> float:
    """A rough running time."""
    threads, k_threads, columns, split = (params[name] for name in ("THREADS", "K_THREADS", "COLUMNS", "SPLIT"))
    blocks, resident = _blocks(product, limits, params)
    waves = ceil_div(blocks, resident)
    terms = k_threads * _depth(product) * params["UNROLL"]
    rounds = ceil_div(product.k, split * terms)

    run = (k_threads * _depth(product) if product.b.along_k else _width(params)) * product.b.element_bytes
    matrix = blocks * rounds * terms * _width(params) * product.b.element_bytes / 40 * max(1, 64 / run)
    vectors = blocks * rounds * terms * product.m * (threads // k_threads if product.b.along_k else 1) / 24
    shuffles = blocks * threads / WARP * (product.m * columns * min(k_threads, WARP).bit_length() + 15)
    joining = 0 if split == 1 else 900 if params["CLUSTER"] else 1800 + 30 * split
    return matrix + vectors / 2 + shuffles + joining + 400 * waves * rounds


def space(problem: Matmul, limits: Limits) -> list[Params]:
    if problem.m > MOST_VECTORS:
        raise Declined(f"only a matmul with at most {MOST_VECTORS} rows is a matrix-vector product")
    product = as_product(problem)
    ranked = sorted(_options(product, limits), key=lambda params: _cycles(product, limits, params))
    return card.shortlist(ranked, lambda p: (_width(p), p["SPLIT"]), CANDIDATES)


def build(problem: Matmul, limits: Limits, params: Params, buffers: int) -> Program:
    product = as_product(problem)
    slices = _slices(product, params["THREADS"], params["K_THREADS"])
    derived: Defines = {
        "BM": product.m,
        "BN": _width(params),
        "SLICES": slices,
        "SHARED_BYTES": reduce.partial_bytes(slices, product.m, _width(params)),
        "RESIDENT": _blocks(product, limits, params)[1],
        "ALONG_K": int(product.b.along_k),
        "B_WIDTH": product.b.width,
        "A_WIDTH": min(product.a.width, _depth(product)) if product.a.along_k else 1,
    }
    return reduce.build_program("matvec", product, limits, params, derived, buffers)


FAMILY = Family("matvec", space, build, only=Matmul)
