"""Nothing is lost: the same command carries on, and measures again at most the candidate that was in flight."""

import json
import os
import signal
import subprocess
import sys
import time

import psutil
import pytest

from tinysweep.core import errors
from tinysweep.core.errors import UserError
from tinysweep.core.records import Sweep
from tinysweep.measure.journal import Journal
from tinysweep.pipeline.locks import hold_results

RIGHT = "for (int i = 0; i < 64; i++) out[i] = a[i] * 2;"


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def with_gates(lab):
    """Candidate GATE_n makes the folder `at_n` and then waits for the file `open_n`."""
    bodies = {}
    for n in range(2):
        gate = f'mkdir("{lab.folder}/at_{n}", 0777); while (access("{lab.folder}/open_{n}", 0)) usleep(10000);'
        bodies |= {f"BEFORE_{n}": RIGHT, f"GATE_{n}": gate + RIGHT}
    prelude = "int mkdir(const char *, int), access(const char *, int), usleep(int);"
    return lab.workload("normal(64) * 2").sources(bodies, prelude=prelude).prepared()


def journalled(path):
    return {row["config"]: row["samples_us"] for _, row in map(json.loads, path.read_text().splitlines()[1:])}


def test_a_run_carries_on_after_kill_9_and_ctrl_c_and_refuses_a_live_lock(lab):
    record = with_gates(lab).paths.sweep("cpu", "w", "mine")
    journal = lab.paths.journal(record)

    first = lab.start(record)
    wait_until((lab.folder / "at_0").exists)
    assert "another run is writing to" in lab.run(record, status=2)
    family = psutil.Process(first.pid).children(recursive=True)
    first.kill()  # Snakemake alone: its job and the workers must follow
    first.communicate()
    wait_until(lambda: not any(each.is_running() and each.status() != psutil.STATUS_ZOMBIE for each in family))
    before = journalled(journal)
    assert list(before) == ["CASE=BEFORE_0"]
    with journal.open("a") as file:
        file.write('["0 CASE=GATE_0",{"config":"CASE=GATE_0","sta')

    (lab.folder / "open_0").touch()
    second = lab.start(record, start_new_session=True)
    wait_until((lab.folder / "at_1").exists)
    os.killpg(second.pid, signal.SIGINT)
    second.communicate()
    assert journalled(journal).items() > before.items()
    before = journalled(journal)

    (lab.folder / "open_1").touch()
    lab.run(record)
    rows = Sweep.load(record).measurements
    assert [row.status for row in rows] == ["ok"] * 4
    assert {row.config: list(row.samples_us) for row in rows[:3]} == before
    assert not journal.exists()


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_to_the_run_alone_stops_its_sweep_and_keeps_the_journal(lab, stop):
    record = with_gates(lab).paths.sweep("cpu", "w", "mine")
    run = lab.start(record)
    wait_until((lab.folder / "at_0").exists)
    run.send_signal(stop)
    try:
        run.communicate(timeout=60)  # the gate is still shut
    finally:
        run.kill()
    before = journalled(lab.paths.journal(record))
    assert (run.returncode, list(before)) == (1, ["CASE=BEFORE_0"])
    for gate in ("open_0", "open_1"):
        (lab.folder / gate).touch()
    lab.run(record)
    assert list(Sweep.load(record).measurements[0].samples_us) == before["CASE=BEFORE_0"]


def test_another_workflows_locks_are_left_alone(lab, monkeypatch):
    monkeypatch.chdir(lab.folder)
    lock = lab.folder / ".snakemake/locks/0.output.lock"
    lock.parent.mkdir(parents=True)
    lock.write_text("aligned/reads.bam\n")
    lab.workload("normal(4) + 1").run("-n")
    hold_results(lab.paths.work).close()
    assert lock.exists()


def test_a_disk_that_is_full_already_is_named_before_any_compiler_dies_of_it(lab, monkeypatch):
    monkeypatch.setattr(errors, "LEAST_ROOM", 10**18)
    with pytest.raises(UserError, match="the disk is full"):
        lab.plan()


def test_a_full_disk_ends_the_job_without_blaming_a_candidate(lab):
    full = lab.folder / "full"
    wrapper = f"""\
        #!/bin/sh
        [ -e '{full}' ] && echo 'error: No space left on device' >&2 && exit 1
        exec '{sys.executable}' -m ziglang clang "$@"
    """
    lab.configure(device_defs={"cpu": {"cc": lab.write("cc", wrapper)}})
    (lab.folder / "cc").chmod(0o755)
    bodies = {f"N{n}": RIGHT for n in range(60)} | {"N0": f'mkdir("{full}", 0777); {RIGHT}'}
    lab.workload("normal(64) * 2").sources(bodies, prelude="int mkdir(const char *, int);")
    with pytest.raises(UserError, match="the disk is full"):
        lab.sweep()
    kept = journalled(lab.paths.journal(lab.paths.sweep("cpu", "w", "mine")))
    assert 1 <= len(kept) < len(bodies)


def test_a_search_that_is_replayed_from_half_its_journal_keeps_those_rows(lab):
    lab.workload("normal(4, 4).sum(1)").strategy("b", kind="beam", width=1, seconds=300)
    whole = lab.sweep()["b"]
    journal = lab.paths.journal(lab.paths.sweep("cpu", "w", "b"))
    half = len(whole.measurements) // 2
    journal.write_text("".join(journal.read_text().splitlines(keepends=True)[: 1 + half]))
    again = lab.jobs.sweep("b")
    assert again.measurements[:half] == whole.measurements[:half]
    assert again.measurements[half].elapsed_s > whole.measurements[half - 1].elapsed_s
    assert again.finalists


def test_a_journal_survives_a_cut_at_any_byte_and_is_dropped_under_another_spec(tmp_path):
    path = tmp_path / "journal.jsonl"
    journal = Journal(path, "spec")
    for number in range(3):
        journal.add(f"µ{number}", str(number))
    journal.close()
    whole = path.read_bytes()
    for length in range(len(whole) + 1):
        path.write_bytes(whole[:length])
        journal = Journal(path, "spec")
        journal.add("next", "9")
        journal.close()
        kept = max(0, whole[:length].count(b"\n") - 1)
        assert Journal(path, "spec").replayed == {**{f"µ{n}": n for n in range(kept)}, "next": 9}
    assert Journal(path, "another").replayed == {}


def test_two_runs_on_one_machine_do_not_time_at_once(tmp_path):
    def holder(alone):
        code = f"from tinysweep.pipeline.locks import hold_machine\nwith hold_machine({alone}): print('held'); input()"
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        return subprocess.Popen(
            [sys.executable, "-uc", code], env={**os.environ, "TINYSWEEP_LOCK": str(tmp_path / "l")}, **pipes
        )

    with holder(True) as first:
        assert first.stdout.readline() == "held\n"
        with holder(True) as second:
            assert second.stdout.readline().startswith("waiting")
            first.kill()
            assert second.stdout.readline() == "held\n"
