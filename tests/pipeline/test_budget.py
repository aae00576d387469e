"""One budget for all strategies: where it goes, and what a larger one keeps."""

import pytest

from tinysweep.config.files import load_settings
from tinysweep.core.errors import UserError
from tinysweep.core.records import Sweep
from tinysweep.pipeline.budgets import by_gain

PRODUCT = "normal(96, 128) @ normal(128, 160)"
BESIDE_A_SPECK = "normal(384, 512) @ normal(512, 640), normal(4, 16) @ normal(16, 16)"


def budgeted(lab, body, seconds, name="w"):
    return lab.workload(body, name).configure(strategies=["search", "library"], budget=seconds)


def configs(sweep, kernel=0):
    return [row.config for row in sweep.measurements if row.kernel == kernel]


def test_no_budget_gives_a_verified_plan_of_first_choices_and_a_larger_one_carries_on(lab):
    budgeted(lab, PRODUCT, 100).prepared().run("--budget", 0, "winners")
    path = lab.paths.sweep("cpu", "w", "library")
    first, [row] = Sweep.load(path), lab.table("summary")
    assert (row["status"], first.cut_short) == ("ok", (0,))
    assert 1 <= len(first.measurements) <= 2
    assert not Sweep.load(lab.paths.sweep("cpu", "w", "search")).measurements
    lab.run("--budget", 8, "winners")
    second = Sweep.load(path)
    assert len(second.measurements) > len(first.measurements)
    assert all(row in second.measurements for row in first.measurements)  # with its time: none was measured again
    lab.run("--budget", 1, "winners")
    assert Sweep.load(path) == second


def test_the_time_goes_to_what_can_gain_and_its_best_is_the_next_workloads_first_choice(lab):
    library = budgeted(lab, BESIDE_A_SPECK, 8).configure(strategies=["library"]).sweep()["library"]
    large, speck = sorted(lab.scheduled.kernels, key=lambda kernel: -kernel.flops)
    assert len(configs(library, speck.index)) <= 2 < len(configs(library, large.index))
    hint = lab.paths.hints("cpu") / large.key
    assert hint.read_text() in configs(library, large.index)
    hint.write_text(late := configs(library, large.index)[-1])
    other = budgeted(lab, "normal(384, 512) @ normal(512, 640)", 0, "other").configure(strategies=["library"])
    assert configs(other.sweep()["library"])[0] == late


def test_a_short_budget_is_not_spread_too_thin_for_any_search():
    assert by_gain(10, {0: 30, 1: 10, 2: 1}) == {0: 7.5, 1: 2.5}
    assert by_gain(0, {0: 30}) == by_gain(-1, {0: 30}) == {}


@pytest.mark.parametrize("seconds", [-1, "soon", True, float("inf")])
def test_a_budget_is_a_number_of_seconds(seconds):
    with pytest.raises(UserError, match="budget"):
        load_settings([], {"budget": seconds})
