"""Fused regions and set-ups under `tuned`. Each winner adds a mark of its own, so that a test can tell who ran."""

import gc
import warnings
from functools import cache
from importlib import metadata

import numpy as np
import pytest
from tinygrad import Context, GlobalCounters, Tensor, TinyJit, Variable

import tinysweep
from harness import use_tinygrad_here
from tinysweep.bridge.substitution import weights as packing
from tinysweep.bridge.substitution.cpu import CpuRuntimes
from tinysweep.core.program import Launch, Program
from tinysweep.core.winners import DeviceWinners, Winner, Winners
from tinysweep.devices import host
from tinysweep.graph.regions import Scheduled, find_regions

SIZE = 256
VALUES = np.arange(SIZE, dtype=np.float32)
OWN, FUSED, PACKED, LONG = 0.125, 0.25, 0.5, 0.75
EACH = f"for (int i = 0; i < {SIZE}; i++)"
both_ways = pytest.mark.parametrize("wrap", [lambda function: function, TinyJit], ids=["eager", "jit"])


@pytest.fixture(autouse=True)
def _tinygrad():
    use_tinygrad_here()
    with Context(NO_MEMORY_PLANNER=0):
        yield


def given(values=VALUES):
    return Tensor(np.broadcast_to(values, SIZE).astype(np.float32)).realize()


def first(x):
    return (x + 1).contiguous()


def second(x, w):
    """It mirrors, so a fused program that ran in place would read what it has written."""
    return (x.flip(0) * w).contiguous()


def pair(x, w):
    return second(first(x), w)


def mark(tensor, w=2, x=VALUES):
    [found] = set(tensor.numpy() - (x + 1)[::-1] * w)
    return found


def winner(function, source, launches, time_us=2, gain_us=0, **program):
    """For all the function's kernels together."""
    model = tinysweep.capture(function, given(), given()).model
    calls = [Scheduled(model.asts[call.ast], call.views) for call in model.calls]
    regions = find_regions(calls, {view.storage for view in model.outputs}, lambda _: True)
    keys = [found.wiring.key for found in regions if len(found.places) == len(calls)] or [calls[0].ast.key]
    parts = tuple(call.ast.key for call in calls) if gain_us else ()
    made = Program(source=source, launches=launches, **program)
    return {
        keys[0]: Winner(name="E", strategy="s", config="", time_us=time_us, program=made, parts=parts, gain_us=gain_us)
    }


def plain(function, value, gain_us=0):
    source = f"void k(float *out, float *x, float *w) {{ {EACH} out[i] = {value.replace('X', f'x[{SIZE - 1} - i]')}; }}"
    return winner(function, source, (Launch(entry="k", args=(0, 1, 2)),), gain_us=gain_us)


@cache
def made():
    """The packing winner dirties its other scratch, and would show it if that were shared with what it prepared."""
    source = f"""
    void pack(float *w, float *packed) {{ {EACH} packed[i] = w[i]; }}
    void k(float *out, float *x, float *packed, float *dirty) {{
      {EACH} dirty[i] = -1;
      {EACH} out[i] = (x[{SIZE - 1} - i] + 1) * packed[i] + {PACKED};
    }}"""
    setup, launches = (Launch(entry="pack", args=(2, 3)),), (Launch(entry="k", args=(0, 1, 3, 4)),)
    return {
        "plain": plain(second, f"X * w[i] + {OWN}") | plain(pair, f"(X + 1) * w[i] + {FUSED}", gain_us=1),
        "frozen": winner(pair, source, launches, 1, 2, setup=setup, scratch=(4 * SIZE, 4 * SIZE)),
    }


@pytest.fixture
def winners(tmp_path):
    def write(name="winners.json", **changes):
        fields = {"definition": {"target": "CPU"}, "hardware": host.processor(), "limits": host.limits(1)}
        fields |= {"compiler": "", "tinygrad": metadata.version("tinygrad"), **made(), **changes}
        Winners(devices={"cpu": DeviceWinners(**fields)}).save(tmp_path / name)
        return tmp_path / name

    return write


@pytest.fixture
def setups(monkeypatch):
    """The set-up launches that have run."""
    ran, run = [], packing.run_linear
    monkeypatch.setattr(
        packing, "run_linear", lambda linear, **rest: (ran.append(len(linear.src)), run(linear, **rest))
    )
    return ran


@both_ways
def test_a_region_replaces_its_kernels_and_counts_each(winners, wrap):
    w = given(2)
    step = wrap(lambda x: pair(x, w))
    with tinysweep.tuned(winners()) as applied:
        assert [mark(step(given(VALUES + n)), x=VALUES + n) for n in range(3)] == [FUSED] * 3
    assert (applied.hits, applied.misses) == (4 if wrap is TinyJit else 6, 0)


def test_the_planner_does_not_lay_a_regions_output_over_its_input(winners):
    w = given(2)
    step = TinyJit(lambda x: pair((x * 3).contiguous(), w) - 5)
    with tinysweep.tuned(winners()):
        assert [mark(step(given()) + 5, x=3 * VALUES) for _ in range(3)] == [FUSED] * 3


@both_ways
@pytest.mark.parametrize("use", ["held", "read later", "copied", "symbolic"])
def test_an_intermediate_that_something_else_needs_is_written(winners, wrap, use):
    w, kept, two = given(2), [], Variable("n", 1, 8).bind(2)
    others = {
        "held": lambda middle: middle,
        "read later": lambda middle: middle * 1.5 - middle * 0.5,
        "copied": lambda middle: middle.to("PYTHON"),
        "symbolic": lambda middle: middle + middle[:two].sum() - 3,
    }

    def model(x, _):
        middle = first(x)
        kept[:] = [others[use](middle)]
        y = second(middle, w)
        del middle
        return y.realize(*kept[: use != "held"])

    step = wrap(model)
    with tinysweep.tuned(winners()):
        for _ in range(3):
            assert mark(step(given(), two)) == OWN
            assert kept[0].tolist() == (VALUES + 1).tolist()


def test_a_region_does_not_move_a_read_past_a_write(winners):
    w = given(2)

    @TinyJit
    def step(x):
        middle = first(x).realize()
        x.assign(x * 7).realize()
        return second(middle, w)

    with tinysweep.tuned(winners()):
        assert [mark(step(given())) for _ in range(3)] == [OWN] * 3


def test_a_region_reads_an_aligned_slice_and_leaves_one_that_is_not(winners):
    long, w = Tensor(np.arange(2 * SIZE, dtype=np.float32)).realize(), given(2)
    with tinysweep.tuned(winners()), Context(NOOPT=1):
        found = [mark(pair(long[n : n + SIZE].contiguous(), w), x=VALUES + n) for n in (4, 1)]
    assert found == [FUSED, OWN]


@pytest.mark.parametrize(("gain_us", "expected"), [(0.5, FUSED), (3, LONG)])
def test_of_overlapping_regions_the_one_that_gains_more_serves(winners, gain_us, expected):
    def longer(x, w):
        return pair((x - 3).contiguous(), w)

    path = winners(plain=made()["plain"] | plain(longer, f"(X - 2) * w[i] + {LONG}", gain_us))
    with tinysweep.tuned(path):
        assert mark(longer(given(VALUES + 3), given(2))) == expected


def test_an_outer_block_fuses_only_what_the_inner_one_leaves(winners):
    own = {key: each for key, each in made()["plain"].items() if not each.parts}
    with tinysweep.tuned(winners()) as outer:
        with tinysweep.tuned(winners("own.json", plain=own, frozen={})) as inner:
            assert mark(pair(given(), given(2))) == OWN
        with tinysweep.tuned(winners("other.json", plain=plain(lambda x, w: x - w, "0"), frozen={})):
            assert mark(pair(given(), given(2))) == FUSED
            (given() - given()).realize()
    assert (inner.hits, outer.hits) == (1, 2)


def test_reading_a_view_counts_and_prepares_once(winners, setups):
    with tinysweep.tuned(winners(), frozen=True) as applied:
        found = pair(given(), given(2)).reshape(16, 16).numpy()
    assert (found[0, 0] % 1, applied.hits, applied.misses, setups) == (PACKED, 2, 0, [1])


@both_ways
def test_without_the_promise_nothing_is_packed_and_a_changed_weight_changes_the_result(winners, setups, wrap):
    w = given(2)
    step = wrap(lambda x: pair(x, w))
    with tinysweep.tuned(winners()):
        assert [mark(step(given())) for _ in range(3)] == [FUSED] * 3
        w.assign(w + 1).realize()
        assert (mark(step(given()), 3), setups) == (FUSED, [])


def test_a_set_up_runs_once_for_each_weight_among_all_steps_and_calls(winners, setups):
    weights = given(2), given(3)

    def model(x, y, z):
        return [pair(each, w) for each, w in zip((x, y, z), (weights[0], *weights), strict=True)]

    with tinysweep.tuned(winners(), frozen=True):
        for step in (model, *[TinyJit(model)] * 3):
            assert list(map(mark, step(given(), given(), given()), (2, 2, 3))) == [PACKED] * 3
    assert setups == [1, 1]


def test_a_tinyjit_keeps_what_was_prepared(winners):
    w = given(2)
    step = TinyJit(lambda x: pair(x, w))
    with tinysweep.tuned(winners(), frozen=True):
        step(given()), step(given())
    gc.collect()
    step.captured.free_intermediates()
    others = [given(9) for _ in range(8)]  # they would take whatever was freed
    assert (mark(step(given())), len(others)) == (PACKED, 8)


def test_what_was_prepared_is_freed_with_its_weight(winners):
    with tinysweep.tuned(winners(), frozen=True):
        gc.collect()
        before, w = GlobalCounters.mem_used, given(2)
        assert mark(pair(given(), w)) == PACKED
        assert GlobalCounters.mem_used - before == 2 * w.nbytes()
        del w
        assert GlobalCounters.mem_used == before


@both_ways
@pytest.mark.parametrize("where", ["in the step", "between steps", "in another jit", "in an older jit"])
def test_a_counter_is_no_weight(winners, wrap, where):
    counter = given(0)

    def count():
        return counter.assign(counter + 1)

    tick = TinyJit(count) if "jit" in where else count
    start = len([tick(), tick()]) if where == "in an older jit" else 0
    step = wrap(lambda x: pair(x, count() if where == "in the step" else counter))
    with tinysweep.tuned(winners(), frozen=True), warnings.catch_warnings(action="ignore"):
        for n in range(start + 1, start + 5):
            if where != "in the step":
                tick().realize()
            assert mark(step(given()), n) == FUSED


def test_an_input_of_a_tinyjit_and_a_weight_that_is_yet_to_be_made_are_not_packed(winners):
    step = TinyJit(pair)
    with tinysweep.tuned(winners(), frozen=True):
        assert [mark(step(given(), given(n)), n) for n in range(4)] == [FUSED] * 4
        w = (given(1) + given(1)).contiguous()
        assert [mark(pair(given(), w)) for _ in range(2)] == [FUSED, PACKED]


@both_ways
def test_what_changes_after_it_was_packed_is_not_served_stale(winners, wrap):
    cache = given(2)
    step = wrap(lambda x: pair(x, cache))
    with tinysweep.tuned(winners(), frozen=True):
        assert [mark(step(given())) for _ in range(3)] == [PACKED] * 3
        for n in (3, 4):
            cache.assign(cache + 1).realize()
            assert mark(step(given()), n) in (FUSED, PACKED)


@both_ways
@pytest.mark.parametrize("frozen", [False, True])
def test_a_later_block_sees_no_stale_weights(winners, setups, wrap, frozen):
    w = given(2)
    step = wrap(lambda x: pair(x, w))
    with tinysweep.tuned(winners(), frozen=True):
        assert [mark(step(given())) for _ in range(3)] == [PACKED] * 3
    w.assign(w + 1).realize()
    with tinysweep.tuned(winners(), frozen=frozen):
        assert {mark(step(given()), 3) for _ in range(3)} <= {FUSED, PACKED}
    assert not frozen or setups == [1, 1]


@pytest.mark.parametrize(("fresh", "overlaps"), [("input", True), ("weight", False)])
def test_a_launch_never_starts_early_on_a_weight_that_the_one_before_writes(winners, monkeypatch, fresh, overlaps):
    [(key, own)], seen, replay = plain(second, "X * w[i]").items(), [], CpuRuntimes.replay
    launches = (Launch(entry="k", args=(0, 1, 2), overlaps=True, early=(2,)),)
    early = own.model_copy(update={"program": own.program.model_copy(update={"launches": launches})})
    monkeypatch.setattr(CpuRuntimes, "replay", lambda *args: (seen.append(args[1][1][0].overlaps), replay(*args))[1])
    w, v = given(2), given(3)
    step = TinyJit(lambda x: second(*(second(x, w), v)[:: 1 if fresh == "input" else -1]))
    with tinysweep.tuned(winners(plain={key: early}, frozen={})):
        for _ in range(3):
            step(given())
    assert seen == [overlaps]
