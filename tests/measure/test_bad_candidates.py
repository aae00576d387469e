"""A bad candidate costs one row."""

import sys
import time

import psutil
import pytest

from harness import CL, CUDA
from tinysweep.devices.clang import zig

RIGHT = "for (int i = 0; i < 64; i++) out[i] = a[i] * 2;"


def started_in(folder):
    """Forked workers, and processes whose scratch folder lies under `folder`: other workers, and what any started."""
    found = [worker for server in psutil.Process().children() for worker in server.children(recursive=True)]
    for process in psutil.process_iter(["environ", "status"]):
        if (process.info["environ"] or {}).get("TMPDIR", "").startswith(str(folder)):
            found += [process] * (process.info["status"] != psutil.STATUS_ZOMBIE)
    return psutil.wait_procs(found, timeout=2)[1]


def test_crashes_hangs_and_hogs_each_get_their_status_and_the_next_candidate_runs(lab):
    bad = {
        "SEGFAULT": ("*(volatile int *)8 = 0;", "crashed", "SIGSEGV"),
        "TRAP": ("__builtin_trap();", "crashed", "while running"),
        "EXITS": ("_exit(0);", "crashed", "exit status 0"),
        "ENDLESS": ("for (;;) *(volatile float *)out = 0;", "timeout", "still running after 2 s"),
        "HOG": ("for (;;) __builtin_memset(kept = malloc(1 << 24), 1, 1 << 24);", "crashed", "GB of memory"),
        "SYNTAX": ("this is not C", "compile_error", "error"),
        "UNDEFINED": ("void missing(void); missing();", "compile_error", "missing"),
    }
    bodies = {}
    for name, (body, _, _) in bad.items():
        bodies |= {name: body, f"AFTER_{name}": RIGHT}
    lab.configure(timing={"timeout_s": 2, "memory_gb": 0.3}).workload("normal(64) * 2")
    rows = lab.sources(bodies, prelude="void _exit(int), *malloc(unsigned long), *volatile kept;").rows()
    for name, (_, status, detail) in bad.items():
        assert (name, rows[name].status, rows[f"AFTER_{name}"].status) == (name, status, "ok")
        assert detail in rows[name].detail
    assert started_in(lab.folder) == []


def test_a_compile_that_hangs_in_a_grandchild_times_out_and_leaves_no_process(lab):
    wrapper = f"""\
        #!{sys.executable} -IS
        import subprocess, sys
        source = sys.stdin.read() if "-" in sys.argv else ""
        if "#define CASE HANGS" in source:
            subprocess.run(["sh", "-c", "sleep 600; sleep 600"])
        sys.exit(subprocess.run([{str(zig())!r}, "clang", *sys.argv[1:]], input=source.encode()).returncode)
    """
    lab.configure(timing={"timeout_s": 3}, device_defs={"cpu": {"cc": lab.write("cc", wrapper)}})
    (lab.folder / "cc").chmod(0o755)
    rows = lab.workload("normal(64) * 2").sources({"HANGS": RIGHT, "FINE": RIGHT}).rows()
    assert (rows["HANGS"].status, rows["FINE"].status) == ("timeout", "ok")
    assert "still compiling" in rows["HANGS"].detail
    assert started_in(lab.folder) == []


def test_a_lost_server_costs_no_row(lab):
    lab.workload("normal(64) * 2").strategy("o", kind="opts", configs={"two": "UPCAST 0 2"}).schedule()
    [server] = [child for child in psutil.Process().children() if "forkserver" in " ".join(child.cmdline())]
    server.kill()
    while server.status() != psutil.STATUS_ZOMBIE:
        time.sleep(0.01)
    assert lab.rows()["two"].status == "ok"


def test_whatever_tinygrad_raises_is_an_invalid_row_and_then_the_default_wins(lab):
    bad = [
        "UPCAST 0 1",
        "PADTO 0 0",
        "UPCAST 9 2",
        "UPCAST -1 2",
        "UPCAST 0 7",
        "LOCAL 0 4",
        "UNROLL 5 2",
        "TC 0 -1 2 1",
    ]
    configs = {**{opts: opts for opts in bad}, "same": "UPCAST 0 4", "staged": {"opts": [], "stage_local": True}}
    rows = lab.workload("normal(64) * 2").strategy("bad", kind="opts", configs=configs).rows()
    assert {opts: rows[opts].status for opts in bad} == dict.fromkeys(bad, "invalid")
    assert all(rows[opts].detail.startswith(opts) for opts in bad)
    assert (rows["staged"].status, rows["same"].status) == ("invalid", "duplicate")
    [timing] = lab.time().kernels
    assert timing.entries[timing.winner].strategy == "default"


@pytest.mark.parametrize("device", [CL, CUDA])
def test_an_oversized_work_group_is_invalid(lab, device):
    configs = {"huge": "LOCAL 0 16384", "fine": "LOCAL 0 16"}
    lab.configure(devices=[device]).workload("normal(16384) * 2").strategy("sizes", kind="opts", configs=configs)
    assert [row.status for row in lab.rows().values()] == ["invalid", "ok"]


@pytest.mark.needs("cuda")
def test_a_sticky_cuda_error_or_an_endless_kernel_costs_one_row(lab):
    bodies = {"STICKY": "*(volatile int *)8 = 0;", "NEXT": RIGHT, "ENDLESS": "while (*(volatile float *)a < 99) {}"}
    lab.configure(devices=["cuda"], timing={"timeout_s": 3}).workload("normal(64) * 2")
    head = 'extern "C" __global__ void k(float *out, float *a)'
    rows = lab.sources({**bodies, "LAST": RIGHT}, head, global_size=1, local_size=1).rows()
    assert [row.status for row in rows.values()] == ["crashed", "ok", "timeout", "ok"]
    assert "illegal memory access" in rows["STICKY"].detail
    assert started_in(lab.folder) == []


def test_a_finalist_that_crashes_in_the_final_timing_costs_only_its_own_row(lab):
    marker = lab.folder / "turned"
    bodies = {"TURNS": f'if (!access("{marker}", 0)) __builtin_trap(); {RIGHT}'}
    lab.workload("normal(64) * 2").sources(bodies, prelude="int access(const char *, int);").sweep()
    marker.touch()
    timing = lab.time()
    assert [entry.measurement.status for entry in timing.kernels[0].entries] == ["ok", "crashed"]
    assert timing.tuned.time_us == timing.default.time_us
