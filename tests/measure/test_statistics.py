from types import SimpleNamespace

import numpy as np
import pytest

from tinysweep.core.program import Launch, Program
from tinysweep.core.records import Entry, Measurement
from tinysweep.core.stats import is_faster, median, speedup
from tinysweep.devices.launcher import Batch
from tinysweep.measure.timing import rounds
from tinysweep.measure.timing.sampling import Sampler, StoppingRule, final_rule
from tinysweep.measure.timing.verdict import judge


def noisy(rng, count, centre=100):
    return (centre * rng.lognormal(0, 0.1, count)).tolist()


@pytest.mark.parametrize("count", [6, 20, 100])
def test_the_interval_holds_the_true_median_at_least_95_times_in_100(count):
    rng = np.random.default_rng(0)
    intervals = [median(noisy(rng, count)) for _ in range(2000)]
    assert 0.94 < np.mean([low <= 100 <= high for _, low, high in intervals]) < 0.99


def test_equal_kernels_tie_and_a_real_gain_does_not():
    rng = np.random.default_rng(0)
    assert sum(is_faster(noisy(rng, 20), noisy(rng, 20), 0.02) for _ in range(100)) <= 2
    assert all(is_faster(noisy(rng, 20, 70), noisy(rng, 20), 0.02) for _ in range(20))


def test_drift_that_both_share_does_not_hide_a_gain():
    drift = np.random.default_rng(0).uniform(1, 2, 20)
    assert is_faster((90 * drift).tolist(), (100 * drift).tolist(), 0.02)


def test_one_sample_has_no_interval_and_a_zero_time_no_speedup():
    assert median([5]) == (5, None, None)
    assert speedup([1, 1], [0, 0]) is None
    assert not is_faster([0], [1], 0.02)


class Never(Batch):
    def time(self, repeats=1, cold=False):
        return 0.0


@pytest.mark.parametrize(
    ("samples", "throttled", "flags"),
    [
        ([10] * 6, False, ()),
        ([10] * 6, True, ("throttled",)),
        ([10, 10], False, ("few_samples",)),
        ([8, 9, 10, 10, 11, 12], False, ("noisy",)),
        ([1] * 6, False, ("impossible_rate",)),
    ],
)
def test_doubtful_rows_are_flagged(samples, throttled, flags):
    assert Sampler(Never(), "warm", samples=samples).fields(throttled, fastest_us=2)["flags"] == flags


def test_a_clock_that_reads_zero_gives_no_time():
    sampler = Sampler(Never(), "warm", samples=[0.0] * 6)
    assert sampler.calibrate(StoppingRule(100, 6, 10, 0.01, 1), 0) == 0
    assert "time_us" not in sampler.fields(False, 0)


def test_sampling_stops_when_tight_or_at_the_limits_and_not_before():
    rule = StoppingRule(sample_us=100, fewest=6, most=10, tight=0.01, seconds=1e12)
    wide = [8, 9, 10, 11, 12, 13]

    def done(samples, rule=rule):
        return Sampler(Never(), "warm", samples=samples).is_done(rule, 0)

    assert [done([10] * 5), done([10] * 6), done(wide), done(wide * 2)] == [False, True, False, True]
    assert done(wide, StoppingRule(100, 6, 10, 0.01, seconds=0))


def test_a_sample_that_costs_seconds_is_taken_only_a_few_times_however_little_it_reports():
    rule = StoppingRule(sample_us=100, fewest=20, most=400, tight=0.01, seconds=0)
    quick, dear = (Sampler(Never(), "warm", samples=[1e6] * 3, taken=3, spent_us=spent) for spent in (3e6, 24e6))
    assert (quick.is_done(rule, 0), dear.is_done(rule, 0)) == (False, True)


def entry(strategy, centre, spread=0.001, status="ok", arithmetic="plain"):
    samples = tuple(centre * (1 + spread * np.linspace(-1, 1, 21)))
    row = Measurement(config="c", status=status, time_us=centre, samples_us=samples, arithmetic=arithmetic)
    return Entry(strategy=strategy, measurement=row, program=Program(source="", launches=()))


def test_only_a_plain_ok_candidate_that_can_be_told_from_the_default_replaces_it():
    default = entry("default", 100)
    assert judge([default, entry("a", 99), entry("b", 95, spread=0.5)], 0.02) == (0, 0, 0, (1, 2))
    assert judge([default, entry("a", 50), entry("b", 50.5)], 0.02) == (1, 1, 1, (2,))
    assert judge([default, entry("a", 1, status="wrong"), entry("b", 50, arithmetic="split")], 0.02) == (0, 2, 0, ())
    assert judge([entry("default", 1, status="timeout")], 0.02) == (None, None, None, ())


class Steady(Batch):
    def time(self, repeats=1, cold=False):
        return 3000.0


@pytest.mark.parametrize(("share", "turns"), [(1, 20), (0.1, 4)])
def test_a_peer_gets_as_many_samples_in_fewer_turns_where_its_kernel_is_a_small_part(monkeypatch, share, turns):
    visits, launcher = [], SimpleNamespace(settle=lambda: None, throttled=lambda: False)
    monkeypatch.setattr(rounds, "announce", visits.append)
    ours, peer = Sampler(Steady(), "warm"), Sampler(Steady(), "warm", wakes_slowly=True)
    rounds.interleave(launcher, {"ours": ours, "peer": peer}, final_rule(1, 0.02, share))
    assert len(ours.samples) == len(peer.samples) == 20
    assert (visits.count("ours"), visits.count("peer")) == (1 + 20, 1 + turns)


def test_of_two_that_are_close_the_one_with_packed_weights_wins():
    def packed(centre):
        made = entry("library", centre)
        return made.model_copy(
            update={"program": Program(source="", launches=(), setup=(Launch(entry="pack", args=()),))}
        )

    assert [judge([entry("default", 100), entry("a", 50), packed(us)], 0.02)[:3] for us in (51, 55)] == [
        (2, 2, 1),
        (1, 1, 1),
    ]
