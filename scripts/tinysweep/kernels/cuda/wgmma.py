"""The family of wgmma.cu for 16-bit products on Hopper, and the builder that `split` shares.

With few rows, what one multiprocessor can load limits it. An unaligned operand is first copied to scratch.
"""

from collections.abc import Iterator
from itertools import product as combinations
from math import prod
from pathlib import Path

from tinysweep.core.problem import Conv, Matmul
from tinysweep.core.program import Launch, Limits, Program, TensorMap
from tinysweep.kernels import reach
from tinysweep.kernels.cuda import access, card, pack, patches
from tinysweep.kernels.cuda.card import WARP
from tinysweep.kernels.cuda.overlap import PREFETCHED_BYTES, prefetches
from tinysweep.kernels.cuda.pack import BOX, Packed
from tinysweep.kernels.cuda.product import CudaProduct, as_product
from tinysweep.kernels.cuda.reduce import usable_units
from tinysweep.kernels.family import Declined, Defines, Family, Params, specialise
from tinysweep.kernels.rounding import ceil_div

SOURCE = Path(__file__).with_name("wgmma.cu")
WARPGROUP = 128
LINE_BYTES, SLOT_ROWS = 128, 16
BARRIER_BYTES = 256
MOST_STAGES = 12
SPLITS = (2, 3, 4, 8)
CANDIDATES = 12


def _product(problem: Matmul | Conv) -> CudaProduct:
    return patches.in_patches(problem) if isinstance(problem, Conv) else as_product(problem)


def _out_map(problem: Matmul | Conv) -> TensorMap | None:
    # A box that overhangs the end of a row is clipped in units of 16 bytes at best.
    element_bytes = reach.ELEMENT_BYTES[problem.out.dtype]
    if isinstance(problem, Conv) or problem.n * element_bytes % reach.VECTOR_BYTES:
        return None
    return pack.map_in_place(problem.out, problem.out_shape, 3, (LINE_BYTES // element_bytes, SLOT_ROWS))


def _stage_bytes(params: Params) -> int:
    return params["PARTS"] * (params["BM"] + params["BN"]) * LINE_BYTES


def _other_bytes(params: Params) -> int:
    split = params["SPLIT"]
    partial_columns = 8 * split * ceil_div(params["BN"] // 8, split) * (split > 1)
    return params["BM"] * (params["SLOTS"] * LINE_BYTES + 4 * partial_columns) + BARRIER_BYTES


def _ways(product: CudaProduct, limits: Limits, bm: int, bn: int, has_map: bool) -> Iterator[tuple[int, int, int]]:
    """CLUSTER, SPLIT and SLOTS."""
    tiles, steps = product.tiles(bm, bn), ceil_div(product.k, BOX)
    slots = (0,) if not has_map else (2, 4) if bn == 256 else (2,)
    pairs = bn // BOX % 2 == 0 and 2 * bm < product.m + BOX
    yield from combinations((1, 2) if pairs else (1,), (1,), slots)
    for split in SPLITS:
        if tiles * split <= usable_units(limits, split) * (2 if bm == bn == BOX else 1) and steps >= 2 * split:
            yield 1, split, 0


def _options(problem: Matmul | Conv, product: CudaProduct, limits: Limits, parts: int) -> Iterator[Params]:
    # A 16-bit result hides the tensor core's rounding.
    promote = int(parts > 1 or problem.out.dtype == "float32")
    for bm, bn in combinations((64, 128), (64, 128, 192) if promote else (64, 128, 192, 256)):
        if bm >= product.m + BOX or bn >= product.n + BOX:
            continue
        for cluster, split, slots in _ways(product, limits, bm, bn, bool(_out_map(problem))):
            params = {"BM": bm, "BN": bn, "CLUSTER": cluster, "SPLIT": split, "SLOTS": slots}
            params |= {"PARTS": parts, "PROMOTE": promote}
            blocks = product.tiles(bm, bn) * split
            steps = ceil_div(product.k, BOX * split) * (1 if split > 1 else ceil_div(blocks, limits.units))
            is_alone = split == 1 or blocks <= usable_units(limits, split)
            room = (limits.local_bytes if is_alone else card.half_of_shared(limits)) - _other_bytes(params)
            if (stages := min(MOST_STAGES, max(steps, 2), room // _stage_bytes(params))) >= 2:
                yield {**params, "STAGES": stages}


def _cycles(product: CudaProduct, limits: Limits, params: Params) -> float:
    """A rough running time."""
    bm, bn, cluster, split, parts = (params[name] for name in ("BM", "BN", "CLUSTER", "SPLIT", "PARTS"))
    waves = ceil_div(product.tiles(bm * cluster, bn), usable_units(limits, split) // (cluster * split))
    multiplying = parts * (parts + 1) / 2 * bm * max(bn, (bn + BOX) * 0.8) / BOX * (1.15 if bm == BOX else 1)
    loading = parts * (bm + bn / cluster) * LINE_BYTES / 40
    step = max(multiplying, loading) * (1 + 0.3 / params["STAGES"])
    finishing = 4 * bn + (split > 1) * (800 + bm * bn / 10)
    return waves * (ceil_div(product.k, BOX * split) * step + finishing) + 500 * cluster


def ranked(problem: Matmul | Conv, limits: Limits, parts: int) -> list[Params]:
    if card.generation(limits) != 90:
        raise Declined(f"wgmma exists only on sm_90, and this card is {limits.arch}")
    product = _product(problem)
    copies = _copies(problem, product, parts) if isinstance(problem, Matmul) else ()
    if any(copy.elements * parts >= reach.INDEX_LIMIT for copy in copies):
        raise Declined("a packed operand is too large for 32-bit offsets")
    return sorted(_options(problem, product, limits, parts), key=lambda params: _cycles(product, limits, params))


def space(problem: Matmul | Conv, limits: Limits) -> list[Params]:
    access.tensor_core_type(problem, limits)
    return ranked(problem, limits, parts=1)[:CANDIDATES]


def _copies(matmul: Matmul, product: CudaProduct, parts: int) -> tuple[Packed, Packed]:
    batch, k = matmul.batch, matmul.k
    return Packed(product.a, batch, matmul.m, k, parts), Packed(product.b, batch, matmul.n, k, parts)


class _Factors:
    """A's and B's tensor maps, and the launches that first pack whatever the copy engine cannot read in place."""

    def __init__(self, problem: Matmul | Conv, product: CudaProduct, parts: int, buffers: int) -> None:
        self.defines: Defines = {"SCALED": int(parts == 2), "A_K_MAJOR": 1, "B_K_MAJOR": 1}
        self.scratch: list[int] = []
        self.launches: list[Launch] = []
        self.shifts: tuple[int, ...] = ()
        self.maps = patches.tensor_maps(problem) if isinstance(problem, Conv) else []
        if isinstance(problem, Matmul):
            self._pack(problem, _copies(problem, product, parts), buffers)

    def _pack(self, matmul: Matmul, copies: tuple[Packed, Packed], buffers: int) -> None:
        pack_blocks, operands = 0, (matmul.a.buffer, matmul.b.buffer)
        self.defines |= {"PACK_THREADS": pack.PACK_THREADS, "LINE_ALIGNMENT": pack.LINE_ALIGNMENT}
        for name, k_axis, copy, factor in zip("AB", (3, 2), copies, reach.factors(matmul), strict=True):
            inner = k_axis if copy.source.along_k else 5 - k_axis
            in_place = pack.map_in_place(*factor, inner, (BOX, BOX)) if copy.parts == 1 else None
            self.maps.append(in_place or copy.tensor_map(buffers + len(self.scratch)))
            if not in_place:
                self.scratch.append(copy.size)
                pack_blocks += copy.pack_blocks
            self.defines[f"{name}_PACK_BLOCKS"] = 0 if in_place else copy.pack_blocks
            self.defines |= {f"{name}_K_MAJOR": int(copy.source.along_k), f"{name}_WIDTH": copy.source.width}
        if self.defines["SCALED"]:
            self.shifts = (buffers + len(self.scratch),)
            self.scratch.append(4 * sum(prod(copy.counts) * copy.rows for copy in copies))
            blocks = sum(copy.measure_blocks for copy in copies)
            self.launches.append(access.launch("measure", (*operands, *self.shifts), blocks, WARP * WARP))
        if pack_blocks:
            packed = (*operands, *(one.buffer for one in self.maps), *self.shifts)
            self.launches.append(access.launch("pack", packed, pack_blocks, pack.PACK_THREADS))


def build(problem: Matmul | Conv, limits: Limits, params: Params, buffers: int) -> Program:
    product, parts, together = _product(problem), params["PARTS"], params["CLUSTER"] * params["SPLIT"]
    factors = _Factors(problem, product, parts, buffers)
    tiles = product.tiles(params["CLUSTER"] * params["BM"], params["BN"])
    blocks = together * (tiles if params["SPLIT"] > 1 else min(tiles, limits.units // together))
    shared_bytes = params["STAGES"] * _stage_bytes(params) + _other_bytes(params)
    read = zip("AB", (product.a.operand, product.b.operand), factors.maps, strict=True)
    early = {name: each.buffer for name, each, mapped in read if each.constant and each.buffer == mapped.buffer}
    defines = {
        **product.defines,
        **params,
        **factors.defines,
        **{f"{name}_EARLY": int(name in early) for name in "AB"},
        "SHARED_BYTES": shared_bytes,
        "BFLOAT": int(parts == 3 or product.a.operand.dtype == "bfloat16"),
        "PREFETCHES": prefetches(product.extras, blocks, limits),
        "PREFETCHED_STEPS": 2 * PREFETCHED_BYTES // (blocks * _stage_bytes(params)) * bool(early),
    }
    out_map = _out_map(problem) if params["SLOTS"] else None
    args: tuple[int | TensorMap, ...] = (*product.output_args, *factors.maps, *filter(None, [out_map]), *factors.shifts)
    threads = (params["BM"] // BOX + 1) * WARPGROUP
    return Program(
        source=specialise(SOURCE, defines),
        launches=(*factors.launches, access.launch("wgmma", args, blocks, threads, shared_bytes, True, early.values())),
        scratch=tuple(factors.scratch),
        arithmetic="plain" if parts == 1 else "split",
    )


FAMILY = Family("wgmma", space, build)
