"""Programs whose blocks may share out K: the Python side of reduce.cuh."""

from collections.abc import Iterator
from math import gcd
from pathlib import Path

from tinysweep.core.program import Limits, Program
from tinysweep.kernels.cuda.access import launch
from tinysweep.kernels.cuda.card import LARGEST_CLUSTER, has_clusters
from tinysweep.kernels.cuda.overlap import prefetches
from tinysweep.kernels.cuda.product import CudaProduct
from tinysweep.kernels.family import Defines, Params, specialise
from tinysweep.kernels.rounding import ceil_div

COMBINE_THREADS = 64
SPLITS = (2, 3, 4, 5, 6, 7, 8, 10, 12, 16, 24, 32, 64, 128, 256)
LARGEST_COALESCED_TILE = 128 * 64  # a detour through shared memory would cost larger tiles their occupancy
BLOCKS_PER_UNIT = 6  # a grid with more than this gains nothing from a further split


def splits(limits: Limits, tiles: int, steps: int) -> Iterator[tuple[int, int]]:
    """SPLIT and CLUSTER for a grid of `tiles`, whose K has `steps` that cannot be divided."""
    yield 1, 0
    for split in SPLITS:
        busy = ceil_div(steps, ceil_div(steps, split))
        if tiles * split > BLOCKS_PER_UNIT * limits.units or busy <= split * 0.9:
            continue
        if has_clusters(limits) and split <= LARGEST_CLUSTER:
            yield split, 1
        yield split, 0


def usable_units(limits: Limits, cluster: int) -> int:
    """A cluster must fit within one group of multiprocessors, which leaves some of each group idle."""
    return limits.units - (limits.units // 11 if cluster > 2 else 0)


def blocks_per_unit(limits: Limits, tiles: int, params: Params) -> int:
    """How many blocks the busiest multiprocessor gets."""
    return ceil_div(tiles * params["SPLIT"], usable_units(limits, params["SPLIT"] * params["CLUSTER"]))


def _partial_pitch(columns: int) -> int:
    return columns + 4 if columns % 32 == 0 else columns


def partial_bytes(slices: int, rows: int, columns: int) -> int:
    return 4 * slices * rows * _partial_pitch(columns)


def build_program(
    entry: str, product: CudaProduct, limits: Limits, params: Params, derived: Defines, buffers: int
) -> Program:
    """The kernel `entry`, from the file of that name. `derived` has at least THREADS and SHARED_BYTES."""
    defines = {**product.defines, **params, **derived}
    rows, columns, split = (int(defines[name]) for name in ("BM", "BN", "SPLIT"))
    chunk = gcd(4, columns, product.out_width)
    defines |= {"CHUNK": chunk, "PARTIAL_PITCH": _partial_pitch(columns), "COMBINE_THREADS": COMBINE_THREADS}
    blocks, sources = product.tiles(rows, columns) * split, {"a": product.a, "b": product.b}
    factors = {name: (each.operand, each.shape) for name, each in sources.items()}
    defines["PREFETCHES"] = prefetches(factors | product.extras, blocks, limits)
    early = [each.operand.buffer for name, each in sources.items() if derived.get(f"{name.upper()}_EARLY")]
    source = specialise(Path(__file__).with_name(f"{entry}.cu"), defines)

    spills = split > 1 and not params["CLUSTER"]
    args = (*product.output_args, product.a.operand.buffer, product.b.operand.buffer, *[buffers] * spills)
    first = launch(entry, args, blocks, int(defines["THREADS"]), int(defines["SHARED_BYTES"]), True, early)
    if not spills:
        return Program(source=source, launches=(first,))
    sums = product.batches * product.m * product.n
    blocks = ceil_div(sums // chunk, COMBINE_THREADS)
    combine = launch("combine", (*product.output_args, buffers), blocks, COMBINE_THREADS, overlaps=True)
    return Program(source=source, launches=(first, combine), scratch=(4 * split * sums,))
