import json
from typing import get_args

from analysis.factories import Tried, Workload, counted, failed, probe, simple, timed, write_results
from tinysweep.analysis.exports import write_exports
from tinysweep.core.records import Status


def exported(folder, *workloads, **options):
    write_exports(write_results(folder, *workloads, **options), folder / "exports")
    return {path.name: json.loads(path.read_text()) for path in (folder / "exports").iterdir()}


def test_t4_has_a_result_for_every_candidate_with_times_only_for_correct_ones(tmp_path):
    rows = [failed(status, status, error=float("inf"), estimate_us=5.0) for status in get_args(Status)[1:]]
    tried = Tried({"default": [timed("default", 9)], "hand": [timed("a", 2000, count=1, params={"T": 4}), *rows]})
    first, *rest = exported(tmp_path, Workload("w", [tried]))["cpu+w+hand.t4.json"]["results"]
    assert first["configuration"] == {"kernel": 0, "config": "a", "T": 4}
    assert (first["times"]["runtimes"], first["invalidity"], first["correctness"]) == ([2.0], "correct", 1)
    assert first["measurements"][0] == {"name": "time", "value": 2.0, "unit": "ms"}
    assert len(rest) == len(rows)
    assert {each["invalidity"] for each in rest} == {"timeout", "compile", "runtime", "correctness", "constraints"}
    assert all(each["correctness"] == 0 and not each["times"]["runtimes"] for each in rest)
    assert [each["status"] for each in rest] == [row.status for row in rows]
    assert {type(measured["value"]) for each in (first, *rest) for measured in each["measurements"]} == {float}


def test_a_trace_lays_every_kernel_end_to_end_and_marks_those_without_a_time(tmp_path):
    stuck = Tried({"default": [failed("default", "timeout")], "search": [timed("a", 7)]})
    events = exported(tmp_path, Workload("w", [simple(), stuck, simple(same_as=0)]))["cpu+w.trace.json"]["traceEvents"]
    spans = {
        track: [(e["ts"], e.get("dur")) for e in events if e.get("cat") == track] for track in ("default", "tuned")
    }
    assert spans == {"default": [(0, 100), (100, None), (100, 100)], "tuned": [(0, 25), (25, 7), (32, 25)]}


def test_the_tuned_track_leaves_out_what_the_plan_does(tmp_path):
    workload = Workload("w", [simple(), simple(), simple()], timing={"joined": (1,)})
    events = exported(tmp_path, workload)["cpu+w.trace.json"]["traceEvents"]
    assert [sum(event.get("cat") == track for event in events) for track in ("default", "tuned")] == [3, 2]


def test_a_simulator_has_no_trace_and_old_exports_are_removed(tmp_path):
    exported(tmp_path, Workload("old", [simple()]))
    tried = Tried({"default": [counted("default", 5)]})
    files = exported(tmp_path, Workload("w", [tried]), device=probe(unit="instructions"))
    assert list(files) == ["cpu+w+default.t4.json"]
    assert files["cpu+w+default.t4.json"]["results"][0]["objectives"] == ["instructions"]
