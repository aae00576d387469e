"""The families of attention on the tensor cores: the Python side of attention_warp.cuh.

attention_hopper needs dense, aligned heads, and never splits the keys. With heads of 64, the softmax limits it.
"""

from collections.abc import Iterator
from itertools import product

from tinysweep.core.dtypes import DTYPES
from tinysweep.core.fused import Attention
from tinysweep.core.problem import Operand
from tinysweep.core.program import Limits, Program, TensorMap
from tinysweep.kernels import reach
from tinysweep.kernels.cuda import access, card, pack
from tinysweep.kernels.cuda.attention import CANDIDATES, blocks_of, factors_of, program_of, require_fit, source_of
from tinysweep.kernels.cuda.card import WARP
from tinysweep.kernels.cuda.pack import BOX
from tinysweep.kernels.family import Declined, Defines, Family, Params, best_first, output_buffers
from tinysweep.kernels.rounding import ceil_div, round_up

PIECE = 16
SPARE_REGISTERS = 28  # beside the scores, the weights and the sums
# By BM: what the warpgroup that copies leaves to each of the other threads.
HOPPER_REGISTERS = {64: 232, 128: 232, 192: 160, 256: 112}
RINGS = 1024  # bytes for their barriers


def _staged(problem: Attention) -> Defines:
    """For attention_warp.cuh."""
    require_fit(problem)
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
    for factor in factors_of(problem).values():
        _mapped(*factor)
    options: list[tuple[float, Params]] = []
    for (bm, registers), bn, stages in product(HOPPER_REGISTERS.items(), (64, 128, 192), (2, 3)):
        params = {"BM": bm, "BN": bn, "STAGES": stages}
        fits = _registers(problem, bn) <= registers and _mma_bytes(problem, params) + RINGS <= limits.local_bytes
        if fits and bm < problem.queries + BOX and bn < problem.keys + BOX:
            waves = ceil_div(blocks_of(problem, params), limits.units)
            options.append((waves * (bm + 48) * (ceil_div(problem.keys, bn) + 1) * (bn + 24), params))
    if not options:
        raise Declined("its tiles do not fit the shared memory")
    ranked = best_first(options)
    return card.shortlist(ranked, lambda params: (params["BM"], params["BN"]), CANDIDATES)


def hopper_build(problem: Attention, limits: Limits, params: Params, buffers: int) -> Program:
    mapped = {name: _mapped(*factor) for name, factor in factors_of(problem).items()}
    own = _staged(problem) | {f"{name}_AXES": axes for name, (_, axes) in mapped.items()}
    own |= {"WARPGROUPS": 1, "REGISTERS": HOPPER_REGISTERS[params["BM"]]}
    masks, maps = (load.buffer for load in problem.scores.loads), (each for each, _ in mapped.values())
    blocks, shared_bytes = min(blocks_of(problem, params), limits.units), _mma_bytes(problem, params) + RINGS
    args: tuple[int | TensorMap, ...] = (*output_buffers(problem), *maps, *masks)
    launch = access.launch("attention_hopper", args, blocks, 2 * (params["BM"] + BOX), shared_bytes, overlaps=True)
    return Program(source=source_of(launch.entry, problem, params, shared_bytes, own), launches=(launch,))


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
            waves = ceil_div(blocks_of(problem, params), limits.units)
            yield waves * step * ceil_div(problem.keys, bn) * (bn + 24), {**params, "RESIDENT": min(resident, 3)}


def mma_space(problem: Attention, limits: Limits) -> list[Params]:
    _staged(problem)
    if card.generation(limits) < 80:
        raise Declined(f"it needs the asynchronous copies of sm_80, and this is {limits.arch}")
    if not (ranked := best_first(_mma_options(problem, limits))):
        raise Declined("its tiles do not fit the shared memory")
    return card.shortlist(ranked, lambda params: (params["WARPGROUPS"], params["BM"]), CANDIDATES)


def mma_build(problem: Attention, limits: Limits, params: Params, buffers: int) -> Program:
    own = _staged(problem)
    for name, (operand, shape) in factors_of(problem).items():
        terms, rows = (3, 4) if name == "VALUE" else (4, 3)
        along = terms if operand.strides[terms] == 1 or operand.strides[rows] != 1 else rows
        own[f"{name}_WIDTH"] = reach.vector_width(operand, shape, (along,))
    return program_of("attention_mma", problem, params, params["BM"] // PIECE * WARP, _mma_bytes(problem, params), own)


HOPPER = Family("attention_hopper", hopper_space, hopper_build)
MMA = Family("attention_mma", mma_space, mma_build)
