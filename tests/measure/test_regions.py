"""Regions and set-up launches, on the path that single kernels take, and again inside the plan."""

import pytest

from tinysweep.analysis.tables import write_tables
from tinysweep.cli import main
from tinysweep.core.errors import UserError
from tinysweep.core.plan import ARENA, Plan
from tinysweep.core.program import Launch, Program
from tinysweep.deploy.winners import gather_winners
from tinysweep.measure.timing.checked import Conditions
from tinysweep.pipeline.jobs.device import workers_for

# tinygrad compares every pair, so that a kernel which knows better wins on any machine.
SLOW = """
    x = normal(256)
    inputs = {"x": x}
    def layer(x): return ((x[:, None] + x[None, :]).max(1).contiguous() * 0.5).contiguous()
    def build(): return layer(layer(x)) + 1
"""
TOP = "float top = a[0]; for (int i = 0; i < 256; i++) top = a[i] > top ? a[i] : top;"
EACH = "for (int i = 0; i < 256; i++) out[i] = "
RIGHT = f"{TOP} {EACH} (a[i] + top) * 0.5f;"


def tuned(lab, bodies, region=(0, 1)):
    lab.workload(SLOW).sources(bodies, region=list(region))
    rows = {row.config.removeprefix("CASE="): row.status for row in lab.sweep()["mine"].measurements}
    timing = lab.time()
    lab.planned.run().save(lab.paths.run)
    return rows, timing


def test_a_users_kernel_replaces_a_region_wherever_it_recurs(lab, capsys):
    rows, timing = tuned(lab, {"RIGHT": RIGHT, "HALF": f"{TOP} {EACH} a[i] + top;"})
    assert rows == {"RIGHT": "ok", "HALF": "wrong"}
    assert (timing.tuned.status, timing.tuned.launches, timing.unfused.launches) == ("ok", 3, 5)

    plan = Plan.load(lab.paths.plan("cpu", "w"))
    assert [step.region for step in plan.steps] == [5, 6, 4]
    assert plan.steps[0].spans[0] == plan.steps[1].spans[1] == (ARENA, 0, 1024)

    write_tables(lab.paths.out, lab.paths.tables)
    found = [(row["region"], row["kernels"], row["strategy"], bool(row["parts_us"])) for row in lab.table("regions")]
    assert found == [("5", "0 1", "mine", True), ("6", "2 3", "mine", True), ("4", "4", "default", False)]
    assert [row["region"] for row in lab.table("best")] == ["5", "5", "6", "6", "4"]
    assert all("w.py:" in row["source"] for row in lab.table("regions"))
    assert main(["show", "cpu", "w", "6", "--out", str(lab.paths.out)]) == 0
    assert "== Winner: mine" in capsys.readouterr().out
    [fused] = (winner for winner in gather_winners(lab.paths.out).devices["cpu"].plain.values() if winner.parts)
    assert fused.parts == tuple(kernel.key for kernel in lab.scheduled.kernels[:2])


def test_a_region_that_is_slower_than_its_parts_stays_out_of_the_plan(lab):
    rows, timing = tuned(lab, {"SLOW": f"for (volatile int n = 0; n < 3000000; n++); {RIGHT}"})
    assert (rows, timing.fused, timing.tuned.launches) == ({"SLOW": "ok"}, (), 5)


def test_a_region_that_is_wrong_only_among_its_neighbours_is_caught_in_the_plan(lab):
    """Its second place gets only positive inputs, which no data set has. The model's own bound would pass it."""
    positive = "int all = 1; for (int i = 0; i < 256; i++) all &= a[i] > -0.5f;"
    rows, timing = tuned(lab, {"LATE": f"{TOP} {positive} {EACH} (a[i] + top) * (all ? 0.5000006f : 0.5f);"})
    assert (rows, timing.tuned.status, timing.unfused.status) == ({"LATE": "ok"}, "wrong", "ok")
    assert "in region 6" in timing.tuned.detail
    assert not gather_winners(lab.paths.out).devices


@pytest.mark.parametrize(
    ("region", "message"),
    [([0, 9], "its kernels are 0 to 4"), ([0, 2], r"\[0, 2\] are no region"), ([1, 1], "two kernels or more")],
)
def test_kernels_that_are_no_region_are_refused(lab, region, message):
    with pytest.raises(UserError, match=message):
        lab.workload(SLOW).sources({"RIGHT": RIGHT}, region=region).sweep()


@pytest.mark.parametrize(
    ("spoiling", "status"),
    [("", "ok"), ("kept[3] += 1;", "wrong"), ("kept[64] = 1;", "wrong")],
    ids=["right", "spoils", "overruns"],
)
def test_what_a_set_up_prepared_lasts_through_every_run(lab, spoiling, status):
    lab.workload("x, w = normal(64), normal(64)\ninputs = {'x': x}\ndef build(): return x * (w * w)").schedule()
    source = "void pack(float *kept, float *w) { for (int i = 0; i < 64; i++) kept[i] = w[i] * w[i]; }"
    source += "void k(float *out, float *x, float *kept) { for (int i = 0; i < 64; i++) out[i] = x[i] * kept[i];"
    source += spoiling + "}"
    setup, launch = Launch(entry="pack", args=(3, 2)), Launch(entry="k", args=(0, 1, 3))
    case = lab.paths.cases("cpu", "w") / "0"
    with workers_for(lab.jobs.inputs()[0], lab.jobs.settings.timing, 8000) as workers:
        [built] = workers.build(
            [(case, Program(source=source, setup=(setup,), launches=(launch,), scratch=(256,)), frozenset())]
        )
        row = workers.runner.call("measure", case, "", built, Conditions("warm"))
    assert (row.status, row.setup_bytes) == (status, 256 if status == "ok" else None)
