"""Devices that only a cluster's nodes can see. For the real SLURM: tests/with_slurm scripts/test -k slurm"""

import os
import re
import subprocess

import pytest

from harness import Lab
from tinysweep.config.files import load_settings
from tinysweep.core.errors import UserError
from tinysweep.core.records import Probe
from tinysweep.pipeline.cluster import ON_A_CLUSTER, request
from tinysweep.pipeline.experiment import Experiment
from tinysweep.pipeline.jobs import device

SMALL = {"workloads": ["mm"], "workload_defs": {"mm": {"kind": "matmul", "m": 32, "n": 48, "k": 16}}}


def away(lab):
    settings = load_settings([], lab.config)
    return Experiment(settings, away=settings.devices)


def test_a_job_asks_for_what_its_device_names_and_only_a_timed_one_for_a_whole_node(lab):
    slurm = {"partition": ["a", "b"], "gpu_model": "h100", "constraint": "x & y"}
    lab.configure(devices="cuda", workloads="matmul_4096", device_defs={"cuda": {"index": 99, "slurm": slurm}})
    plan = away(lab.configure(strategy_defs={"search": {"seconds": 3600}}))
    build, sweep = (
        request(plan, lab.paths, False, "cuda", "matmul_4096"),
        request(plan, lab.paths, True, "cuda", "matmul_4096", "search"),
    )
    assert (sweep["slurm_partition"], sweep["gres"], sweep["constraint"]) == ("a,b", "gpu:h100:1", "x&y")
    assert (sweep["slurm_extra"], build["slurm_extra"], build["gres"]) == ("--exclusive", None, "gpu:h100:1")
    assert sweep["runtime"] > build["runtime"] + 60
    budgeted = request(away(lab.configure(budget=72000)), lab.paths, True, "cuda", "matmul_4096", "library")
    assert budgeted["runtime"] > 1200
    assert sweep["mem_mb"] > request(plan, lab.paths, True, "cuda")["mem_mb"] > 4000


def test_a_gpu_model_with_a_hyphen_goes_to_sbatch_since_the_executor_refuses_it_in_gres(lab):
    slurm = {"gpu_model": "a100-80gb", "gpus": 2}
    plan = away(lab.configure(**SMALL, devices="cuda", device_defs={"cuda": {"slurm": slurm}}))
    asked = request(plan, lab.paths, True, "cuda", "mm", "default")
    assert (asked["gres"], asked["slurm_extra"]) == (None, "--exclusive --gpus-per-node=a100-80gb:2")


def test_a_result_is_the_same_from_any_queue_and_from_no_other_hardware(lab, monkeypatch):
    scheduled = lab.configure(**SMALL).schedule()
    plan = away(lab.configure(device_defs={"cpu": {"slurm": {"partition": "long", "minutes": 600}}}))
    assert (plan.key("schedule", "cpu", "mm"), plan.machine("cpu")) == (scheduled.key, "")
    assert away(lab.configure(workload_defs={"mm": {"k": 8}})).key("schedule", "cpu", "mm") != scheduled.key
    monkeypatch.setenv(ON_A_CLUSTER, "1")

    def land(timed, units=0, **changes):
        here = lab.planned.identities["cpu"]
        limits = here.limits.model_copy(update={"units": here.limits.units + units})
        monkeypatch.setattr(device, "discover", lambda _: {"cpu": here.model_copy(update=changes | {"limits": limits})})
        return device.device_of(Probe.load(lab.paths.probe("cpu")), timed).target

    assert land(timed=True) == land(timed=False, units=1) == "CPU"
    with pytest.raises(UserError, match=r"not what was probed.*hardware is 'Chip B'.*-F sweep_cpu"):
        land(timed=False, hardware="Chip B")
    with pytest.raises(UserError, match="units is"):
        land(timed=True, units=1)


def test_a_clusters_device_is_neither_opened_nor_measured_on_the_login_node(lab):
    far = {"target": "CUDA", "index": 99, "slurm": {"partition": "cards"}}
    printed = lab.configure(**SMALL, devices="auto", device_defs={"far": far}).run(status=2)
    assert "the device 'far' is on a cluster: run with `tinysweep run --slurm`" in printed
    assert not lab.paths.records.exists()


def submitted():
    lines = subprocess.check_output(["scontrol", "--oneliner", "show", "jobs"], text=True)
    jobs = [dict(re.findall(r"([\w/:]+)=(\S*)", line)) for line in lines.splitlines()]
    return {job["Comment"].removeprefix("rule_").replace("_wildcards", ""): job for job in jobs if "Comment" in job}


@pytest.mark.skipif("TINYSWEEP_TEST_SLURM" not in os.environ, reason="needs the SLURM that tests/with_slurm starts")
def test_two_devices_on_a_real_slurm(tmp_path):
    (tmp_path / "mes données").mkdir()
    lab = Lab(tmp_path / "mes données")
    # This compiler notes where it is run, and can be made to claim another version.
    uses, upgraded = tmp_path / "uses", tmp_path / "upgraded"
    cc = tmp_path / "cc"
    cc.write_text(
        f'#!/bin/sh\necho "${{SLURM_JOB_ID:-login}}" >>{uses}\n[ "$1" = --version ] && cat {upgraded} 2>/dev/null\n'
        'exec python3 -m ziglang clang "$@"\n'
    )
    cc.chmod(0o755)
    card = {"partition": "cards", "gpus": 1, "gpu_model": "pretend", "constraint": "fast&new", "cpus": 1}
    devices = {
        "cpu": {"slurm": {"cpus": 1}},
        "card": {"target": "CPU", "threads": 1, "cc": str(cc), "slurm": card | {"memory_gb": 3, "minutes": 7}},
    }
    lab.configure(**SMALL, devices="auto", device_defs=devices)
    flags = ["--slurm", "--slurm-no-account", "--slurm-status-command=squeue"]
    flags += ["--slurm-init-seconds-before-status-checks=1", "--seconds-between-status-checks=1"]

    lab.run(*flags)
    assert [(row["device"], float(row["time_us"]) > 0) for row in lab.table("summary")] == [
        ("cpu", True),
        ("card", True),
    ]
    assert Probe.load(lab.paths.probe("cpu")).limits.units == len(os.sched_getaffinity(0))
    jobs = submitted()
    assert len(jobs) == 12
    for name, job in jobs.items():
        assert (job["OverSubscribe"] == "NO") == name.startswith(("probe", "sweep", "peers", "time")), name
        asked = [job.get(key) for key in ("Partition", "TresPerNode", "Features", "MinMemoryNode", "TimeLimit")]
        if "card" in name:
            assert asked == ["cards", "gres:gpu:pretend:1", "fast&new", "3000M", "00:07:00"]
        else:
            assert asked[:3] == ["usual", None, "(null)"]
    probes = jobs["probe_cpu"], jobs["probe_card"]
    assert max(job["SubmitTime"] for job in probes) < min(job["EndTime"] for job in probes), "both were out at once"

    assert "Nothing to be done" in lab.run(*flags)
    (lab.folder / ".snakemake").rename(lab.folder / "forgotten")
    lab.configure(device_defs={"card": {"slurm": {"partition": "usual", "minutes": 9}}})
    assert "Nothing to be done" in lab.run("-n", *flags)

    upgraded.write_text("clang version 99\n")
    lab.strategy("tiles", kind="opts", configs={"two": "UPCAST 0 2"})
    printed = lab.run("sweep_card", *flags, status=1)
    assert re.search(r"tinysweep: card mm tiles: \S+ is not what was probed.*compiler is 'clang version 99'", printed)
    assert not lab.paths.sweep("card", "mm", "tiles").exists()
    assert "login" not in uses.read_text()
