"""The families of attention: for few queries, for Hopper, on any tensor cores, and on the float32 units."""

from collections.abc import Iterator
from itertools import product
from math import prod
from pathlib import Path

from tinysweep.core.dtypes import DTYPES, ROUNDINGS
from tinysweep.core.fused import Attention
from tinysweep.core.problem import Operand
from tinysweep.core.program import Limits, Program, TensorMap
from tinysweep.kernels.cuda import access, card, pack
from tinysweep.kernels.cuda.card import WARP
from tinysweep.kernels.cuda.pack import BOX
from tinysweep.kernels.family import Declined, Defines, Family, Params, output_buffers, specialise
from tinysweep.kernels.rounding import ceil_div, round_up
from tinysweep.kernels.scores import attention_buffers, attention_defines

PIECE, QUAD = 16, 4
LARGEST_HEAD = 256
CACHED_BYTES = 16 << 20  # of keys and values, which L2 can hold beside the rest
SPARE_REGISTERS = 28  # beside the scores, the weights and the sums
CANDIDATES = 8
FEW_QUERIES = 8
HOPPER_REGISTERS = {64: 232, 128: 232, 192: 160, 256: 112}  # by BM: what the copying warpgroup leaves to the others
RINGS = 1024  # bytes for their barriers


def _factors(problem: Attention) -> dict[str, tuple[Operand, tuple[int, ...]]]:
    sizes = (problem.queries, problem.depth), (problem.keys, problem.depth), (problem.keys, problem.width)
    pairs = zip(problem.factors.items(), sizes, strict=True)
    return {name.upper(): (operand, (*problem.batch, *size)) for (name, operand), size in pairs}


def _require_fit(problem: Attention, may_grow: bool = False) -> None:
    if problem.growth and not may_grow:
        raise Declined("its keys grow with a variable")
    if max(problem.depth, problem.width) > LARGEST_HEAD:
        raise Declined(f"its heads are larger than {LARGEST_HEAD}")
    results = [(operand, problem.out_shape) for operand in (problem.out, *problem.extras)]
    access.require_reach([*_factors(problem).values(), *results])
    access.require_int_loads(problem.scores)


def _only_scale(problem: Attention) -> float | None:
    """The positive constant that the scores are the products times, roundings aside."""
    scale = 1.0
    for step in problem.scores.steps:
        numbers = [arg for arg in step.args if not isinstance(arg, str)]
        if step.op not in ROUNDINGS and (step.op != "mul" or len(numbers) != 1):
            return None
        scale *= prod(numbers)
    return scale if scale > 0 and not problem.scores.loads else None


def _blocks(problem: Attention, params: Params) -> int:
    return prod(problem.batch) * ceil_div(problem.queries, params["BM"])


def _source(entry: str, problem: Attention, params: Params, shared_bytes: int, own: Defines) -> str:
    heads, scale = prod(problem.batch), _only_scale(problem)
    fitting = CACHED_BYTES // (problem.keys * (problem.depth + problem.width) * DTYPES[problem.key.dtype].bytes)
    defines = {
        **params,
        **attention_defines(problem),
        **access.output_defines(problem, (4,)),
        **own,
        "HEADS_TOGETHER": max(count for count in range(1, min(heads, fitting or 1) + 1) if heads % count == 0),
        "ONLY_SCALED": int(scale is not None),
        "SCALE": f"{scale or 1.0!r}f",
        "SHARED_BYTES": shared_bytes,
        **({"SCORE": "return acc;"} if scale else {}),
    }
    return specialise(Path(__file__).with_name(f"{entry}.cu"), defines)


def _program(entry: str, problem: Attention, params: Params, threads: int, shared_bytes: int, own: Defines) -> Program:
    launch = access.launch(entry, attention_buffers(problem), _blocks(problem, params), threads, shared_bytes, True)
    return Program(source=_source(entry, problem, params, shared_bytes, own), launches=(launch,))


def _staged(problem: Attention) -> Defines:
    """For attention_warp.cuh."""
    _require_fit(problem)
    types = {operand.dtype for operand in (*problem.factors.values(), problem.out)}
    if len(types) > 1 or not DTYPES[problem.out.dtype].tensor_cores:
        raise Declined("its operands and its result must all be float16, or all bfloat16")
    return {"STAGED_TYPE": DTYPES[problem.out.dtype].element, "BFLOAT": int(problem.out.dtype == "bfloat16")}


def _mma_bytes(problem: Attention, params: Params) -> int:
    depth, width, stages = round_up(problem.depth, BOX), round_up(problem.width, BOX), params.get("STAGES", 2)
    return 2 * (round_up(params["BM"], BOX) * depth + stages * round_up(params["BN"], BOX) * (depth + width))


def _registers(problem: Attention, keys: int) -> int:
    return round_up(problem.width, BOX) // 2 + 3 * keys // 4 + SPARE_REGISTERS


def _mapped(operand: Operand, shape: tuple[int, ...]) -> tuple[TensorMap, str]:
    """Its map, in which its offset is a first column, and the two batch axes that this follows."""
    moving = [axis for axis in (2, 1, 0) if operand.strides[axis] and shape[axis] > 1]
    sizes = [operand.offset + shape[4], shape[3], *(shape[axis] for axis in moving), 1, 1][:4]
    strides = [*(operand.strides[axis] for axis in (4, 3, *moving)), 0, 0][:4]
    found = pack.map_along(operand.model_copy(update={"offset": 0}), sizes, strides, (BOX, BOX, 1, 1))
    if not found or len(moving) > 2 or operand.offset % pack.PACKET or 0 < strides[1] < sizes[0]:
        raise Declined("bulk copies need dense heads that are aligned to 16 bytes, along at most two batch axes")
    return found, ", ".join(map(str, [*moving, 4, 4][:2]))  # a `Place` has 0 at 4


def hopper_space(problem: Attention, limits: Limits) -> list[Params]:
    _staged(problem)
    if card.generation(limits) != 90:
        raise Declined(f"wgmma exists only on sm_90, and this card is {limits.arch}")
    for factor in _factors(problem).values():
        _mapped(*factor)
    options: list[tuple[float, Params]] = []
    for (bm, registers), bn, stages in product(HOPPER_REGISTERS.items(), (64, 128, 192), (2, 3)):
        params = {"BM": bm, "BN": bn, "STAGES": stages}
        fits = _registers(problem, bn) <= registers and _mma_bytes(problem, params) + RINGS <= limits.local_bytes
        if fits and bm < problem.queries + BOX and bn < problem.keys + BOX:
            waves = ceil_div(_blocks(problem, params), limits.units)
            options.append((waves * (bm + 48) * (ceil_div(problem.keys, bn) + 1) * (bn + 24), params))
    if not options:
        raise Declined("its tiles do not fit the shared memory")
    ranked = [params for _, params in sorted(options, key=lambda pair: pair[0])]
    return card.shortlist(ranked, lambda params: (params["BM"], params["BN"]), CANDIDATES)


def hopper_build(problem: Attention, limits: Limits, params: Params, buffers: int) -> Program:
    mapped = {name: _mapped(*factor) for name, factor in _factors(problem).items()}
    own = _staged(problem) | {f"{name}_AXES": axes for name, (_, axes) in mapped.items()}
    own |= {"WARPGROUPS": 1, "REGISTERS": HOPPER_REGISTERS[params["BM"]]}
    masks, maps = (load.buffer for load in problem.scores.loads), (each for each, _ in mapped.values())
    blocks, shared_bytes = min(_blocks(problem, params), limits.units), _mma_bytes(problem, params) + RINGS
    args: tuple[int | TensorMap, ...] = (*output_buffers(problem), *maps, *masks)
    launch = access.launch("attention_hopper", args, blocks, 2 * (params["BM"] + BOX), shared_bytes, overlaps=True)
    return Program(source=_source(launch.entry, problem, params, shared_bytes, own), launches=(launch,))


def _mma_options(problem: Attention, limits: Limits) -> Iterator[tuple[float, Params]]:
    """Each with a rough time: the waves of blocks, by the products, the softmax and the copies of one."""
    tilings = [(0, bm, bn) for bm, bn in product((16, 32, 64, 128), (64, 128))]
    tilings += [(1, bm, bn) for bm, bn in product((64, 128, 192), (64, 128))] * (card.generation(limits) == 90)
    for warpgroups, bm, bn in tilings:
        params, threads = {"WARPGROUPS": warpgroups, "BM": bm, "BN": bn}, bm // PIECE * WARP
        registers = _registers(problem, bn) + SPARE_REGISTERS * (1 - warpgroups)
        resident = card.resident_blocks(limits, threads, registers, _mma_bytes(problem, params))
        if resident and registers < 256 and bm < 2 * problem.queries + PIECE and bn < problem.keys + 2 * BOX:
            step = max(bm, BOX) * (0.5 if warpgroups else 1) * (1 + 64 / resident / bm) + 32
            waves = ceil_div(_blocks(problem, params), limits.units)
            yield waves * step * ceil_div(problem.keys, bn) * (bn + 24), {**params, "RESIDENT": min(resident, 3)}


def mma_space(problem: Attention, limits: Limits) -> list[Params]:
    _staged(problem)
    if card.generation(limits) < 80:
        raise Declined(f"it needs the asynchronous copies of sm_80, and this is {limits.arch}")
    if not (ranked := [params for _, params in sorted(_mma_options(problem, limits), key=lambda pair: pair[0])]):
        raise Declined("its tiles do not fit the shared memory")
    return card.shortlist(ranked, lambda params: (params["WARPGROUPS"], params["BM"]), CANDIDATES)


def mma_build(problem: Attention, limits: Limits, params: Params, buffers: int) -> Program:
    own = _staged(problem)
    for name, (operand, shape) in _factors(problem).items():
        terms, rows = (3, 4) if name == "VALUE" else (4, 3)
        along = terms if operand.strides[terms] == 1 or operand.strides[rows] != 1 else rows
        own[f"{name}_WIDTH"] = access.vector_width(operand, shape, (along,))
    return _program("attention_mma", problem, params, params["BM"] // PIECE * WARP, _mma_bytes(problem, params), own)


def _fma_bytes(problem: Attention, params: Params) -> int:
    bm, bn, depth = params["BM"], params["BN"], round_up(problem.depth, QUAD)
    return 4 * (bm * (depth + bn) + bn * ((depth | QUAD) + round_up(problem.width, WARP)))


def fma_space(problem: Attention, limits: Limits) -> list[Params]:
    """The most queries in a block that still keep half the multiprocessors busy come first."""
    _require_fit(problem)
    options: list[Params] = []
    for threads, bm in ((256, 64), (128, 32), (128, 16), (128, 8), (256, 16), (128, 4)):
        held = 64 * threads // (problem.depth + problem.width)  # keys, on their way in registers
        tilings = ({"THREADS": threads, "BM": bm, "BN": bn} for bn in (128, 64, 32) if bn <= max(held, WARP))
        usable = (each for each in tilings if each["BN"] < problem.keys + 2 * WARP)
        options += [each for each in usable if _fma_bytes(problem, each) <= limits.local_bytes][:1]
    if not options:
        raise Declined("its tiles do not fit the shared memory")
    return sorted(options, key=lambda params: -min(_blocks(problem, params), limits.units // 2))[: CANDIDATES // 2]


def fma_build(problem: Attention, limits: Limits, params: Params, buffers: int) -> Program:
    widths = {name: access.vector_width(*factor, (4,)) for name, factor in _factors(problem).items()}
    own: Defines = {f"{name}_WIDTH": min(width, QUAD) for name, width in widths.items()}
    return _program("attention_fma", problem, params, params["THREADS"], _fma_bytes(problem, params), own)


def _vector(problem: Attention) -> int:
    return min(access.vector_width(*_factors(problem)[name], (4,)) for name in ("KEY", "VALUE"))


def decode_space(problem: Attention, limits: Limits) -> list[Params]:
    """Where blocks are few, the largest come first."""
    _require_fit(problem, may_grow=True)
    has_tiles = not problem.growth and _fma_bytes(problem, {"BM": QUAD, "BN": WARP}) <= limits.local_bytes
    if problem.queries > FEW_QUERIES and has_tiles:
        raise Declined(f"it has more than {FEW_QUERIES} queries")
    loads = ceil_div(max(problem.depth, problem.width), _vector(problem))
    team = min(1 << (loads - 1).bit_length(), WARP)
    sizes = (512, 256, 128) if prod(problem.batch) * problem.queries <= limits.units else (128, 256, 64)
    unrolls = (4, 2) if loads <= team else (1,)
    return [{"THREADS": threads, "TEAM": team, "UNROLL": unroll} for unroll, threads in product(unrolls, sizes)]


def decode_build(problem: Attention, limits: Limits, params: Params, buffers: int) -> Program:
    threads, params = params["THREADS"], {**params, "BM": 1, "BN": 1}
    shared_bytes = 4 * threads // WARP * (problem.width + 2)
    return _program("attention_decode", problem, params, threads, shared_bytes, {"VECTOR": _vector(problem)})


FAMILIES = (
    Family("attention_decode", decode_space, decode_build),
    Family("attention_hopper", hopper_space, hopper_build),
    Family("attention_mma", mma_space, mma_build),
    Family("attention_fma", fma_space, fma_build),
)
