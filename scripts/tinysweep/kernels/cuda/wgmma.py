"""The family of wgmma.cu for 16-bit matmuls on Hopper, and the builder that `split` shares."""

from collections.abc import Iterator
from itertools import product as combinations
from math import prod
from pathlib import Path

from tinysweep.core.problem import Matmul
from tinysweep.core.program import Limits, Program, TensorMap
from tinysweep.kernels.cuda import access, card, pack
from tinysweep.kernels.cuda.card import WARP
from tinysweep.kernels.cuda.pack import BOX, Packed
from tinysweep.kernels.cuda.product import CudaProduct, as_product
from tinysweep.kernels.family import Declined, Family, Params, specialise
from tinysweep.kernels.rounding import ceil_div

SOURCE = Path(__file__).with_name("wgmma.cu")
WARPGROUP = 128
LINE_BYTES, SLOT_ROWS = 128, 16
BARRIER_BYTES = 256
MOST_STAGES = 8
CANDIDATES = 12


def _out_map(matmul: Matmul) -> TensorMap | None:
    # A box that overhangs the end of a row is clipped in units of 16 bytes at best.
    element_bytes = access.ELEMENT_BYTES[matmul.out.dtype]
    if matmul.n * element_bytes % access.VECTOR_BYTES:
        return None
    return pack.map_in_place(matmul.out, matmul.out_shape, 3, (LINE_BYTES // element_bytes, SLOT_ROWS))


def _stage_bytes(params: Params) -> int:
    return params["PARTS"] * (params["BM"] + params["BN"]) * LINE_BYTES


def _other_bytes(params: Params) -> int:
    return params["BM"] * params["SLOTS"] * LINE_BYTES + BARRIER_BYTES


def _options(matmul: Matmul, limits: Limits, parts: int) -> Iterator[Params]:
    # A 16-bit result hides the tensor core's rounding.
    promote = int(parts > 1 or matmul.out.dtype == "float32")
    widths = (64, 128, 192) if promote else (64, 128, 192, 256)
    for bm, bn, cluster, slots in combinations((64, 128), widths, (1, 2), (2, 4) if _out_map(matmul) else (0,)):
        params = {"BM": bm, "BN": bn, "CLUSTER": cluster, "SLOTS": slots, "PARTS": parts, "PROMOTE": promote}
        stages = min(MOST_STAGES, (limits.local_bytes - _other_bytes(params)) // _stage_bytes(params))
        useful = bm * cluster < matmul.m + BOX and bn < matmul.n + BOX and (slots < 4 or bn == 256)
        if useful and stages >= 2 and bn // BOX % cluster == 0:
            yield {**params, "STAGES": stages}


def _cycles(product: CudaProduct, limits: Limits, params: Params) -> float:
    """A rough running time."""
    bm, bn, cluster, parts = (params[name] for name in ("BM", "BN", "CLUSTER", "PARTS"))
    waves = ceil_div(product.tiles(bm * cluster, bn), limits.units // cluster)
    multiplying = parts * (parts + 1) / 2 * bm * max(bn, (bn + BOX) * 0.8) / BOX * (1.15 if bm == BOX else 1)
    loading = parts * (bm + bn / cluster) * LINE_BYTES / 40
    step = max(multiplying, loading) * (1 + 0.3 / params["STAGES"])
    return waves * (ceil_div(product.k, BOX) * step + 4 * bn) + 500 * cluster


def ranked(problem: Matmul, limits: Limits, parts: int) -> list[Params]:
    if card.generation(limits) != 90:
        raise Declined(f"wgmma exists only on sm_90, and this card is {limits.arch}")
    product = as_product(problem)
    if any(copy.elements * parts >= access.INDEX_LIMIT for copy in _copies(problem, product, parts)):
        raise Declined("a packed operand is too large for 32-bit offsets")
    return sorted(_options(problem, limits, parts), key=lambda params: _cycles(product, limits, params))


def space(problem: Matmul, limits: Limits) -> list[Params]:
    access.tensor_core_type(problem, limits)
    return ranked(problem, limits, parts=1)[:CANDIDATES]


def _copies(matmul: Matmul, product: CudaProduct, parts: int) -> tuple[Packed, Packed]:
    batch, k = matmul.batch, matmul.k
    return Packed(product.a, batch, matmul.m, k, parts), Packed(product.b, batch, matmul.n, k, parts)


def build(problem: Matmul, limits: Limits, params: Params, buffers: int) -> Program:
    product, parts, cluster = as_product(problem), params["PARTS"], params["CLUSTER"]
    copies = _copies(problem, product, parts)
    shared_bytes = params["STAGES"] * _stage_bytes(params) + _other_bytes(params)
    defines = {
        **product.defines,
        **params,
        "SHARED_BYTES": shared_bytes,
        "SCALED": int(parts == 2),
        "BFLOAT": int(parts == 3 or problem.a.dtype == "bfloat16"),
        "PACK_THREADS": pack.PACK_THREADS,
        "LINE_ALIGNMENT": pack.LINE_ALIGNMENT,
    }

    scratch: list[int] = []
    maps: list[TensorMap] = []
    pack_blocks = 0
    for name, k_axis, copy, factor in zip("AB", (3, 2), copies, access.factors(problem), strict=True):
        inner = k_axis if copy.source.along_k else 5 - k_axis
        in_place = pack.map_in_place(*factor, inner, (BOX, BOX)) if parts == 1 else None
        maps.append(in_place or copy.tensor_map(buffers + len(scratch)))
        if not in_place:
            scratch.append(copy.size)
            pack_blocks += copy.pack_blocks
        defines[f"{name}_PACK_BLOCKS"] = 0 if in_place else copy.pack_blocks
        defines |= {f"{name}_K_MAJOR": int(copy.source.along_k), f"{name}_WIDTH": copy.source.width}

    launches = []
    operands = (problem.a.buffer, problem.b.buffer)
    shifts = (buffers + len(scratch),) if defines["SCALED"] else ()
    if shifts:
        scratch.append(4 * sum(prod(copy.counts) * copy.rows for copy in copies))
        blocks = sum(copy.measure_blocks for copy in copies)
        launches.append(access.launch("measure", (*operands, *shifts), blocks, WARP * WARP))
    if pack_blocks:
        packed = (*operands, *(one.buffer for one in maps), *shifts)
        launches.append(access.launch("pack", packed, pack_blocks, pack.PACK_THREADS))
    if params["SLOTS"] and (out_map := _out_map(problem)):
        maps.append(out_map)
    blocks = cluster * min(product.tiles(cluster * params["BM"], params["BN"]), limits.units // cluster)
    threads = (params["BM"] // BOX + 1) * WARPGROUP
    args: tuple[int | TensorMap, ...] = (*product.output_args, *maps, *shifts)
    launches.append(access.launch("wgmma", args, blocks, threads, shared_bytes, overlaps=True))
    return Program(
        source=specialise(SOURCE, defines),
        launches=tuple(launches),
        scratch=tuple(scratch),
        arithmetic="plain" if parts == 1 else "split",
    )


# Bulk tensor copies cannot gather a convolution's windows.
FAMILY = Family("wgmma", space, build, only=Matmul)
