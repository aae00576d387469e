from itertools import combinations

from hypothesis import given
from hypothesis import strategies as st

from tinysweep.core.plan import ALIGNMENT, arena_offsets, best_cover

OPTIONS = st.lists(
    st.tuples(st.lists(st.integers(0, 9), min_size=2, max_size=4, unique=True), st.integers(-2, 9)), max_size=8
)
LIVES = st.lists(st.tuples(st.integers(0, 9), st.integers(0, 4), st.integers(1, 5 * ALIGNMENT)), max_size=12)


def is_disjoint(options):
    places = [place for own, _ in options for place in own]
    return len(places) == len(set(places))


@given(OPTIONS)
def test_no_other_cover_gains_more(options):
    chosen = [options[number] for number in best_cover(options)]
    every = (some for count in range(len(options) + 1) for some in combinations(options, count))
    assert is_disjoint(chosen)
    assert sum(gain for _, gain in chosen) == max(sum(gain for _, gain in some) for some in filter(is_disjoint, every))


@given(LIVES)
def test_buffers_that_are_alive_together_never_share_the_arena(drawn):
    lives = {name: (first, first + length, size) for name, (first, length, size) in enumerate(drawn)}
    offsets = arena_offsets(lives)
    assert [offset % ALIGNMENT for offset in offsets.values()] == [0] * len(lives)
    for a, b in combinations(lives, 2):
        together = lives[a][0] <= lives[b][1] and lives[b][0] <= lives[a][1]
        assert not together or offsets[a] + lives[a][2] <= offsets[b] or offsets[b] + lives[b][2] <= offsets[a]


def test_a_long_chain_needs_two_buffers():
    assert set(arena_offsets({n: (n, n + 1, 100) for n in range(50)}).values()) == {0, ALIGNMENT}
