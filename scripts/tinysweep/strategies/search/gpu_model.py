"""A rough time for each tiling on a GPU, in µs. It only orders proposals: measurements decide everything else."""

from collections import defaultdict
from typing import NamedTuple

import numpy as np

from tinysweep.strategies.search.footprints import elements, footprint
from tinysweep.strategies.search.tilings import LEAD, STAGED, TOP, VECTOR, Floats, Ints, Space

WARP, LINE, SECTOR = 32, 32, 8  # the last two are in elements
SCHEDULERS, RESIDENT_BLOCKS, RESIDENT_THREADS, REGISTER_FILE, MOST_REGISTERS = 4, 32, 2048, 65536, 255
TENSOR_CORE_ISSUES = 8  # an estimate: the training shapes are all float32
DOUBT, NOISE = 0.25, 0.07  # of the time's logarithm: how far this model is off, and how much no neighbour shares


class GpuWeights(NamedTuple):
    """Fitted on an H200, as scripts/benchmarks/fit_search.py does. They are in nanoseconds unless they say."""

    launch: float = 950
    block: float = 49
    issue: float = 0.22  # one warp's instruction, with all schedulers busy
    serial: float = 2.4  # the same, alone
    prologue: float = 5.2  # instructions
    load: float = 0.89  # instructions
    mask: float = 0.27  # instructions
    near_line: float = 0.39  # from L1
    near_vector: float = 0.04
    store: float = 0.42
    far_sector: float = 0.012  # from L2
    far_line: float = 0.43
    group_line: float = 0.048
    group_wait: float = 0.23
    barrier: float = 49
    wait: float = 69
    in_flight: float = 15  # loads
    spill: float = 5.4
    staged_line: float = 0.83
    staged_wait: float = 75
    overlap: float = 1.9  # the norm that joins the limits


WEIGHTS = GpuWeights()


def _warp_addresses(space: Space, designs: Ints) -> Ints:
    """For each access and design, the first warp's in rising order."""
    team, ranks, rows = space.team(designs), space.team_ranks(designs), np.arange(len(designs))
    topped = designs[:, [TOP]] * np.isin(np.arange(len(space.axes)), space.sums) > 0
    steps = np.where(topped, space.sizes // team, space.runs(designs))
    lanes = np.broadcast_to(np.arange(WARP, dtype=np.int32), (len(designs), WARP))
    addresses = np.zeros((len(space.strides), len(designs), WARP), np.int64)
    for places in ranks.T:
        if (team[rows, places] > 1).any():
            lanes, digit = np.divmod(lanes, team[rows, places][:, None].astype(np.int32))
            addresses += (space.strides[:, places] * steps[rows, places])[..., None] * digit
    return np.sort(addresses)


def terms(space: Space, designs: Ints) -> dict[str, Floats]:
    """Counts for one thread, but `far_` ones are for a block, and `blocks` is for one unit."""
    own, team, runs, staged = space.own(designs), space.team(designs), space.runs(designs), designs[:, STAGED] > 0
    trips, whole = space.sizes // (own * team), own * team
    whole[:, space.sums] = space.sizes[space.sums]
    turns, kept, group = trips[:, space.sums].prod(1), space.kept(designs), team[:, space.sums].prod(1)
    found: dict[str, Floats] = defaultdict(lambda: np.zeros(len(designs)))
    for access, (strides, addresses) in enumerate(zip(space.strides, _warp_addresses(space, designs), strict=True)):
        # tinygrad widens a load only where every loop and thread keeps it aligned.
        aligned = np.gcd.reduce(np.where(space.sizes > own, strides * runs, 0), 1)
        width = np.gcd(np.gcd(np.where(strides == 1, runs, 1).max(1), VECTOR), aligned)
        places, sectors, lines = (1 + (np.diff(addresses // unit) > 0).sum(1) for unit in (1, SECTOR, LINE))
        looped, reads = space.in_sum(strides), elements(strides, own)
        count, sharers = reads / width * (turns if looped else 1), team[:, strides == 0].prod(1)
        local = staged & looped & (sharers > 1)
        masked = space.is_masked(strides)
        block = footprint(strides, whole)
        found["loads"] += count
        found["masks"] += masked * count * (1 + ((space.sizes > own) * space.masked)[:, space.sums].sum(1))
        found["staged_lines"] += local * count * (1 + 4 / sharers)
        found["near_lines"] += (access > 0) * ~local * count * lines
        found["near_vectors"] += count * np.ceil(places * width / LINE)
        found["stores"] += (access == 0) * count * sectors
        found["far_sectors"] += block.lines(SECTOR)
        found["far_lines"] += block.lines(LINE)
        found["live"] += looped * reads
    # A group's sums pass through local memory, where each output's lie together.
    across = np.where(np.isin(designs[:, LEAD], space.sums), np.maximum(1, WARP // group), WARP)
    conflicts = np.minimum(across, np.gcd(kept * group, WARP))
    arithmetic = (space.written(designs) * np.where(space.in_sum(space.work), turns[:, None], 1)).sum(1)
    return found | {
        "threads": team.prod(1),
        "blocks": trips[:, space.outputs].prod(1) / space.limits.units,
        "turns": turns,
        "kept": kept,
        "gathered": (group > 1) * group * kept,
        "group_lines": (group > 1) * (group + 1) * kept / VECTOR * conflicts,
        "arithmetic": space.body(designs) * turns * TENSOR_CORE_ISSUES if space.starts_with("TC") else arithmetic,
        "staged": staged,
    }


def guess(t: dict[str, Floats], w: GpuWeights) -> Floats:
    warps, blocks = np.ceil(t["threads"] / WARP), np.ceil(t["blocks"])
    registers = t["kept"] + np.minimum(t["live"], 48) + 16
    spilled = np.maximum(0, registers - np.minimum(MOST_REGISTERS, REGISTER_FILE / (warps * WARP)))
    resident = np.clip(np.minimum(RESIDENT_THREADS, REGISTER_FILE / registers) // (warps * WARP), 1, RESIDENT_BLOCKS)
    issued = w.prologue + t["arithmetic"] + t["gathered"] + w.load * t["loads"] + w.mask * t["masks"]
    near = w.near_line * t["near_lines"] + w.near_vector * t["near_vectors"] + w.store * t["stores"]
    near += w.group_line * t["group_lines"] + w.staged_line * t["staged_lines"] + w.spill * spilled * t["turns"]
    trips = np.clip(t["loads"] / w.in_flight, t["turns"] / 16, t["turns"] * 2)
    waits = np.where(t["staged"], w.staged_wait * t["turns"], w.wait * np.hypot(1, trips))
    waits += (t["gathered"] > 0) * w.barrier + w.group_wait * t["gathered"] / t["kept"]
    limits = (
        np.maximum(blocks * warps, SCHEDULERS) * w.issue * issued,
        blocks * warps * near,
        blocks * (w.far_sector * t["far_sectors"] + w.far_line * t["far_lines"]),
        blocks * w.block,
        np.maximum(1, blocks / resident) * (waits + w.serial * issued),
    )
    time_ns: Floats = w.launch + sum(limit**w.overlap for limit in limits) ** (1 / w.overlap)
    return time_ns / 1e3
