"""Any `Linear` problem, by linear.c. All its candidates, for any number of rows, share one packing of the weights."""

from tinysweep.core.linear import FORMATS, Blocks, Linear
from tinysweep.core.program import Limits, Program
from tinysweep.kernels.cpu.source import FLOAT_BYTES, LINE_FLOATS, cache_floats, lanes, registers, source, threaded
from tinysweep.kernels.family import Defines, Family, Params, distinct, in_turns, output_buffers
from tinysweep.kernels.linear import linear_defines
from tinysweep.kernels.rounding import ceil_div, round_up

TILES = {16: ((4, 3), (6, 2)), 32: ((6, 4), (8, 3), (8, 2))}  # by the number of registers
ROUNDED_TILES = {16: ((4, 2), (4, 3), (2, 3), (4, 1)), 32: ((4, 3), (4, 2), (8, 2))}


def space(problem: Linear, limits: Limits) -> list[Params]:
    def options(int8: int) -> list[Params]:
        tiles = (ROUNDED_TILES if int8 else TILES)[32 if registers(limits) >= 32 else 16]
        tiles = ((1, 2),) if problem.m == 1 else tiles  # a warm cache would not tell what suits a stream of weights
        depths = [cache_floats(limits, 1) // (2 * nv * lanes(limits)) * (1 + int8) // 128 * 128 for _, nv in tiles]
        return [
            {"INT8": int8, "MR": min(mr, problem.m), "NV": nv, "KC": min(max(depth, 128), problem.k)}
            for (mr, nv), depth in zip(tiles, depths, strict=True)
        ]

    return distinct(in_turns(options(0), options(1) if problem.rounded is not None else ()))


def _packed_bytes(blocks: Blocks) -> int:
    """For each lane."""
    scales, groups = (blocks.bits < 16) * (1 + blocks.has_minimum), blocks.size // blocks.group
    return blocks.size * blocks.bits // 8 + scales * (2 + groups * (groups > 1))


def build(problem: Linear, limits: Limits, params: Params, buffers: int) -> Program:
    blocks, width, (mr, nv) = FORMATS[problem.format], lanes(limits), (params["MR"], params["NV"])
    packed, staged = width * _packed_bytes(blocks), mr * (blocks.group * (2 if params["INT8"] else 4) + 8)
    tiles = ceil_div(problem.m, mr) * problem.k // blocks.group * staged
    workspace = round_up(
        (params["KC"] + problem.m + mr) * nv * width * FLOAT_BYTES + tiles * (problem.m == 1), 8 * LINE_FLOATS
    )
    defines: Defines = {**params, **linear_defines(problem)}
    defines |= {"PACKED_BYTES": packed, "STAGED_BYTES": staged, "WORKSPACE_BYTES": workspace}
    panels, workspaces, x = buffers, buffers + 1, problem.x.buffer if problem.m == 1 else buffers + 2
    staging = [threaded("stage", limits, x, problem.x.buffer)] * (problem.m > 1)
    sizes = ceil_div(problem.n, width) * problem.k // blocks.size * packed, workspace * limits.units, tiles
    return Program(
        source=source("linear.c", problem, limits, defines),
        setup=(threaded("pack", limits, panels, problem.weight),),
        launches=(*staging, threaded("linear", limits, *output_buffers(problem), panels, x, workspaces)),
        scratch=sizes[: 2 + len(staging)],
        arithmetic="int8_activations" if params["INT8"] else "plain",
        layout=f"{problem.format} {problem.n}×{problem.k} in panels of {width}",
    )


FAMILY = Family("linear", space, build)
