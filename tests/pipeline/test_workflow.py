"""Real runs of Snakemake on small shapes."""

import os
import re
import shutil

import pytest

from analysis.factories import Workload, simple, write_results
from tinysweep.analysis.publish import publish
from tinysweep.config.files import WORKFLOW
from tinysweep.core.records import Probe
from tinysweep.deploy.winners import load_winners

COLUMNS = {
    "measurements": "device workload kernel kernel_name strategy config status detail time_us ci_low_us ci_high_us "
    "samples instructions gflops gbps error arithmetic elapsed_s",
    "best": "device workload kernel strategy config time_us default_us peer peer_us speedup_vs_default "
    "speedup_vs_peer roofline_fraction",
    "summary": "device workload kernels time_us default_us stock_us peer peer_us speedup_vs_default speedup_vs_peer "
    "speedup_vs_peer_relaxed",
}
RIGHT = "for (int i = 0; i < 64; i++) out[i] = a[i] * 2;"
SMALL = {"kind": "matmul", "m": 32, "n": 48, "k": 16}


def planned(lab, *arguments, **options):
    """The jobs of a dry run that work on a device."""
    return set(
        re.findall(r"Job \d+: ((?:Prob|Build|Schedul|Sweep|Try|Tim)ing .*)", lab.run("-n", *arguments, **options))
    )


def stamps(folder):
    return {path: path.stat().st_mtime_ns for path in folder.rglob("*.json")}


@pytest.fixture
def two_devices(lab):
    devices = {"cpu": {"threads": 2}, "single": {"target": "CPU", "threads": 1}}
    lab.workload("normal(16, 8).max(1)", "mine", only={"devices": "cpu"})
    lab.configure(devices=list(devices), device_defs=devices, workloads=["mm", "mine"], workload_defs={"mm": SMALL})
    only = {"devices": "cpu", "workloads": "mm"}
    # These take the sweep's spec and the run's plan beyond the 128 KB that Linux allows one argument.
    elsewhere = {f"list {n} {'x' * 1000}": {"opts": "UPCAST 0 4", "only": {"devices": "single"}} for n in range(130)}
    configs = {"=a & b": "UPCAST 0 2", "bad": "UPCAST 0 5", **elsewhere}
    return lab.strategy("tiles", kind="opts", configs=configs, only=only)


def test_a_run_writes_everything_and_then_repeats_only_what_changed(two_devices):
    lab, paths = two_devices, two_devices.paths
    home = lab.folder / "home"
    home.touch()  # nothing can be written under a file, not even by root
    hostile = {
        "BEAM": "4",
        "NOOPT": "1",
        "IMAGE": "2",
        "DEV": "CL",
        "CC": "false",
        "HOME": str(home),
        "XDG_CACHE_HOME": "",
    }
    printed = lab.run(env=hostile)
    assert "vs peer" in printed
    assert f"See {paths.report}" in printed
    for table, columns in COLUMNS.items():
        assert set(columns.split()) <= set(lab.table(table)[0])
    rows = {(row["device"], row["workload"], row["config"].lstrip("'")): row for row in lab.table("measurements")}
    default, bad = rows["cpu", "mm", "default"], rows["cpu", "mm", "bad"]
    assert 0 < float(default["ci_low_us"]) <= float(default["time_us"]) <= float(default["ci_high_us"])
    assert "UPCAST" in default["detail"], "NOOPT=1 in the shell reached tinygrad"
    assert (bad["status"], bad["time_us"]) == ("invalid", "")
    assert [(row["device"], row["workload"], bool(row["peer_us"])) for row in lab.table("summary")] == [
        ("cpu", "mm", True),
        ("cpu", "mine", False),
        ("single", "mm", True),
    ]
    assert Probe.load(paths.probe("single")).environment["NUM_CPU_THREADS"] == "1"
    assert {"speedup_cpu.pdf", "matmul_cpu.png"} <= {path.name for path in paths.figures.iterdir()}
    assert list(paths.journals.rglob("*.jsonl")) == []

    assert "Nothing to be done" in lab.run()
    assert planned(lab, comment="# a remark\n") == set()
    assert "max_rss" in (paths.benchmarks / "cpu/mm/build.tsv").read_text()

    lab.configure(figures={"width": "single"})
    assert planned(lab) == set()
    lab.workload("normal(16, 8).min(1)", "mine").configure(workloads=["mm", "mine"])
    edited = planned(lab)
    assert len(edited) == 5
    assert all("mine" in job for job in edited)
    (lab.folder / ".snakemake").rename(lab.folder / "forgotten")
    assert planned(lab) == edited, "without Snakemake's metadata, the records' own hashes must decide"

    before = stamps(paths.records)
    lab.run("-F", "sweep_single")
    changed = {path for path, stamp in stamps(paths.records).items() if stamp != before[path]}
    assert changed == set(stamps(paths.records / "single"))


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.rglob("*.json")}


def test_what_has_been_measured_is_measured_again_only_if_it_is_stale_or_damaged(lab):
    lab.workload("normal(64) * 2").sources({"A": RIGHT}).configure(figures={"formats": []}).run("winners")

    def remade(*arguments):
        before = contents(lab.paths.records)
        lab.run(*arguments)
        return {name for name, data in contents(lab.paths.records).items() if data != before.get(name)}

    shutil.rmtree(lab.paths.work)
    lab.configure(timing={"final_seconds": 0.02, "memory_gb": 5})
    assert remade("winners") == {"rounds.json", "timing.json", "plan.json"}

    sweep = lab.paths.sweep("cpu", "w", "mine")
    stamp = sweep.stat().st_mtime_ns
    sweep.write_bytes(sweep.read_bytes()[:300])
    os.utime(sweep, ns=(stamp, stamp))
    assert remade("winners") == {"mine.json", "rounds.json", "timing.json", "plan.json"}

    lab.sources({"A": f"{RIGHT} /* edited */"})
    assert planned(lab) == {"Sweeping w on cpu with mine", "Timing the finalists of w on cpu"}
    assert remade("figures") == set()
    assert list(lab.paths.figures.glob("speedup_cpu.csv"))


def test_results_of_the_first_release_are_drawn_as_they_are(lab):
    shutil.copytree(WORKFLOW / "tests/samples/results_v1", lab.paths.out)
    before = contents(lab.paths.records)
    assert planned(lab, "figures") == set()
    lab.configure(figures={"formats": []}).run("figures")
    assert (contents(lab.paths.records), lab.table("summary")[0]["workload"]) == (before, "mm")


def test_drawing_says_so_where_nothing_has_been_measured(lab):
    assert "has no results to draw" in lab.run("figures", status=2)


def test_with_keep_going_the_good_workloads_get_their_tables_and_winners(lab):
    lab.workload("normal(3).reshape(2, 2)", "bad").workload("normal(64) * 2").sources({"A": "this is not C"})
    printed = lab.configure(workloads=["bad", "w"], figures={"formats": []}).run("--keep-going", status=1)
    assert [row["workload"] for row in lab.table("summary")] == ["w"]
    assert len(load_winners(lab.paths.out).devices["cpu"].plain) == 1
    last_lines = printed.partition("vs peer")[2]
    assert re.search(r"tinysweep: cpu bad: .*bad\.py, line \d+: ", last_lines)
    assert "tinysweep: cpu w mine: kernel 0: every candidate failed. The first, CASE=A, is compile_error" in last_lines
    assert "Traceback" not in printed


def test_timed_jobs_overlap_no_other_job_whatever_the_flags(lab):
    lab.configure(workloads=["a", "b"], workload_defs={"a": SMALL, "b": {**SMALL, "k": 8}})
    sweeps = [lab.paths.sweep("cpu", name, "default") for name in "ab"]
    printed = lab.run(*sweeps, "--jobs", "8", "--resources", "mem_mb=999999", "--max-threads", "1")
    running, overlaps = {}, []
    for started, job, finished in re.findall(r"Job (\d+): (\w+)|Finished jobid: (\d+)", printed):
        running = {**running, started: job} if started else {key: v for key, v in running.items() if key != finished}
        overlaps += [set(running.values())] * (len(running) > 1)
    assert overlaps, "the untimed jobs should run side by side"
    assert not any({"Probing", "Sweeping"} & jobs for jobs in overlaps)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"workloads": ["matmul_4069"]}, "did you mean 'matmul_4096'?"),
        ({"devices": ["far"], "device_defs": {"far": {"target": "CUDA", "index": 99}}}, "'far' does not work here"),
    ],
)
def test_a_bad_config_stops_before_any_work_with_one_message(lab, changes, message):
    printed = lab.configure(**changes).run(status=2)
    assert message in printed
    assert "Traceback" not in printed
    assert not lab.paths.out.exists()


def test_paper_needs_no_device_and_a_sweep_target_only_its_own(lab):
    lab.workload("normal(4) + 1").configure(devices=["far"], device_defs={"far": {"target": "CUDA", "index": 99}})
    assert "Drawing the published results" in lab.run("-n", "paper")
    assert "Probing cpu" in planned(lab, "sweep_cpu")
    assert "'far' does not work here" in lab.run("-n", "sweep_far", status=2)


def test_the_paper_is_redrawn_when_a_published_sweep_changes(lab):
    lab.workload("normal(4) + 1").configure(figures={"formats": []})
    results = write_results(lab.folder / "run", Workload("w", [simple()]), config={"figures": {"formats": []}})
    folder = publish(results, "m", lab.folder / "results/published")
    lab.run("paper")
    assert "Nothing to be done" in lab.run("-n", "paper")
    (folder / "records/cpu/w/sweeps/search.json.xz").write_bytes(b"changed")
    assert "Drawing the published results" in lab.run("-n", "paper")
