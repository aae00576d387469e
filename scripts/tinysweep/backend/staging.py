"""`stage_local`: a work-group copies a tile of each operand into local memory, and its products read from there."""

from math import prod

from tinygrad.codegen.opt import KernelOptError
from tinygrad.dtype import AddrSpace, dtypes
from tinygrad.schedule.rangeify import BufferizeOpts
from tinygrad.uop.ops import AxisType, Ops, UOp

TILE_AXES = (AxisType.LOCAL, AxisType.UPCAST, AxisType.UNROLL)


def _size(axis: UOp) -> int:
    return int(axis.vmax) + 1


def stride(index: UOp, axis: UOp) -> int:
    """How far an INDEX moves for one step of `axis` from the origin, ignoring its mask."""
    address = index.src[1].get_idx()
    origin = {other: other.const_like(0) for other in address.ranges}
    ends = [address.substitute({**origin, axis: axis.const_like(step)}).simplify() for step in (0, 1)]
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
    team, free_number, used = prod(map(_size, threads)), axes[-1].arg[0] + 1, 0
    staged: dict[UOp, UOp] = {}
    for load in (uop for uop in uops if uop.op is Ops.INDEX and uop.src[0].op is Ops.PARAM):
        tile = [axis for axis in axes if axis in load.ranges and axis.arg[-1] in TILE_AXES]
        if not any(axis.arg[-1] is AxisType.UNROLL for axis in tile) or all(axis in tile for axis in threads):
            continue
        share, rest = divmod(prod(map(_size, tile)), team)
        if rest or any(uop.op is Ops.INDEX for uop in load.src[1].toposort()):
            continue
        # Neighbouring threads fetch neighbouring elements.
        tile.sort(key=lambda axis: stride(load, axis))
        turns = [UOp.range(share, free_number + len(staged), AxisType.UPCAST, dtype=dtypes.weakint)] * (share > 1)
        fetched = load.substitute(dict(zip(tile, _digits(_flat(threads + turns), tile), strict=True)), walk=True)
        local = fetched.bufferize(*reversed(threads + turns), arg=BufferizeOpts(len(staged), AddrSpace.LOCAL))
        staged[load] = local.index(*reversed(_digits(_flat(tile), threads + turns)))
        used += share * team * load.dtype.itemsize
    if not staged:
        raise KernelOptError(f"no operand has a tile that is shared by the {team} threads and divides among them")
    if used > local_bytes:
        raise KernelOptError(f"the tiles need {used} bytes of local memory, and there are {local_bytes}")
    result: UOp = sink.substitute(staged, walk=True)
    return result
