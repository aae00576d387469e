"""`stage_local`: a work-group copies a tile of each operand into local memory, and its products read from there.

An operand is staged if threads share its tile and the tile divides among them.
"""

from math import gcd, prod

from tinygrad.codegen.opt import KernelOptError
from tinygrad.dtype import AddrSpace
from tinygrad.uop.ops import AxisType, Ops, UOp

VECTOR = 4
TILE_AXES = (AxisType.LOCAL, AxisType.UPCAST, AxisType.UNROLL)


def _size(axis: UOp) -> int:
    return int(axis.vmax) + 1


def stride(index: UOp, axis: UOp) -> int:
    """How far an INDEX moves for one step of `axis`. It starts in the middle, since a padded edge may wrap around."""
    address = index.src[1].get_idx()
    middle = {other: other.const_like(other.vmax // 2) for other in address.ranges}
    places = (axis.const_like(axis.vmax // 2 + step) for step in (0, 1))
    ends = [address.substitute({**middle, axis: place}).simplify() for place in places]
    return abs(int(ends[1].vmax) - int(ends[0].vmax))


def _flat(axes: list[UOp]) -> UOp:
    """The first axis runs fastest."""
    return sum((axis * prod(map(_size, axes[:place])) for place, axis in enumerate(axes)), UOp.const(0))


def _digits(number: UOp, axes: list[UOp]) -> list[UOp]:
    return [number // prod(map(_size, axes[:place])) % _size(axis) for place, axis in enumerate(axes)]


def stage_local(sink: UOp, local_bytes: int) -> UOp:
    """Raises KernelOptError, with the reason, where it cannot apply."""
    uops = list(sink.toposort())
    axes = sorted((uop for uop in uops if uop.op is Ops.RANGE), key=lambda axis: axis.arg[:-1])
    threads = [axis for axis in axes if axis.arg[-1] is AxisType.LOCAL]  # the first is the fastest thread index
    if sum(uop.op is Ops.REDUCE for uop in uops) != 1:
        raise KernelOptError("staging needs a kernel with one sum")
    if any(axis.arg[-1] in (AxisType.WARP, AxisType.GROUP_REDUCE) for axis in axes):
        raise KernelOptError("staging does not combine with TC, GROUP or GROUPTOP")
    if not threads or not any(axis.arg[-1] is AxisType.UNROLL for axis in axes):
        raise KernelOptError("staging needs a LOCAL, to share a tile, and an UNROLL, to give the tile's depth")
    team = prod(map(_size, threads))
    tiles: dict[UOp, tuple[UOp, UOp]] = {}  # for each load, its local buffer and its place there
    copies = []
    for load in (uop for uop in uops if uop.op is Ops.INDEX and uop.src[0].op is Ops.PARAM):
        tile = [axis for axis in axes if axis in load.ranges and axis.arg[-1] in TILE_AXES]
        if not any(axis.arg[-1] is AxisType.UNROLL for axis in tile) or all(axis in tile for axis in threads):
            continue
        share, rest = divmod(prod(map(_size, tile)), team)
        if rest or any(uop.op is Ops.INDEX for uop in load.src[1].toposort()):
            continue
        # Neighbouring threads fetch neighbouring vectors.
        tile.sort(key=lambda axis: stride(load, axis))
        width = gcd(VECTOR, share, _size(tile[0]))
        local = UOp.placeholder((share * team,), load.dtype, slot=len(tiles), addrspace=AddrSpace.LOCAL)
        for turn in range(share):
            place = (_flat(threads) + turn // width * team) * width + turn % width
            fetched = load.substitute(dict(zip(tile, _digits(place, tile), strict=True)), walk=True)
            copies.append(local.index(place).store(fetched))
        tiles[load] = local, _flat(tile)
    if not tiles:
        raise KernelOptError(f"no operand has a tile that is shared by the {team} threads and divides among them")
    if (used := sum(local.max_numel() * local.dtype.itemsize for local, _ in tiles.values())) > local_bytes:
        raise KernelOptError(f"the tiles need {used} bytes of local memory, and there are {local_bytes}")
    # tinygrad puts a barrier after the copies, and another at the end of the loop.
    copied = UOp.group(*copies)
    staged = {load: local.after(copied).index(place) for load, (local, place) in tiles.items()}
    result: UOp = sink.substitute(staged, walk=True)
    return result
