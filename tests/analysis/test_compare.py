import random
from pathlib import Path

import pytest

from analysis.factories import Tried, Workload, counted, failed, probe, sampled, simple, timed, write_results
from tinysweep.analysis import verdicts
from tinysweep.analysis.compare import compare
from tinysweep.analysis.publish import publish
from tinysweep.cli import main
from tinysweep.core.errors import UserError


def compared(folder, old, new, **options):
    old_folder = write_results(folder / "old", Workload("w", old))
    return compare(old_folder, write_results(folder / "new", Workload("w", new), **options))


def test_each_kernel_is_called_faster_slower_the_same_or_unclear(tmp_path):
    noisy = simple(retimed={"search": timed("a", 30, spread=0.5)})
    new = [simple(tuned_us=20), simple(tuned_us=30), simple(tuned_us=25.5), noisy]
    comparison = compared(tmp_path, [simple() for _ in new], new)
    assert [change.verdict for change in comparison.changes] == ["faster", "slower", "same", "unclear", "same"]
    assert comparison.regression
    assert comparison.text.endswith("1 faster, 1 slower, 2 same, 1 unclear: REGRESSION")


def test_a_slowdown_of_everything_is_a_regression_and_the_machine_is_suspected(tmp_path):
    comparison = compared(tmp_path, [simple() for _ in range(9)], [simple(120, 30, 24) for _ in range(9)])
    assert {change.verdict for change in comparison.changes} == {"slower"}
    assert "unchanged code took 1.20× as long" in comparison.text


def test_a_small_slowdown_that_unchanged_code_shares_is_not_a_regression(tmp_path):
    assert not compared(tmp_path / "shared", [simple()], [simple(112, 28, 22.4)]).regression
    assert compared(tmp_path / "alone", [simple()], [simple(100, 28, 20)]).regression


def failures(kernels, between_runs, slowdown, tries):
    """How often simulated runs fail. Each time is off by `between_runs`, and its samples scatter by 3% more."""
    rng = random.Random(0)

    def measured(scale=1.0):
        centre = 100 * scale * rng.lognormvariate(0, between_runs)
        return sampled("a", [centre * rng.lognormvariate(0, 0.03) for _ in range(15)])

    def fails():
        noise = verdicts.noise_between_runs([(measured(), measured()) for _ in range(2 * kernels)])
        pairs = [(measured(), measured(slowdown if kernel == 0 else 1)) for kernel in range(kernels)]
        return any(verdicts.judge(*pair, noise, kernels, verdicts.TOLERANCE)[0] == "slower" for pair in pairs)

    return sum(fails() for _ in range(tries))


@pytest.mark.parametrize(("kernels", "between_runs"), [(1, 0.03), (6, 0.02), (6, 0.05), (40, 0.05)])
def test_two_runs_of_the_same_thing_pass_19_times_in_20(kernels, between_runs):
    assert failures(kernels, between_runs, slowdown=1.0, tries=100) <= 5


@pytest.mark.parametrize("kernels", [1, 6, 40])
def test_a_fifth_more_time_in_one_kernel_fails(kernels):
    assert failures(kernels, between_runs=0.01, slowdown=1.2, tries=40) == 40


def test_a_new_winner_is_named_by_what_differs(tmp_path):
    stem = "matmul MR=6 NV=2 ROW_BLOCKS=1 KC={} COLUMN_BLOCKS=2 PANELS=2"
    old, new = ([simple(retimed={"search": timed(stem.format(kc), time)})] for kc, time in ((256, 20), (512, 40)))
    assert compared(tmp_path, old, new).changes[0].note == "KC=256 → KC=512"


def test_losing_every_correct_candidate_is_a_regression(tmp_path):
    comparison = compared(tmp_path, [simple()], [Tried({"default": [failed("default", "wrong")]})])
    assert (comparison.regression, comparison.gaps) == (True, ())
    assert "no result in the new run" in comparison.text


def command(folder, old, new):
    return main(["compare", str(write_results(folder / "old", *old)), str(write_results(folder / "new", *new))])


@pytest.mark.parametrize("kernels", [1, 2])
@pytest.mark.parametrize(("tuned_us", "status", "verdict"), [(75, 1, "slower"), (25, 0, "same")])
def test_an_edited_model_is_compared_as_a_whole(tmp_path, capsys, kernels, tuned_us, status, verdict):
    edited = [simple(tuned_us=tuned_us, key=f"other{place}", flops=9_000_000) for place in range(kernels)]
    assert command(tmp_path, [Workload("w", [simple()] * kernels)], [Workload("w", edited)]) == status
    *rows, whole = (line.split() for line in capsys.readouterr().out.splitlines() if "something else" in line)
    assert (whole[2], whole[7], whole[11]) == ("whole", f"{tuned_us / 25:.2f}", verdict)
    assert all("unclear" in row for row in rows)


def test_the_time_of_a_lone_kernel_counts_once():
    sample = Path(__file__).parent.parent / "samples/results_v1"
    assert [change.match.kernel for change in compare(sample, sample).changes] == [None]


def test_the_whole_time_of_a_lone_kernel_is_compared_too(tmp_path):
    old, new = (Workload("w", [simple()], timing={"tuned": timed("tuned", time)}) for time in (44, 220))
    assert command(tmp_path, [old], [new]) == 1


@pytest.mark.parametrize(
    ("new", "reason"),
    [
        (Workload("w", [simple(retimed={"search": timed("a", 90, cache="cold")})]), "warm → cold cache"),
        (Workload("w", [Tried({"default": [counted("default", 1000)]})]), "other units"),
        (Workload("w", [simple(key="other")], schedule={"total_kernels": 2}), "other selected kernels"),
        (Workload("w", [simple(), simple()], schedule={"total_kernels": 3}), "other selected kernels"),
    ],
)
def test_a_workload_that_gets_no_ratio_does_not_pass_beside_one_that_does(tmp_path, capsys, new, reason):
    steady = Workload("steady", [simple()])
    assert command(tmp_path, [steady, Workload("w", [simple()])], [steady, new]) == 2
    printed = capsys.readouterr()
    assert printed.err == f"tinysweep: could not compare cpu w ({reason})\n"
    assert "no regression" not in printed.out


def test_a_workload_with_no_old_time_passes_only_beside_one_with_a_ratio(tmp_path, capsys):
    broken, steady = Workload("w", [Tried({"default": [failed("default", "wrong")]})]), Workload("steady", [simple()])
    assert command(tmp_path / "beside", [broken, steady], [broken, steady]) == 0
    assert command(tmp_path / "alone", [broken], [broken]) == 2
    assert "cpu w (no result in either run)" in capsys.readouterr().err


def test_instruction_counts_are_compared_exactly(tmp_path):
    old, new = ([Tried({"default": [counted("default", count)]})] for count in (1000, 1101))
    assert compared(tmp_path, old, new).regression


def test_what_differs_in_provenance_is_listed_but_not_the_probes_readings(tmp_path):
    device = probe(compiler="gcc 14", date="2026-01-01", bandwidth_gbps=21.0)
    comparison = compared(tmp_path, [simple()], [simple()], device=device, config={"out": "x", "timing": {"n": 2}})
    assert comparison.differences == ("cpu compiler: zig cc 0.14 → gcc 14", "config timing.n: (none) → 2")
    assert not comparison.regression


def test_what_publishing_leaves_out_is_no_difference(tmp_path):
    config = {"out": "x", "device_defs": {"cpu": {"target": "CPU", "slurm": {"partition": "fast"}}}}
    run = write_results(tmp_path / "run", Workload("w", [simple()]), config=config | {"figures": {"formats": ["svg"]}})
    assert compare(publish(run, "copy", tmp_path), run).differences == ()


def test_workloads_that_only_one_run_has_are_listed(tmp_path):
    old = write_results(tmp_path / "old", Workload("w", [simple()]), Workload("gone", [simple()]))
    new = write_results(tmp_path / "new", Workload("w", [simple()]))
    assert compare(old, new).unmatched == ("cpu gone: only in the old run",)


def test_folders_that_cannot_be_compared_are_an_error(tmp_path):
    old, new = (write_results(tmp_path / name, Workload(name, [simple()])) for name in ("a", "b"))
    with pytest.raises(UserError, match="nothing to compare"):
        compare(old, new)
    with pytest.raises(UserError, match="not a results folder"):
        compare(old, tmp_path / "missing")
