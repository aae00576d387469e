"""The target `ablation`, from the rule to a publication."""

import pytest

from analysis.factories import read_rows
from harness import CPU, CUDA
from measure.test_regions import RIGHT, SLOW
from tinysweep.analysis.publish import publish
from tinysweep.core.program import Launch, Program
from tinysweep.core.records import Entry, KernelTiming, Measurement
from tinysweep.pipeline.jobs.ablate import _packing_each_run

ON_SOME_DEVICES = ("threads", "overlap")


@pytest.mark.parametrize("device", [CPU, CUDA])
def test_each_step_is_checked_and_timed_or_says_why_not(lab, device):
    lab.configure(devices=[device], figures={"formats": []}).workload(SLOW)
    if device == CPU:
        lab.sources({"RIGHT": RIGHT}, region=[0, 1])
    lab.run("ablation")
    rows = {row["step"]: row for row in read_rows(lab.paths.ablation / "ablation.csv")}
    steps = ["stock", "Opts", "library", "packed weights", "fused regions", "layouts", "native replay"]
    assert [step for step in rows if step not in ON_SOME_DEVICES] == steps
    assert (rows["Opts"]["status"], rows["Opts"]["time_us"]) == ("not tried", "")
    assert rows["packed weights"]["status"] == "changes no kernel"
    timed = {step: row["launches"] for step, row in rows.items() if row["time_us"] and step not in ON_SOME_DEVICES}
    fused = {"fused regions": "3", "native replay": "3"} if device == CPU else {"native replay": "5"}
    assert timed == {"stock": "5", **fused}
    assert all(float(rows[step]["error"]) <= float(rows[step]["bound"]) for step in timed)
    copy = publish(lab.paths.out, "here", lab.folder / "published")
    assert (copy / "ablation/ablation.csv").read_text() == (lab.paths.ablation / "ablation.csv").read_text()


@pytest.mark.parametrize(("other_us", "entries"), [(50.0, ["pack", "run"]), (12.0, ["other"])])
def test_before_packed_weights_the_winner_packs_in_every_run_unless_another_is_faster(other_us, entries):
    pack, run, other = (Launch(entry=name, args=(0,), overlaps=name != "other") for name in ("pack", "run", "other"))
    packing, plain = Program(source="", setup=(pack,), launches=(run,)), Program(source="", launches=(other,))
    found = tuple(
        Entry(strategy="library", program=program, measurement=Measurement(config="", status="ok", **times))
        for program, times in ((packing, {"time_us": 10.0, "setup_us": 5.0}), (plain, {"time_us": other_us}))
    )
    timing = _packing_each_run(KernelTiming(kernel=0, entries=found, winner=0, relaxed_winner=0, unfrozen_winner=1))
    program = timing.entries[timing.unfrozen_winner].program
    assert [(launch.entry, launch.overlaps) for launch in program.launches] == [(name, False) for name in entries]
    assert not program.setup
