"""Any `Attention` problem, by attention.c.

At a head size of 32, the softmax takes a quarter of the time.
"""

from tinysweep.core.fused import Attention
from tinysweep.core.program import Limits, Program
from tinysweep.kernels.cpu.source import FLOAT_BYTES, LINE_FLOATS, cache_floats, even_step, lanes, source, threaded
from tinysweep.kernels.cpu.tiling import register_tiles, step_cycles
from tinysweep.kernels.family import Family, Params, distinct
from tinysweep.kernels.rounding import ceil_div, round_up
from tinysweep.kernels.scores import attention_buffers, attention_defines


def space(problem: Attention, limits: Limits) -> list[Params]:
    vectors = ceil_div(problem.queries, lanes(limits))

    def cycles(tile: tuple[int, int]) -> float:
        scoring, adding = (step_cycles(rows, vectors, *tile) for rows in (problem.keys, problem.width))
        return problem.depth * scoring + problem.keys * adding

    tiles = {tile for rows in (problem.keys, problem.width) for tile in register_tiles(rows, problem.queries, limits)}
    packs = [1, 0] if problem.key.dtype == problem.value.dtype == "float32" else [1]
    candidates = []
    for rank, (mr, nv) in enumerate(sorted(tiles, key=lambda tile: (cycles(tile), tile))[:3]):
        in_l1 = cache_floats(limits, 1) // (nv * lanes(limits) + problem.width)  # weights and values
        blocks = [round_up(even_step(problem.keys, keys), mr) for keys in (in_l1, in_l1 // 2)]
        for block, pack in [(blocks[0], packs[0]), (blocks[0], packs[-1]), (blocks[1], packs[0])][: 1 if rank else 3]:
            candidates.append({"MR": mr, "NV": nv, "BLOCK": block, "PACK": pack})
    return distinct(candidates)


def build(problem: Attention, limits: Limits, params: Params, buffers: int) -> Program:
    floats = (problem.depth + params["BLOCK"] + problem.width + 3) * params["NV"] * lanes(limits)
    floats += params["PACK"] * problem.keys * sum(round_up(n, lanes(limits)) for n in (problem.depth, problem.width))
    workspace = FLOAT_BYTES * round_up(floats, 2 * LINE_FLOATS)
    defines = {**params, **attention_defines(problem), "WORKSPACE_BYTES": workspace}
    return Program(
        source=source("attention.c", problem, limits, defines),
        launches=(threaded("attention", limits, *attention_buffers(problem), buffers),),
        scratch=(workspace * limits.units,),
    )


FAMILY = Family("attention", space, build)
