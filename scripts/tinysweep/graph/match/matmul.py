"""Reads a sum along one axis as a batch of matrix products."""

from tinysweep.core.problem import Matmul
from tinysweep.graph.axes import Unmatched
from tinysweep.graph.match.reading import OUT, SIDES, Loop, Reading, merged, seen_along


def _joined_heads(reading: Reading, side: int) -> list[int]:
    """A layout with the summed axes innermost, for a factor that lies as [head][row][element], as attention leaves it.

    A copy makes it a matrix, which costs less than reading it as a convolution's image does. Other factors get none.
    """
    loops = [loop for loop in reading.loops if loop.strides[side]]
    summed = sorted((loop for loop in loops if loop.summed), key=lambda loop: loop.strides[1 - side])
    walks = merged([Loop(loop.size, (loop.strides[side],)) for loop in loops])
    if len(summed) != 2 or len(walks) > 1 or any(loop.strides[1 - side] for loop in loops if not loop.summed):
        return []
    (inner, outer), is_reused = summed, len(loops) < len(reading.loops)
    is_matrix = outer.strides[1 - side] == inner.strides[1 - side] * inner.size
    if not (is_reused and is_matrix and outer.strides[side] > inner.strides[side] * inner.size):
        return []
    ranks = {inner: 1, outer: 2}
    return [ranks.get(loop, 3 * loop.strides[side]) for loop in reading.loops]


def as_matmul(reading: Reading) -> Matmul | None:
    """None if it has padding or sums along several axes, as a convolution may."""
    if any(reading.padded):
        return None
    first, loops = reading.packed(0, reading.loops, _joined_heads(reading, 0))
    second, loops = reading.packed(1, loops, _joined_heads(reading, 1))
    factors, loops, absent = (first, second), merged(loops), reading.absent
    if sum(loop.summed for loop in loops) != 1:
        return None
    [k], free = [loop for loop in loops if loop.summed], [loop for loop in loops if not loop.summed]
    own = [[loop for loop in free if loop.strides[side] and not loop.strides[1 - side]] for side in SIDES]
    if not any(own) or not all(k.strides[:OUT]):
        raise Unmatched("its factors share every axis, so nothing is reused")
    main = [max(side, key=lambda loop: (loop.size, -loop.strides[OUT]), default=absent) for side in own]
    b = min(SIDES, key=lambda side: (main[side].size == 1, main[side].strides[OUT]))
    m, n = main[1 - b], main[b]
    batch = sorted((loop for loop in free if loop is not m and loop is not n), key=lambda loop: -loop.strides[OUT])
    if len(batch) > 2:
        raise Unmatched("it has more than two batch axes")
    p, q = [absent] * (2 - len(batch)) + batch
    return Matmul(
        batch=(p.size, q.size),
        m=m.size,
        n=n.size,
        k=k.size,
        a=seen_along(factors[1 - b], 1 - b, (p, q, m, k)),
        b=seen_along(factors[b], b, (p, q, k, n)),
        out=reading.along(OUT, (p, q, m, n)),
        extras=reading.extras((p, q, m, n)),
        epilogue=reading.epilogue,
    )
