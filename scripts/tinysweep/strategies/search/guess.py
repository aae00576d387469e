"""A rough count of a tiling's cycles. It only orders proposals: measurements decide everything else."""

from itertools import islice, product
from math import ceil, prod

from tinysweep.strategies.search.tilings import VECTOR, Plan, Space, divisors

WARP, LINE, SCHEDULERS, RESIDENT_THREADS, REGISTER_FILE = 32, 32, 4, 2048, 65536  # LINE is in elements
LOAD_LATENCY, LAUNCH_CYCLES = 250, 1500
FMA_LATENCY, PORTS, FORK_CYCLES = 4, 2, 1500
CACHE_LINE = 16  # elements


def _reads(space: Space, plan: Plan, access: int) -> int:
    """Elements of one access in one thread's unrolled body."""
    return prod(own for axis, own in zip(space.axes, plan.own, strict=True) if axis.strides[access])


def _in_loop(space: Space, access: int) -> bool:
    return not space.sums or any(space.axes[place].strides[access] for place in space.sums)


def _gpu_access(space: Space, plan: Plan, access: int) -> tuple[float, float]:
    """A warp's load instructions for one body, and the cache lines that each of them touches."""
    strides = [axis.strides[access] for axis in space.axes]
    width = max((divisors(space.vector(plan, p), VECTOR)[-1] for p, s in enumerate(strides) if s == 1), default=1)
    order = space.team_order(plan)[::-1]
    steps = [strides[place] * space.vector(plan, place) for place in order]
    lanes = islice(product(*(range(plan.team[place]) for place in order)), WARP)
    starts = {sum(index * step for index, step in zip(lane, steps, strict=True)) for lane in lanes}
    return _reads(space, plan, access) / width, max(
        len({start // LINE for start in starts}), len(starts) * width / LINE
    )


def _gpu_cycles(space: Space, plan: Plan) -> float:
    block = prod(plan.team) * space.fixed("WARP", "LOCAL")
    kept = prod(plan.own[place] for place in space.outputs)
    group = prod(plan.team[place] for place in space.sums)
    blocks = prod(space.axes[p].size // (plan.own[p] * plan.team[p]) for p in space.outputs)
    turns = prod(space.axes[p].size // (plan.own[p] * plan.team[p]) for p in space.sums)
    issued = lines = 0.0
    live = kept * space.fixed("UPCAST") + 24
    for access in range(len(space.axes[0].strides)):
        loads, touched = _gpu_access(space, plan, access)
        repeats = turns if _in_loop(space, access) else 1
        if plan.staged and _in_loop(space, access):
            sharers = prod(team for axis, team in zip(space.axes, plan.team, strict=True) if not axis.strides[access])
            touched = 1 + 4 * min(touched, 4) / sharers
        issued, lines = issued + loads * repeats, lines + loads * touched * repeats
        live += min(_reads(space, plan, access), 32) * _in_loop(space, access)
    issued += (prod(plan.own) + 4 + 16 * plan.staged) * turns + (group > 1) * kept * (group + 8)
    resident = max(1, min(32, RESIDENT_THREADS // block, REGISTER_FILE // (live * max(block, WARP))))
    per_unit = ceil(blocks / space.limits.units)
    throughput = per_unit * ceil(block / WARP) * max(issued / SCHEDULERS, lines)
    # The compiler unrolls small bodies itself, which overlaps their loads.
    waits = ceil(turns / (4 if prod(plan.own) <= 16 and not plan.staged else 1)) * LOAD_LATENCY
    latency = ceil(per_unit / resident) * (waits + 2 * issued)
    return LAUNCH_CYCLES + max(throughput, latency) + 0.3 * min(throughput, latency)


def _cpu_cycles(space: Space, plan: Plan) -> float:
    limits, accesses = space.limits, range(len(space.axes[0].strides))
    looped = [access for access in accesses if _in_loop(space, access)]
    kept, body = prod(plan.own[place] for place in space.outputs), prod(plan.own)
    turns = prod(axis.size for axis in space.axes) / body
    walked = [place for place in (*space.outputs, *space.sums) if space.axes[place].size > plan.own[place]]

    def vectorised_along(place: int | None) -> float:
        lanes = 1 if place is None else min(max(1, limits.vector_bytes // 4), plan.own[place] & -plan.own[place])
        loads = misses = 0.0
        for access in looped:
            stride = 0 if place is None else space.axes[place].strides[access]
            count = _reads(space, plan, access)
            loads += count / lanes if stride == 1 else count * (2 if stride else 1)
            run = max(
                (own for axis, own in zip(space.axes, plan.own, strict=True) if axis.strides[access] == 1), default=1
            )
            if walked and space.axes[walked[-1]].strides[access] >= CACHE_LINE:
                misses += count / min(run, CACHE_LINE) * 3
        spilled = max(0, kept / lanes - (limits.vector_registers - 3))
        chain = FMA_LATENCY * body / kept if space.sums else 0
        return max(body / lanes / PORTS, (loads + spilled * 2 * body / kept) / PORTS, chain) + misses + 1

    cycles = turns * min(map(vectorised_along, [None, *(place for place in space.outputs if plan.own[place] > 1)]))
    if plan.lead is None:
        return cycles
    # Threads that share an inner axis share cache lines, too.
    crowding = 1 + 0.1 * space.outputs.index(plan.lead)
    return (
        FORK_CYCLES + cycles * crowding / divisors(space.axes[plan.lead].size // plan.own[plan.lead], limits.units)[-1]
    )


def guess_cycles(space: Space, plan: Plan) -> float:
    return (_gpu_cycles if space.has_teams else _cpu_cycles)(space, plan)
