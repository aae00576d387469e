"""What an NVIDIA card can do, and how work spreads over its multiprocessors."""

from collections.abc import Callable, Hashable, Iterable
from itertools import islice

from tinysweep.core.program import Limits
from tinysweep.kernels.family import Params, best_first

WARP = 32
REGISTERS = 65536  # per multiprocessor
RESIDENT_THREADS = 1024  # the fewest that any supported card holds on one multiprocessor
RESERVED_BYTES = 1024  # shared memory that the system takes from each block
LARGEST_CLUSTER = 8


def generation(limits: Limits) -> int:
    """The compute capability as a number: 90 for Hopper."""
    return int("".join(filter(str.isdigit, limits.arch)))


def has_clusters(limits: Limits) -> bool:
    return generation(limits) in range(90, 120)


def half_of_shared(limits: Limits) -> int:
    """The most shared memory with which two blocks fit a multiprocessor."""
    return (limits.local_bytes - RESERVED_BYTES) // 2


def resident_blocks(limits: Limits, threads: int, registers: int, shared_bytes: int) -> int:
    """How many such blocks one multiprocessor holds at a time."""
    by_memory = (limits.local_bytes + RESERVED_BYTES) // (shared_bytes + RESERVED_BYTES)
    return min(by_memory, REGISTERS // (threads * registers), RESIDENT_THREADS // threads)


def shortlist(ranked: Iterable[Params], kind: Callable[[Params], Hashable], count: int) -> list[Params]:
    """The first `count`, with the best of each kind moved forward: estimates are too rough to trust near twins."""
    seen: dict[Hashable, int] = {}
    places = []
    for place, params in enumerate(islice(ranked, 20 * count), 1):
        seen[kind(params)] = twins = seen.get(kind(params), 0) + 1
        places.append((len(seen) + 3 * (twins - 1) + place / 20, params))
    return best_first(places)[:count]
