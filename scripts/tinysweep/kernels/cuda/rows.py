"""The family of rows.cu: any `Rows` problem."""

from collections.abc import Iterator
from math import gcd
from pathlib import Path

from tinysweep.core.fused import Rows
from tinysweep.core.program import Limits, Program
from tinysweep.kernels import reach
from tinysweep.kernels.cuda import access
from tinysweep.kernels.cuda.card import RESIDENT_THREADS, WARP
from tinysweep.kernels.cuda.overlap import prefetches
from tinysweep.kernels.family import Declined, Family, Params, best_first, distinct, specialise
from tinysweep.kernels.passes import operands, reduces, row_defines
from tinysweep.kernels.rounding import ceil_div

BLOCK = 128  # threads, unless a team has more
CANDIDATES = 5


def _widths(problem: Rows) -> dict[str, int]:
    along = (len(problem.shape) - 1,)
    widths = {name: reach.vector_width(each, problem.shape, along) for name, each in operands(problem).items()}
    return widths | {f"e{each.load}": gcd(widths[f"e{each.load}"], each.stride) for each in problem.lookups}


def _teams(problem: Rows, limits: Limits, width: int, across: int) -> Iterator[tuple[float, Params]]:
    """Each with a rough time: the steps of its passes, and its exchanges, for each wave of threads."""
    for team in (1 << power for power in range(limits.local_threads.bit_length())):
        threads = max(BLOCK, team * (WARP if across else 1))
        if threads <= limits.local_threads and team < 2 * problem.length // width:
            waves = max(1, problem.count * team / (limits.units * RESIDENT_THREADS))
            steps = ceil_div(problem.length, team * width) * (2 if team < 8 and not across else 1)
            exchanges = team.bit_length() / 8 + (team > WARP)
            yield waves * (steps + exchanges), {"TEAM": team, "THREADS": threads, "WIDTH": width, "ACROSS": across}


def space(problem: Rows, limits: Limits) -> list[Params]:
    views, width = operands(problem).values(), max(_widths(problem).values())
    reach.require_reach([(each, problem.shape) for each in views])
    if max([problem.size, *(each.last + problem.length for each in problem.lookups)]) >= reach.INDEX_LIMIT:
        raise Declined("it is too large for 32-bit offsets")
    if not reduces(problem):
        return distinct(
            {"TEAM": problem.length // each, "THREADS": 2 * BLOCK, "WIDTH": each, "ACROSS": 0}
            for each in (width, max(width // 2, 1))
        )
    down, along = (sum(each.strides[axis] == 1 for each in problem.loads) for axis in (-2, -1))
    teams = _teams(problem, limits, 1, 1) if down > along else _teams(problem, limits, width, 0)
    return best_first(teams)[:CANDIDATES]


def build(problem: Rows, limits: Limits, params: Params, buffers: int) -> Program:
    threads, widths = params["THREADS"], _widths(problem).items()
    defines = {
        **params,
        **row_defines(problem, range(1, buffers)),
        "ROWS": problem.count,
        "WIDTHS": ", ".join(f"{name}_width = {min(width, params['WIDTH'])}" for name, width in widths),
    }
    blocks, shared_bytes = ceil_div(problem.count * params["TEAM"], threads), 4 * threads * reduces(problem)
    looked_up = {each.load for each in problem.lookups}
    loads = {f"e{n}_data": (load, problem.shape) for n, load in enumerate(problem.loads) if n not in looked_up}
    defines["PREFETCHES"] = prefetches(loads, blocks, limits)
    launch = access.launch("rows", tuple(range(buffers)), blocks, threads, shared_bytes, overlaps=True)
    return Program(source=specialise(Path(__file__).with_name("rows.cu"), defines), launches=(launch,))


FAMILY = Family("rows", space, build)
