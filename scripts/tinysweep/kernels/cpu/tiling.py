"""Parameter sets for product.h, ordered by a rough count of cycles. The sweep settles what the count cannot.

SWAP=1 computes the transpose, so the lanes run along `m`, or along a convolution's output channels.
"""

from collections.abc import Iterator
from itertools import product as combinations

from tinysweep.core.program import Limits
from tinysweep.kernels.cpu.product import IN_PLACE, PACKED, PACKED_AHEAD, PACKED_ONCE, Factor, Product
from tinysweep.kernels.cpu.source import LATENCY, PIPES, cache_floats, even_step, lanes, pieces, registers
from tinysweep.kernels.family import Params, distinct, in_turns
from tinysweep.kernels.rounding import ceil_div

LARGEST_BLOCK = 2200  # rows or columns; a larger block saves little packing, and costs memory for partial sums
PAGE_FLOATS = 1024
MOST_TAPS = 4096  # a window that is read in place has a table of offsets on the stack
MOST_PANELS_AHEAD = 8  # the copy of a row is unrolled
STREAMING = 3  # cycles for a vector of packed weights, which in a model come from far away
WINDOW_CYCLES = 0.8  # in each step of a tile that reads its windows in place, by way of their offsets
SPLIT_MARGIN = 1.01
MOST_CANDIDATES = 24


def tilings(product: Product, limits: Limits, swaps: tuple[int, ...] = (0, 1)) -> list[Params]:
    """Those that pack constant weights once take turns with those that also serve weights that change."""
    turns = [_tilings(product, limits, swaps, once=False)]
    if product.is_weight(product.a) or product.is_weight(product.b):
        turns.insert(0, _tilings(product, limits, swaps, once=True)[: MOST_CANDIDATES // 2])
    return in_turns(*turns)


def _packed_once(product: Product, limits: Limits, params: Params) -> Params:
    if not product.is_weight(product.b):
        return {**params, "PACK_A": PACKED_ONCE}
    nr = params["NV"] * lanes(limits)
    in_l2 = cache_floats(limits, 2) // 4 // (params["KC"] * nr)  # beside the next ones, which are on their way
    panels = even_step(ceil_div(ceil_div(product.b.size, nr), params["COLUMN_BLOCKS"]), min(params["PANELS"], in_l2))
    return {**params, "PACK_B": PACKED_ONCE, "PANELS": panels}


def _tilings(product: Product, limits: Limits, swaps: tuple[int, ...], once: bool) -> list[Params]:
    def final(params: Params) -> Params:
        return _packed_once(product.oriented(params["SWAP"]), limits, params) if once else params

    def cost(params: Params) -> float:
        return _cycles(product.oriented(params["SWAP"]), limits, final(params))

    def tiles(turned: Product) -> list[tuple[int, int]]:
        return register_tiles(
            turned.a.size, turned.b.size, limits, 8 if turned.a.line else 12
        )  # a pointer for each line

    # The best split among threads for each orientation and register tile.
    seeds = sorted(
        (
            min(_splits(product.oriented(swap), limits, {"SWAP": swap, "MR": mr, "NV": nv}), key=cost)
            for swap in swaps
            for mr, nv in tiles(product.oriented(swap))
        ),
        key=cost,
    )
    best = seeds[0]
    rivals = [seed for seed in seeds[1:] if cost(seed) < 1.5 * cost(best)]
    turned = [seed for seed in rivals if seed["SWAP"] != best["SWAP"]][:1]
    leaders = distinct([best, *turned, *rivals])[:3]
    varied = [list(_variations(product.oriented(seed["SWAP"]), limits, seed)) for seed in leaders]
    ordered = [*leaders[:2], *varied[0][:2], *leaders, *varied[0], *rivals[:4]]
    return distinct(map(final, ordered + [params for group in varied[1:] for params in group[:6]]))[:MOST_CANDIDATES]


def register_tiles(rows: int, columns: int, limits: Limits, tallest: int = 12) -> list[tuple[int, int]]:
    """As many rows as fit beside a row of B and one broadcast, and the fewer that share the rows out evenly."""
    tiles = []
    for nv in range(1, min(ceil_div(columns, lanes(limits)), 6) + 1):
        most = min((registers(limits) - nv - 1) // nv, tallest)
        if limits.arch == "aarch64":  # its compiler loads every broadcast of a step before the first is used
            most = min(most, (registers(limits) - nv) // (nv + 1))
        tiles += [(min(most, rows), nv), (even_step(rows, most), nv)]
    return list(dict.fromkeys(tiles))


def _splits(product: Product, limits: Limits, tile: Params) -> Iterator[Params]:
    """Ways to cut the output into blocks that keep the threads busy."""
    row_tiles = ceil_div(product.a.size, tile["MR"])
    column_tiles = ceil_div(product.b.size, tile["NV"] * lanes(limits))
    for threads in {limits.units, ceil_div(limits.units, product.batches), 1}:
        for down in (d for d in range(1, threads + 1) if threads % d == 0):
            along = threads // down
            row_blocks = min(row_tiles, down * ceil_div(product.a.size, down * LARGEST_BLOCK))
            column_blocks = min(column_tiles, along * ceil_div(product.b.size, along * 2 * LARGEST_BLOCK))
            yield _blocked(product, limits, {**tile, "ROW_BLOCKS": row_blocks, "COLUMN_BLOCKS": column_blocks})


def _blocked(product: Product, limits: Limits, split: Params, depth: int = 384) -> Params:
    """The usual cache blocks and packing for a split."""
    a, b, nr = product.a, product.b, split["NV"] * lanes(limits)
    rows, columns = ceil_div(a.size, split["ROW_BLOCKS"]), ceil_div(b.size, split["COLUMN_BLOCKS"])
    kc = even_step(product.depth, depth, max(len(a.taps), len(b.taps)) if a.line or b.line else 4)
    pack_a = not _can_broadcast(a) or (columns > 2 * nr and _collides(a)) or columns >= 512
    if _can_stream(b) and (rows <= split["MR"] or (b.size * kc <= cache_floats(limits, 1) and rows <= 64)):
        pack_b, panels = IN_PLACE, cache_floats(limits, 1) // (kc * nr)
    elif _can_stream(b) and not a.line and rows <= 512 and kc >= 64 and columns >= 8 * nr:
        pack_b, panels = PACKED_AHEAD, max(2, cache_floats(limits, 1) // 2 // (kc * nr))
    else:
        pack_b, panels = PACKED, cache_floats(limits, 2) // 2 // (kc * nr)
    panels = even_step(ceil_div(columns, nr), min(panels, MOST_PANELS_AHEAD) if pack_b == PACKED_AHEAD else panels)
    return {**split, "KC": kc, "PANELS": panels, "PACK_A": int(pack_a), "PACK_B": pack_b}


def _variations(product: Product, limits: Limits, seed: Params) -> Iterator[Params]:
    """The seed with one choice changed, the choices that matter most first."""
    nr = seed["NV"] * lanes(limits)
    panels = ceil_div(ceil_div(product.b.size, nr), seed["COLUMN_BLOCKS"])
    in_l2 = even_step(panels, cache_floats(limits, 2) // 4 // (seed["KC"] * nr))
    changes: list[Params] = [{"PACK_B": PACKED, "PANELS": in_l2}]
    if _can_broadcast(product.a) and not (seed["PACK_A"] and _collides(product.a) and panels > 32):
        changes.append({"PACK_A": 1 - seed["PACK_A"]})
    # A split that packs more can tie when timed alone, yet lose in a model, where its input is in other cores' caches.
    bound = SPLIT_MARGIN * _cycles(product, limits, seed)
    changes += [split for split in _splits(product, limits, seed) if _cycles(product, limits, split) <= bound][:3]
    changes += [_blocked(product, limits, seed, depth) for depth in (128, 768)]
    if _can_stream(product.b) and product.a.size <= 256:
        changes.append({"PACK_B": IN_PLACE, "PANELS": min(panels, 2)})
    if _can_stream(product.b) and not product.a.line:
        if product.a.size <= 32:  # few rows of B at a time, so that the hardware can prefetch each of them
            changes.append({"PACK_B": IN_PLACE, "KC": min(product.depth, 8), "PANELS": min(panels, 8)})
        wide = {"KC": even_step(product.depth, 128, 4), "PANELS": min(panels, MOST_PANELS_AHEAD)}
        changes += [{"PACK_B": PACKED_AHEAD, **wide}, {"PACK_B": PACKED_AHEAD, "PANELS": min(panels, 1)}]
    changes += [_blocked(product, limits, seed, 256), {"PACK_B": PACKED, "PANELS": 1}]
    return (params for params in distinct({**seed, **change} for change in changes) if params != seed)


def _can_broadcast(a: Factor) -> bool:
    addressable = a.is_matrix or (a.line > 0 and len(a.taps) <= MOST_TAPS)
    return addressable and not a.summed and a.operand.dtype == "float32"


def _can_stream(b: Factor) -> bool:
    return b.is_matrix and b.step == 1 and not b.summed


def _collides(a: Factor) -> bool:
    """Whether a tile's part of A, read in place, would crowd a few cache sets or waste most of each line."""
    if a.line:
        return len(a.taps) < 4
    return a.step % PAGE_FLOATS == 0 if a.depth_step == 1 else a.depth_step > 64


def step_cycles(rows: int, vectors: int, mr: int, nv: int) -> float:
    """For one depth of all the tiles that cover a block."""
    return sum(
        down * along * (max(r * v / PIPES, (r + v) / PIPES, LATENCY) + 0.04 * (r + 3 * v))
        for (r, down), (v, along) in combinations(pieces(rows, mr), pieces(vectors, nv))
    )


def _cycles(product: Product, limits: Limits, params: Params) -> float:
    """For the busiest thread."""
    a, b, width, mr, nv = product.a, product.b, lanes(limits), params["MR"], params["NV"]
    rows = min(a.size, ceil_div(ceil_div(a.size, mr), params["ROW_BLOCKS"]) * mr)
    vectors = min(ceil_div(b.size, width), ceil_div(ceil_div(b.size, nv * width), params["COLUMN_BLOCKS"]) * nv)
    step = step_cycles(rows, vectors, mr, nv)
    if params["PACK_A"] == PACKED_ONCE:
        step += rows / width * STREAMING
    elif a.is_matrix and a.depth_step == 1:
        step += rows / width * (3 if params["PACK_A"] else 2)
    elif params["PACK_A"] or _collides(a):  # a tile's few rows fill only part of a vector, and of a cache line
        step += ceil_div(rows, mr) * 2 * ceil_div(mr, width) * _pack_cycles(a, width)
    elif a.line:
        step += ceil_div(rows, mr) * ceil_div(vectors, nv) * WINDOW_CYCLES
    step += vectors * {IN_PLACE: 2, PACKED_ONCE: STREAMING}.get(params["PACK_B"], _pack_cycles(b, width))
    row_stride, column_stride = product.tail.out.strides[3:]
    store = 1 if column_stride == 1 else width / 2 if row_stride == 1 else 2 * width
    store += 5 * width * (column_stride % PAGE_FLOATS == 0 < column_stride)  # its lines crowd one cache set
    store += sum(width for extra in product.tail.extras if extra.strides[4] > 1)
    tasks = product.batches * params["ROW_BLOCKS"] * params["COLUMN_BLOCKS"]
    return ceil_div(tasks, limits.units) * (step * product.depth + rows * vectors * store + 50)


def _pack_cycles(factor: Factor, width: int) -> float:
    """For one vector."""
    if factor.line:
        return 3 + width / factor.line
    if factor.step <= 1:
        return 3
    return 5 if factor.is_matrix and factor.depth_step == 1 else 2 * width
