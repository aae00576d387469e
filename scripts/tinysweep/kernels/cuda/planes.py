"""The family of planes.cu: two depthwise layers, with the first one's results in shared memory."""

from itertools import product as combinations
from math import prod

from tinysweep.core.problem import Chain
from tinysweep.core.program import Limits, Program
from tinysweep.kernels.cuda import card
from tinysweep.kernels.cuda.card import WARP
from tinysweep.kernels.cuda.link import RUN, chain_program, require_fit, window_floats, window_runs
from tinysweep.kernels.family import Declined, Family, Params
from tinysweep.kernels.links import Links
from tinysweep.kernels.rounding import ceil_div, round_up

MOST_THREADS = 512
LATENCY = 400  # cycles, of a read from L2
CANDIDATES = 12


def _shared_bytes(chain: Chain, params: Params) -> int:
    second = chain.links[1]
    pitch = (ceil_div(chain.size[1], RUN) + window_runs(second) - 1) * RUN
    plane = (params["BAND"] + second.window[0] - 1) * pitch + sum(map(window_floats, chain.links))
    return 4 * params["PLANES"] * plane


def _blocks(chain: Chain, params: Params) -> int:
    return chain.batch * ceil_div(chain.links[0].channels, params["PLANES"]) * ceil_div(chain.size[0], params["BAND"])


def _tiles(chain: Chain, params: Params) -> list[int]:
    """In a block, for each link."""
    rows = min(params["BAND"] + chain.links[1].window[0] - 1, chain.size[0]), params["BAND"]
    return [params["PLANES"] * ceil_div(rows[n], params[f"TY_{n}"]) * ceil_div(chain.size[1], RUN) for n in (0, 1)]


def _threads(chain: Chain, params: Params) -> int:
    return min(MOST_THREADS, round_up(max(_tiles(chain, params)), WARP))


def _cycles(chain: Chain, limits: Limits, params: Params) -> float:
    """A rough running time."""
    blocks, tiles = ceil_div(_blocks(chain, params), limits.units), _tiles(chain, params)
    cycles = LATENCY * ceil_div(tiles[0], MOST_THREADS) + 30.0 * blocks
    for n, link in enumerate(chain.links):
        rows, warps = params[f"TY_{n}"], blocks * ceil_div(tiles[n], WARP)
        reads = (rows + link.window[0] - 1) * window_runs(link)
        instructions = rows * RUN * (prod(link.window) + len(link.epilogue)) + reads * (2 if n else 6) + 60
        cycles += max(instructions * (ceil_div(warps, 4) + 0.5), warps * (4 * reads + window_floats(link) / 2))
    return cycles


def space(problem: Chain, limits: Limits) -> list[Params]:
    if Links(problem).pointwise:
        raise Declined("not two depthwise layers")
    require_fit(Links(problem))
    height, options = problem.size[0], list[Params]()
    for planes, bands, first, second in combinations((1, 2, 3, 4, 8), (1, 2, 3, 4, 8, 16, 32), (1, 2, 4), (1, 2, 4)):
        params = {"PLANES": planes, "BAND": round_up(ceil_div(height, bands), second), "TY_0": first, "TY_1": second}
        if params not in options and _shared_bytes(problem, params) <= limits.local_bytes // 2:
            options.append(params)
    if not options:
        raise Declined("a band of its rows does not fit in shared memory")
    options.sort(key=lambda params: _cycles(problem, limits, params))
    return card.shortlist(options, lambda p: (p["PLANES"], p["BAND"], p["TY_1"]), CANDIDATES)


def build(problem: Chain, limits: Limits, params: Params, buffers: int) -> Program:
    derived = {"THREADS": _threads(problem, params), "SHARED_BYTES": _shared_bytes(problem, params)}
    return chain_program("planes", Links(problem), {**params, **derived}, _blocks(problem, params), buffers)


FAMILY = Family("planes", space, build)
