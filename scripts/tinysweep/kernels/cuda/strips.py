"""The family of strips.cu: pointwise layers, and a depthwise one before them, with all else in shared memory.

It uses no tensor cores, and each block or cluster copies all the weights.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product as combinations
from math import prod

from tinysweep.core.problem import Chain, Link
from tinysweep.core.program import Limits, Program
from tinysweep.kernels.cuda import card, reduce
from tinysweep.kernels.cuda.card import WARP
from tinysweep.kernels.cuda.cost import CLUSTER_JOIN, PER_BYTE, PER_SHARED_READ, PER_WAVE, SCHEDULERS
from tinysweep.kernels.cuda.link import RUN, chain_program, require_fit, window_floats
from tinysweep.kernels.family import Declined, Defines, Family, Params, best_first
from tinysweep.kernels.links import FRONT, Links
from tinysweep.kernels.rounding import ceil_div, round_up

STRIPS, SPLITS = (8, 16, 32, 64, 128), (1, 2, 3, 4, 6, 8, 12, 16, 24, 32)
MOST_SUMS, MOST_PASSES = 64, 8  # for one thread
CANDIDATES = 14


@dataclass(frozen=True)
class Tile:
    """How a block's threads share one link: the template `Product`."""

    rows: int
    steps: int  # of RUN depths each
    strip: int
    tm: int
    tp: int
    slices: int

    @property
    def padded_rows(self) -> int:
        return round_up(self.rows, 2 * self.tm)

    @property
    def threads(self) -> int:
        return self.padded_rows // self.tm * (self.strip // self.tp) * self.slices

    @property
    def partial_floats(self) -> int:
        return self.slices * self.padded_rows * _partial_pitch(self.strip)

    @property
    def cycles(self) -> float:
        warps, reads = ceil_div(self.threads, WARP), self.tm + self.tp
        issuing = (RUN * self.tm * self.tp + reads) * (ceil_div(warps, SCHEDULERS) + 0.15)
        step: float = (issuing**3 + (warps * reads * PER_SHARED_READ) ** 3) ** (1 / 3)
        return self.steps // self.slices * step + 2 * self.slices * self.rows * self.strip / WARP


def _partial_pitch(strip: int) -> int:
    return strip + 16 * (strip % 32 == 0)


def _gathers(links: Links, link: Link, split: int) -> bool:
    return split > 1 and links.source(link) != FRONT


def _tile(links: Links, link: Link, params: Params) -> Tile | None:
    split, strip = params["SPLIT"], params["STRIP"]
    rows, depth = (
        (link.channels, link.depth // split) if _gathers(links, link, split) else (link.channels // split, link.depth)
    )
    steps = ceil_div(depth, RUN)
    shapes = combinations((1, 2, 3, 4, 6, 8, 9), (4, 8), (1, 2, 3, 4, 6, 8, 9, 12, 16))
    tiles = (Tile(rows, steps, strip, *shape) for shape in shapes if steps % shape[2] == 0)
    most = MOST_SUMS * 256 // max(params["THREADS"], 256)
    fitting = (tile for tile in tiles if tile.threads <= params["THREADS"] and tile.tm * tile.tp <= most)
    return min(fitting, key=lambda tile: tile.cycles, default=None)


def _layout(links: Links, params: Params, tiles: list[Tile]) -> Defines:
    """Shared memory holds the depthwise weights, the input, each link's weights and results, and the partial sums."""
    strip, first = params["STRIP"], len(links.depthwise)
    starts = {FRONT: sum(link.channels * window_floats(link) for link in links.depthwise)}
    end, defines = starts[FRONT] + tiles[0].steps * RUN * strip, Defines()
    for n, (link, tile) in enumerate(zip(links.pointwise, tiles, strict=True), first):
        starts[n] = end + tile.padded_rows * (tile.steps | 1) * RUN
        shape = tile.tm, tile.tp, tile.slices, int(_gathers(links, link, params["SPLIT"]))
        defines[f"SHAPE_{n}"] = ", ".join(map(str, (*shape, starts[links.source(link)], end, starts[n])))
        end = starts[n] + round_up(tile.rows, RUN) * strip * links.is_read(link)
    defines["PRODUCTS(X)"] = " ".join(f"X({n})" for n in range(first, len(links.chain.links)))
    defines |= {"INPUT_AT": starts[FRONT], "PARTIALS_AT": end, "PARTIAL_PITCH": _partial_pitch(strip)}
    return defines | {"SHARED_BYTES": 4 * (end + max(tile.partial_floats for tile in tiles))}


def _splits(links: Links, limits: Limits) -> Iterator[tuple[int, int]]:
    """SPLIT and CLUSTER. Only the last link may gather, since no block then has all that it made."""
    *earlier, last = links.pointwise
    cluster = links.source(last) != FRONT
    yield 1, 0
    if all(links.source(link) == FRONT for link in earlier) and (card.has_clusters(limits) or not cluster):
        for split in SPLITS[1:]:
            even = all(link.channels % split == 0 for link in links.pointwise)
            if even and (split <= card.LARGEST_CLUSTER or not cluster):
                yield split, int(cluster)


def _strips(links: Links, params: Params) -> int:
    return links.chain.batch * ceil_div(links.pixels, params["STRIP"])


def _cycles(links: Links, limits: Limits, params: Params) -> float | None:
    """A rough running time, if it fits the card."""
    strip, split, threads = params["STRIP"], params["SPLIT"], params["THREADS"]
    tiles = [tile for link in links.pointwise if (tile := _tile(links, link, params))]
    runs = [link.channels // split * strip // RUN for link in links.pointwise]
    if len(tiles) < len(runs) or max(runs) > MOST_PASSES * threads:
        return None
    if not (resident := card.resident_blocks(limits, threads, 128, int(_layout(links, params, tiles)["SHARED_BYTES"]))):
        return None
    work = [(len(link.epilogue) + 4, count) for link, count in zip(links.pointwise, runs, strict=True)]
    work += [(2 * prod(link.window), link.channels * strip // RUN) for link in links.depthwise]
    finishing = sum(RUN * steps * (ceil_div(count, WARP * SCHEDULERS) + 0.5) for steps, count in work)
    copying = sum(tile.steps * RUN * 4 * tile.rows for tile in tiles) / 2 + tiles[0].steps * RUN * 4 * strip
    blocks = reduce.blocks_per_unit(limits, _strips(links, params), params)
    fixed = PER_WAVE * ceil_div(blocks, resident) + CLUSTER_JOIN * params["CLUSTER"]
    return fixed + blocks * (sum(tile.cycles for tile in tiles) + finishing + PER_BYTE * copying)


def space(problem: Chain, limits: Limits) -> list[Params]:
    links = Links(problem)
    if not links.pointwise or len(links.depthwise) > 1 or (links.depthwise and problem.size[1] % RUN):
        raise Declined(f"not pointwise layers after at most one depthwise layer, whose rows are whole runs of {RUN}")
    require_fit(links)
    options = (
        {"STRIP": strip, "SPLIT": split, "CLUSTER": cluster, "THREADS": threads}
        for strip, (split, cluster), threads in combinations(STRIPS, _splits(links, limits), (128, 256, 384, 512))
        if strip < 2 * max(links.pixels, STRIPS[0])
    )
    timed = [(cycles, params) for params in options if (cycles := _cycles(links, limits, params))]
    if not timed:
        raise Declined("its weights do not fit in shared memory")
    ranked = best_first(timed)
    return card.shortlist(ranked, lambda p: (p["STRIP"], p["SPLIT"]), CANDIDATES)


def build(problem: Chain, limits: Limits, params: Params, buffers: int) -> Program:
    links = Links(problem)
    layout = _layout(links, params, [tile for link in links.pointwise if (tile := _tile(links, link, params))])
    return chain_program("strips", links, {**params, **layout}, _strips(links, params) * params["SPLIT"], buffers)


FAMILY = Family("strips", space, build)
