"""A rough time for each tiling on a CPU, in µs. It only orders proposals: measurements decide everything else.

clang makes vectors in two ways. It follows tinygrad's stores, which are at most four wide, back into an unrolled body.
Or, where no sum is left as a loop, it widens the innermost loop to the processor's whole vector.
"""

from typing import NamedTuple

import numpy as np

from tinysweep.strategies.search.footprints import elements, footprint
from tinysweep.strategies.search.tilings import LEAD, VECTOR, Bools, Floats, Ints, Space

LINE, WAY = 16, 1024  # in elements: a cache line, and the step that lands in the same set again
SMALL_SUM, SMALL_BODY = 9, 100  # clang itself unrolls this many turns, up to a body of this size
SHORT_LOOP = 32  # it does not widen one of this many turns
DOUBT, NOISE = 0.4, 0.2  # of the time's logarithm: how far this model is off, and how much no neighbour shares


class CpuWeights(NamedTuple):
    """Fitted on a Zen 4 by scripts/benchmarks/fit_search.py, but for the estimates. Nanoseconds, unless they say."""

    fork: float = 2000  # an estimate
    arithmetic: float = 0.089
    chain: float = 0.32  # an addition that waits for the one before
    load: float = 0.07
    gather: float = 0.075
    spill: float = 0.62
    store: float = 0.16
    turn: float = 0.26
    mask: float = 0.12
    wide_mask: float = 1.0  # an estimate: the training shapes have too few such loops
    split_mask: float = 4.9  # in a widened loop too, but where tinygrad has unrolled a window's rows
    branch: float = 0.22
    near_line: float = 0.036  # into L1
    near_row: float = 0.028
    far_line: float = 0.55  # into L2
    far_row: float = 0.47
    padded: float = 0.8  # times as long; an estimate
    fragile: float = 1600  # the body that takes twice as long: clang often fails to make vectors of a large one


WEIGHTS = CpuWeights()


def _misses(space: Space, sizes: Ints, own: Ints, capacity: int) -> tuple[Floats, Floats]:
    """Lines and runs of lines that a cache fetches: what the widest loop that fits it touches, each time it runs."""
    extents, lines, rows, fits = own.copy(), np.zeros(len(own)), np.zeros(len(own)), np.ones(len(own), bool)
    for loop in [[], *([place] for place in (space.outputs + space.sums)[::-1])]:  # first the body alone
        extents[:, loop] = sizes[:, loop]
        tiles, repeats = [footprint(strides, extents) for strides in space.strides], (sizes // extents).prod(1)
        lines = np.where(fits, repeats * sum(tile.lines(LINE) for tile in tiles), lines)
        rows = np.where(fits, repeats * sum(tile.rows for tile in tiles), rows)
        fits &= sum(t.rows * np.maximum(t.run + LINE, np.gcd(t.pitch, WAY) * (t.pitch > 0)) for t in tiles) <= capacity
    return lines, rows


def vectors(space: Space, designs: Ints, turns: Ints) -> tuple[int, Ints, Bools]:
    """The axis that vectors lie along, their lanes, and whether they come from widening a loop."""
    own, whole = space.own(designs), max(1, space.limits.vector_bytes // 4)
    along = min(space.outputs, key=lambda place: space.strides[0, place] or np.inf, default=0)
    if not space.outputs:
        return along, np.ones(len(designs), np.int64), np.zeros(len(designs), bool)
    unrolled = (turns == 1) | ((turns <= SMALL_SUM) & (turns * space.body(designs) <= SMALL_BODY))
    possible = along == space.outputs[-1] and space.sizes[along] > SHORT_LOOP and space.strides[:, along].max() == 1
    widened = unrolled & (own[:, along] == 1) & possible
    return along, np.where(widened, whole, np.gcd(own[:, along], VECTOR)), widened


def terms(space: Space, designs: Ints) -> dict[str, Floats]:
    """Counts for one thread."""
    own, rows, limits = space.own(designs), np.arange(len(designs)), space.limits
    threads = np.where(designs[:, LEAD] < 0, 1, space.threads(designs)[rows, designs[:, LEAD]])
    sizes = np.tile(space.sizes, (len(designs), 1))
    sizes[rows, designs[:, LEAD]] //= threads
    body, kept, turns = space.body(designs), space.kept(designs), (sizes // own)[:, space.sums].prod(1)
    along, lanes, widened = vectors(space, designs, turns)
    # A widened loop runs fewer times. In an unrolled body, only what varies along the vectors is shared among lanes.
    bodies, packed = sizes.prod(1) / body / np.where(widened, lanes, 1), np.where(widened, 1, lanes)
    (loads, gathers, masks), operands = np.zeros((3, len(designs))), []
    for strides in space.strides[1:]:
        reads, often = elements(strides, own), 1 if space.in_sum(strides) else 1 / turns
        fetched = reads / packed if strides[along] else reads
        loads += often * fetched
        gathers += often * reads * (strides[along] > 1) * (lanes > 1)
        masks += often * np.where(space.masked[along], (reads + fetched) / 2, fetched) * space.is_masked(strides)
        operands += [fetched / own[:, space.sums].prod(1)] if space.in_sum(strides) else []
    shares = np.where(space.work[:, along] > 0, packed[:, None], 1)
    arithmetic = (space.written(designs) / shares / np.where(space.in_sum(space.work), 1, turns[:, None])).sum(1)
    branching = ((sizes > own) * space.masked)[:, space.sums].any(1) & ~widened
    split = (own[:, space.sums[-1:]] > 1).any(1)
    registers = kept / packed + np.min(operands or [0], 0) + 1
    near, far = (_misses(space, sizes, own, size // 4) for size in (*limits.cache_bytes, 0, 0)[:2])
    return {
        "threaded": threads > 1,
        "arithmetic": bodies * arithmetic,
        "chain": bodies * body / kept * (turns > SMALL_SUM),
        "loads": bodies * loads,
        "gathers": bodies * gathers,
        "spills": bodies * np.maximum(0, registers - limits.vector_registers) * (turns > 1),
        "stores": bodies / turns * kept / packed,
        "turns": bodies,
        "masks": bodies * masks * ~branching * ~widened,
        "wide_masks": bodies * masks * widened * ~split,
        "split_masks": bodies * masks * widened * split,
        "branches": bodies * masks * branching,
        "near_lines": near[0],
        "near_rows": near[1],
        "far_lines": far[0],
        "far_rows": far[1],
        "padded": np.full(len(designs), space.starts_with("PADTO")),
        "fragile": body * np.where((body > kept) & (turns > 1) & (kept > 1), 1, 0.25),
    }


def guess(t: dict[str, Floats], w: CpuWeights) -> Floats:
    moving = w.load * t["loads"] + w.gather * t["gathers"] + w.spill * t["spills"] + w.store * t["stores"]
    steering = w.turn * t["turns"] + w.mask * t["masks"] + w.branch * t["branches"]
    steering += w.wide_mask * t["wide_masks"] + w.split_mask * t["split_masks"]
    fetching = w.near_line * t["near_lines"] + w.near_row * t["near_rows"]
    fetching += w.far_line * t["far_lines"] + w.far_row * t["far_rows"]
    limits = [w.arithmetic * t["arithmetic"], w.chain * t["chain"], moving + steering, fetching]
    busy_ns = np.linalg.norm(limits, axis=0) * w.padded ** t["padded"] * (1 + t["fragile"] / w.fragile)
    time_ns: Floats = busy_ns + w.fork * (0.01 + t["threaded"])
    return time_ns / 1e3
