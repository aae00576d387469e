"""init, devices, kernels and show."""

import fcntl
import os
import subprocess
import sys

import pytest
import yaml

from tinysweep.cli import main
from tinysweep.config.files import load_settings
from tinysweep.core.program import Launch, Limits, Program
from tinysweep.devices.cuda.compiler import find_nvrtc
from tinysweep.devices.inspection import inspect


def test_init_writes_a_config_that_loads_and_never_overwrites_one(tmp_path, capsys):
    path = tmp_path / "my config.yaml"
    assert main(["init", str(path)]) == 0
    assert load_settings([path], {}).workloads == ("my_matmul",)
    path.write_text("mine")
    assert main(["init", str(path)]) == 2
    assert "File exists" in capsys.readouterr().err
    assert path.read_text() == "mine"


def test_a_reader_that_leaves_early_causes_no_traceback(tmp_path):
    read, write = os.pipe()
    os.close(read)
    command = [sys.executable, "-m", "tinysweep", "init", tmp_path / "c.yaml"]
    done = subprocess.run(command, stdout=write, stderr=subprocess.PIPE, check=False)
    os.close(write)
    assert (done.returncode, done.stderr) == (141, b"")


def test_devices_says_what_works_and_what_is_missing(lab, capsys):
    assert main(["devices", "--configfile", lab.write("c.yaml", "device_defs: {far: {target: CPU, cc: '[b]x'}}")]) == 0
    lines = {line.split()[0]: line for line in capsys.readouterr().out.splitlines()}
    assert "works" in lines["cpu"]
    assert "missing" in lines["far"]
    assert "'[b]x' was not found: install it" in lines["far"]


@pytest.mark.parametrize("by_file", [False, True])
def test_kernels_lists_a_workload_without_writing_results(lab, capsys, by_file):
    config = lab.write("c.yaml", yaml.safe_dump(lab.workload("(normal(6, 10) @ normal(10, 8)).max(1)").config))
    workload = str(lab.config["workload_defs"]["w"]["path"]) if by_file else "w"
    assert main(["kernels", workload, "--configfile", config]) == 0
    assert capsys.readouterr().out.splitlines()[1].split()[:9] == [
        "0",
        "6",
        "10",
        "8",
        "LOOP",
        "REDUCE",
        "REDUCE",
        "960",
        "584",
    ]
    assert not lab.paths.records.exists()
    with open(os.environ["TINYSWEEP_LOCK"]) as lock:
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)  # raises if looking kept the machine


def test_show_gives_the_winner_and_a_script_that_builds_the_same_code(lab, capsys):
    lab.configure(workloads=["mm"], workload_defs={"mm": {"kind": "matmul", "m": 64, "n": 64, "k": 64}})
    lab.strategy("lib", kind="library", seconds=0.001).sweep()
    [timing] = lab.time().kernels
    lab.planned.run().save(lab.paths.run)
    assert main(["show", "CPU", "mm", "0", "--out", str(lab.paths.out)]) == 0
    shown, winner = capsys.readouterr().out, timing.entries[timing.winner]
    assert winner.program.source.strip() in shown
    assert "vector registers" in shown
    script = shown.split("== To measure it again ==")[1]
    subprocess.run(["sh", "-c", f"tinysweep() {{ :; }}; {script}"], cwd=lab.folder, check=True)
    lab.config = yaml.safe_load((lab.folder / "again.yaml").read_text()) | {"out": str(lab.paths.out)}
    assert [*lab.sweep().values()][-1].finalists[0].program == winner.program
    assert main(["show", "cpu", "mm", "7", "--out", str(lab.paths.out)]) == 2


@pytest.mark.skipif(not find_nvrtc(), reason="needs NVRTC")
def test_a_cuda_kernels_shared_memory_limits_its_occupancy():
    source = """extern "C" __global__ void k(float *a) {
        __shared__ float s[8192]; s[threadIdx.x] = *a; __syncthreads(); *a = s[(int)a[1]];
    }"""
    program = Program(source=source, launches=(Launch(entry="k", args=(0,), local_size=(128, 1, 1)),))
    [line] = inspect(program, Limits(language="cuda", arch="sm_90", cache_bytes=(233472,)), None).resources
    assert line.endswith("0 bytes spilled, 32768 bytes of shared memory, 38% occupancy at most")
