"""The families of attention for few queries and on the float32 units, and what all of them share."""

from itertools import product
from math import prod
from pathlib import Path

from tinysweep.core.dtypes import DTYPES, ROUNDINGS
from tinysweep.core.fused import Attention
from tinysweep.core.problem import Operand
from tinysweep.core.program import Limits, Program
from tinysweep.kernels import reach
from tinysweep.kernels.cuda import access, card
from tinysweep.kernels.cuda.card import WARP
from tinysweep.kernels.family import Declined, Defines, Family, Params, specialise
from tinysweep.kernels.rounding import ceil_div, round_up
from tinysweep.kernels.scores import attention_buffers, attention_defines

QUAD = 4
LARGEST_HEAD = 256
CACHED_BYTES = 16 << 20  # of keys and values, which L2 can hold beside the rest
CANDIDATES = 8
FEW_QUERIES = 8


def factors_of(problem: Attention) -> dict[str, tuple[Operand, tuple[int, ...]]]:
    sizes = (problem.queries, problem.depth), (problem.keys, problem.depth), (problem.keys, problem.width)
    pairs = zip(problem.factors.items(), sizes, strict=True)
    return {name.upper(): (operand, (*problem.batch, *size)) for (name, operand), size in pairs}


def require_fit(problem: Attention, may_grow: bool = False) -> None:
    if problem.growth and not may_grow:
        raise Declined("its keys grow with a variable")
    if max(problem.depth, problem.width) > LARGEST_HEAD:
        raise Declined(f"its heads are larger than {LARGEST_HEAD}")
    results = [(operand, problem.out_shape) for operand in (problem.out, *problem.extras)]
    reach.require_reach([*factors_of(problem).values(), *results])
    reach.require_int_loads(problem.scores)


def _only_scale(problem: Attention) -> float | None:
    """The positive constant that the scores are the products times, roundings aside."""
    scale = 1.0
    for step in problem.scores.steps:
        numbers = [arg for arg in step.args if not isinstance(arg, str)]
        if step.op not in ROUNDINGS and (step.op != "mul" or len(numbers) != 1):
            return None
        scale *= prod(numbers)
    return scale if scale > 0 and not problem.scores.loads else None


def blocks_of(problem: Attention, params: Params) -> int:
    return prod(problem.batch) * ceil_div(problem.queries, params["BM"])


def source_of(entry: str, problem: Attention, params: Params, shared_bytes: int, own: Defines) -> str:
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


def program_of(
    entry: str, problem: Attention, params: Params, threads: int, shared_bytes: int, own: Defines
) -> Program:
    blocks = blocks_of(problem, params) * params.get("SPLIT", 1)
    launch = access.launch(entry, attention_buffers(problem), blocks, threads, shared_bytes, True)
    return Program(source=source_of(entry, problem, params, shared_bytes, own), launches=(launch,))


def _fma_bytes(problem: Attention, params: Params) -> int:
    bm, bn, depth = params["BM"], params["BN"], round_up(problem.depth, QUAD)
    return 4 * (bm * (depth + bn) + bn * ((depth | QUAD) + round_up(problem.width, WARP)))


def fma_space(problem: Attention, limits: Limits) -> list[Params]:
    """The most queries in a block that still keep half the multiprocessors busy come first."""
    require_fit(problem)
    options: list[Params] = []
    for threads, bm in ((256, 64), (128, 32), (128, 16), (128, 8), (256, 16), (128, 4)):
        held = 64 * threads // (problem.depth + problem.width)  # keys, on their way in registers
        tilings = ({"THREADS": threads, "BM": bm, "BN": bn} for bn in (128, 64, 32) if bn <= max(held, WARP))
        usable = (each for each in tilings if each["BN"] < problem.keys + 2 * WARP)
        options += [each for each in usable if _fma_bytes(problem, each) <= limits.local_bytes][:1]
    if not options:
        raise Declined("its tiles do not fit the shared memory")
    return sorted(options, key=lambda params: -min(blocks_of(problem, params), limits.units // 2))[: CANDIDATES // 2]


def fma_build(problem: Attention, limits: Limits, params: Params, buffers: int) -> Program:
    widths = {name: reach.vector_width(*factor, (4,)) for name, factor in factors_of(problem).items()}
    own: Defines = {f"{name}_WIDTH": min(width, QUAD) for name, width in widths.items()}
    return program_of("attention_fma", problem, params, params["THREADS"], _fma_bytes(problem, params), own)


def _vector(problem: Attention) -> int:
    return min(reach.vector_width(*factors_of(problem)[name], (4,)) for name in ("KEY", "VALUE"))


def decode_space(problem: Attention, limits: Limits) -> list[Params]:
    """Where blocks are few, the largest come first."""
    require_fit(problem, may_grow=True)
    has_tiles = not problem.growth and _fma_bytes(problem, {"BM": QUAD, "BN": WARP}) <= limits.local_bytes
    if problem.queries > FEW_QUERIES and has_tiles:
        raise Declined(f"it has more than {FEW_QUERIES} queries")
    loads = ceil_div(max(problem.depth, problem.width), _vector(problem))
    team = min(1 << (loads - 1).bit_length(), WARP)
    sizes = (512, 256, 128) if prod(problem.batch) * problem.queries <= limits.units else (128, 256, 64)
    unrolls = (5, 3) if loads <= team else (1,)
    shapes = [(threads, 1) for threads in sizes]
    if card.has_clusters(limits) and prod(problem.batch) * problem.queries * 4 <= limits.units:
        shapes = [(128, 4), (256, 4), (512, 1)]
    pairs = product(unrolls, shapes)
    return [{"THREADS": threads, "SPLIT": split, "TEAM": team, "UNROLL": unroll} for unroll, (threads, split) in pairs]


def decode_build(problem: Attention, limits: Limits, params: Params, buffers: int) -> Program:
    threads, params = params["THREADS"], {**params, "BM": 1, "BN": 1}
    shared_bytes = 4 * threads // WARP * params["SPLIT"] * (problem.width + 2)
    return program_of("attention_decode", problem, params, threads, shared_bytes, {"VECTOR": _vector(problem)})


DECODE = Family("attention_decode", decode_space, decode_build)
FMA = Family("attention_fma", fma_space, fma_build)
