import shutil
import subprocess
import sys
from dataclasses import replace

import pytest

from analysis.factories import (
    HOSTILE,
    Tried,
    Workload,
    awkward,
    counted,
    failed,
    probe,
    read_rows,
    sampled,
    simple,
    timed,
    write_results,
)
from tinysweep.analysis.console import summary_text
from tinysweep.analysis.tables import write_tables
from tinysweep.core.errors import UserError
from tinysweep.core.paths import Paths
from tinysweep.core.records import Run


def tables_of(folder, *workloads, **options):
    write_tables(write_results(folder, *workloads, **options), folder / "tables")
    return {path.stem: read_rows(path) for path in (folder / "tables").glob("*.csv")}


def test_each_table_starts_with_the_promised_columns(tmp_path):
    promised = {
        "measurements": "device workload kernel kernel_name strategy config status detail time_us ci_low_us "
        "ci_high_us samples instructions gflops gbps error arithmetic elapsed_s",
        "best": "device workload kernel strategy config time_us default_us peer peer_us speedup_vs_default "
        "speedup_vs_peer roofline_fraction",
        "summary": "device workload kernels time_us default_us stock_us peer peer_us speedup_vs_default "
        "speedup_vs_peer speedup_vs_peer_relaxed",
    }
    tables = tables_of(tmp_path, Workload("w", [simple()]))
    for name, columns in promised.items():
        assert " ".join(tables[name][0]).startswith(columns)


def test_every_column_has_its_meaning_beside_the_tables(tmp_path):
    tables = tables_of(tmp_path, Workload("w", [simple()]))
    described = {row["column"] for row in tables.pop("columns") if row["meaning"]}
    assert described == {column for rows in tables.values() for column in rows[0] if "ci_" not in column}


def test_a_finalist_shows_its_interleaved_time_and_keeps_its_search_time(tmp_path):
    rows = {
        "default": [timed("default", 100)],
        "search": [timed("a", 20, elapsed_s=3, params={"T": 4}), timed("b", 50)],
    }
    tables = tables_of(tmp_path, Workload("w", [Tried(rows, retimed={"search": timed("a", 40)})]))
    _, a, b = tables["measurements"]
    assert [a[key] for key in ("time_us", "elapsed_s", "stage", "params")] == ["40", "3", "timing", '{"T": 4}']
    assert (a["gflops"], a["gbps"], a["samples"]) == ("50", "50", "9")
    assert (b["time_us"], b["stage"]) == ("50", "sweep")


def test_a_finalist_that_fails_its_second_check_loses_its_time_and_the_win(tmp_path):
    tables = tables_of(tmp_path, Workload("w", [simple(retimed={"search": failed("UPCAST 0 4", "wrong")})]))
    assert [(row["status"], row["time_us"]) for row in tables["measurements"]] == [("ok", "100"), ("wrong", "")]
    (best,) = tables["best"]
    assert best["strategy"] == "default"
    assert [best[f"speedup_vs_default{end}"] for end in ("", "_ci_low", "_ci_high")] == ["1", "1", "1"]


def test_a_candidate_that_is_not_ok_has_no_time_or_rate(tmp_path):
    tried = simple()
    tried.rows["search"].append(failed("slow", "too_slow", estimate_us=777.0, time_us=777.0, samples_us=(777.0,)))
    row = tables_of(tmp_path, Workload("w", [tried]))["measurements"][-1]
    assert {row[key] for key in ("time_us", "ci_low_us", "samples", "gflops", "gbps")} == {""}
    assert not any("777" in path.read_text() for path in (tmp_path / "tables").iterdir())


def test_a_repeated_kernel_gets_its_twins_row_in_best_but_none_in_measurements(tmp_path):
    tables = tables_of(tmp_path, Workload("w", [simple(), simple(same_as=0)], cut_short={"search": (0,)}))
    assert [(row["kernel"], row["time_us"], row["cut_short"]) for row in tables["best"]] == [
        ("0", "25", "search"),
        ("1", "25", "search"),
    ]
    assert {row["kernel"] for row in tables["measurements"]} == {"0"}


def test_speedups_have_intervals_unless_both_sides_have_one_sample(tmp_path):
    lone = Tried({"default": [timed("default", 100, count=1)], "search": [timed("a", 50, count=1)]})
    many, one = tables_of(tmp_path, Workload("w", [simple(), lone]))["best"]
    assert float(many["speedup_vs_default_ci_low"]) < 4 < float(many["speedup_vs_default_ci_high"])
    assert (many["speedup_vs_default"], many["speedup_vs_peer"]) == ("4", "0.8")
    assert (one["speedup_vs_default"], one["speedup_vs_default_ci_low"], one["speedup_vs_peer"]) == ("2", "", "")


def test_only_the_relaxed_speedup_counts_other_arithmetic(tmp_path):
    tried, split = simple(), timed("split", 10, arithmetic="split")
    tried.rows["library"] = [split]
    tables = tables_of(tmp_path, Workload("w", [tried], timing={"relaxed": split}), Workload("plain", [simple()]))
    assert [(row["time_us"], row["speedup_vs_peer_relaxed"]) for row in tables["summary"]] == [
        ("25", "2"),
        ("25", "0.8"),
    ]
    assert [(row["strategy"], row["relaxed_us"]) for row in tables["best"]] == [("search", "10"), ("search", "")]


@pytest.mark.parametrize(
    ("flops", "size", "bound", "fraction"),
    [(4e6, 100, "compute", 0.2), (100, 1.5e6, "memory", 0.75), (100, 8e5, "cache", 0.02)],
)
def test_the_roofline_fraction_uses_the_ceiling_that_binds(tmp_path, flops, size, bound, fraction):
    (row,) = tables_of(tmp_path, Workload("w", [simple(400, 100, flops=int(flops), bytes=int(size))]))["best"]
    assert (row["roofline_bound"], float(row["roofline_fraction"])) == (bound, pytest.approx(fraction))


def test_instructions_rank_candidates_and_are_never_times(tmp_path):
    tried = Tried({"default": [counted("default", 9000)], "hand": [counted("a", 3000)]})
    tables = tables_of(tmp_path, Workload("w", [tried]), device=probe(unit="instructions"))
    for (row,) in (tables["best"], tables["summary"]):
        assert (row["instructions"], row["speedup_vs_default"]) == ("3000", "3")
        assert {value for key, value in row.items() if key.endswith("_us")} == {""}
    assert "3,000 instr." in summary_text(tmp_path)


def test_peers_have_their_own_table_with_the_chosen_one_marked(tmp_path):
    tried = simple(timing={"peers": (timed("OpenBLAS", 22), timed("other", 90))})
    tables = tables_of(tmp_path, Workload("w", [tried]))
    assert [(row["kernel"], row["peer"], row["time_us"], row["chosen"]) for row in tables["peers"]] == [
        ("0", "OpenBLAS", "20", "True"),
        ("0", "other", "90", "False"),
        ("", "OpenBLAS", "20", "True"),
    ]
    assert len(tables["measurements"]) == 2


def test_printed_tables_show_means_caveats_cold_times_and_quoted_figures(tmp_path):
    noisy = {"search": timed("UPCAST 0 4", 50, flags=("noisy",))}
    first = simple(retimed=noisy, timing={"cold": timed("a", 300, cache="cold"), "ties": (0,)})
    first.rows["search"][:0] = [timed("early", 90), timed("later", 80)]
    quoted = Workload("a", [first], cut_short={"search": (0,)}, schedule={"quoted_gflops": {"Adreno 640": 260}})
    tables_of(tmp_path, quoted, Workload("b", [simple(800, 100)]))
    summary, best = ((tmp_path / "tables" / name).read_text() for name in ("summary.md", "best.md"))
    assert "| 4.00 ± " in next(line for line in summary.splitlines() if "Geometric mean" in line)
    assert summary.index("Reference figures from other hardware") < summary.index("Adreno 640")
    assert r"| 50.0 ± 0.8 †\*= | 300 ± 4 |" in best
    assert "† its search was still gaining" in best


@pytest.mark.parametrize(
    ("times", "cut_short", "gaining"),
    [((90, 80, 50), (0,), True), ((90, 50, 49), (0,), False), ((90, 80, 50), (), False)],
)
def test_only_a_search_that_was_still_gaining_is_marked(tmp_path, times, cut_short, gaining):
    tried = Tried({"default": [timed("default", 100)], "search": [timed(str(time), time) for time in times]})
    tables = tables_of(tmp_path, Workload("w", [tried], cut_short={"search": cut_short}))
    assert tables["best"][0]["gaining"] == tables["summary"][0]["gaining"] == str(gaining)
    assert ("†" in (tmp_path / "tables/summary.md").read_text()) == ("†" in summary_text(tmp_path)) == gaining


def test_beam_is_published_only_where_it_finished_and_with_its_search_time(tmp_path):
    tried = Tried({"default": [timed("default", 100)], "beam2": [timed("found", 40, elapsed_s=12.0)]})
    workloads = Workload("done", [tried] * 2), Workload("cut", [tried] * 2, cut_short={"beam2": (1,)})
    rows = tables_of(tmp_path, *workloads)["summary"]
    assert [(row["beam_us"], row["beam_search_s"]) for row in rows] == [("80", "24"), ("", "")]
    assert "| 24 s |" in (tmp_path / "tables/summary.md").read_text()


def test_energy_is_shown_where_it_was_measured_and_a_wide_interval_by_its_ends(tmp_path):
    ours = sampled("tuned", (250, 280, 290, 300, 310, 1700, 1800), energy_uj=90_000.0, idle_w=70.0)
    metered = Workload("a", [simple()], timing={"tuned": ours, "peer": timed("cuBLAS", 400, energy_uj=120_000.0)})
    rows = tables_of(tmp_path, metered, Workload("b", [simple()]))["summary"]
    found = [(row["energy_uj"], row["peer_energy_uj"], row["idle_w"]) for row in rows]
    assert found == [("90000", "120000", "70"), ("", "", "")]
    text = (tmp_path / "tables/summary.md").read_text()
    assert ("| 90.0 / 120 | 70.0 |" in text, "| 300 (250–1,800) |" in text) == (True, True)


def test_a_peer_that_took_other_types_is_marked_wherever_its_name_is_left_out(tmp_path):
    converted = replace(
        simple(), peer=timed("OpenBLAS", 20, detail="nearest equivalent: all operands were made float32")
    )
    tables_of(tmp_path, Workload("mixed", [converted]), Workload("plain", [simple()]))
    for text, mark in (((tmp_path / "tables/summary.tex").read_text(), r"\P{}"), (summary_text(tmp_path), "¶")):
        rows = [line for line in text.splitlines() if line.strip().startswith(("mixed", "plain"))]
        assert [mark in row for row in rows] == [True, False]
        assert "converted beforehand" in text


@pytest.fixture(scope="module")
def hostile(tmp_path_factory):
    folder = awkward(tmp_path_factory.mktemp("hostile"), kernels=60)
    write_tables(folder, folder / "tables")
    return folder


def test_no_cell_becomes_a_spreadsheet_formula(hostile):
    cells = {cell for path in hostile.glob("tables/*.csv") for row in read_rows(path) for cell in row.values()}
    assert {"'=1+1", "'-my_c", HOSTILE[0], HOSTILE[4]} <= cells
    assert not [cell for cell in cells if cell.startswith(("=", "+", "-", "@"))]


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex with booktabs")
def test_latex_tables_compile_and_fit_the_page_whatever_the_names(hostile):
    (hostile / "doc.tex").write_text(
        r"\documentclass{article}\usepackage{booktabs,graphicx}\setlength{\textwidth}{6in}"
        r"\begin{document}\input{tables/summary}\input{tables/best}\end{document}"
    )
    run = subprocess.run(["pdflatex", "-halt-on-error", "doc"], cwd=hostile, capture_output=True, input=b"")
    assert run.returncode == 0, run.stdout
    assert b"Overfull" not in run.stdout


def test_the_console_summary_names_failures_and_holds_no_escape_codes(hostile):
    text = summary_text(hostile)
    stuck = next(line for line in text.splitlines() if "stuck" in line)
    assert stuck.split() == ["stuck", "timeout", "40.0", "µs", "30.0", "µs", "-", "0.75×", "=1+1"]
    assert "compiled" in text
    assert "\x1b" not in text


def test_the_console_summary_imports_no_heavy_package():
    code = "import sys, tinysweep.analysis.console; print(*sorted(sys.modules))"
    modules = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert not {"pandas", "matplotlib", "tinygrad"} & set(modules)


def test_records_that_the_run_does_not_list_are_ignored(tmp_path):
    write_results(tmp_path, Workload("old", [simple()]))
    assert [row["workload"] for row in tables_of(tmp_path, Workload("new", [simple()]))["summary"]] == ["new"]


def test_a_run_without_workloads_gives_empty_tables(tmp_path):
    tables = tables_of(tmp_path)
    assert tables.pop("columns")
    assert tables == {"measurements": [], "best": [], "summary": [], "peers": [], "regions": []}
    assert summary_text(tmp_path) == "Nothing was measured."


def test_a_damaged_record_is_named_and_leaves_no_partial_table(tmp_path):
    paths = Paths(write_results(tmp_path, Workload("w", [simple()])))
    paths.sweep("cpu", "w", "search").write_text('{"format": "tinysw')
    with pytest.raises(UserError, match=r"search\.json is damaged"):
        write_tables(tmp_path, tmp_path / "tables")
    assert not list(paths.tables.iterdir())


def test_a_name_that_leads_out_of_the_folder_is_refused(tmp_path):
    Run(config={}, sweeps={"..": {}}).save(Paths(tmp_path).run)
    with pytest.raises(UserError, match="not a name"):
        write_tables(tmp_path, tmp_path / "tables")


def test_both_16_bit_types_are_held_against_the_tensor_cores():
    cpu = probe()
    gpu = probe(limits=cpu.limits.model_copy(update={"language": "cuda"}), peak_gflops={"float32": 1, "float16": 8})
    assert [each.peak_name("bfloat16") for each in (cpu, gpu)] == ["float32", "float16"]
