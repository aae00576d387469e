"""What a release stored opens in every later one. The samples are a real run's files: never rewrite them."""

import csv
import json
import shutil
import zipfile
from pathlib import Path

import pytest

import tinysweep
from tinysweep.analysis.tables import write_tables
from tinysweep.core.errors import UserError
from tinysweep.core.paths import Paths
from tinysweep.core.plan import Plan
from tinysweep.core.records import Ablation, Measurement, Peers, Probe, Regions, Rounds, Run, Schedule, Sweep, Timing
from tinysweep.core.winners import Winners
from tinysweep.graph.model import ModelFile
from tinysweep.measure.journal import Journal

SAMPLES = Path(__file__).parent / "samples"
V1, V2 = Paths(SAMPLES / "results_v1"), Paths(SAMPLES / "results_v2")
RECORDS = {
    Run: V1.run,
    Probe: V1.probe("cpu"),
    Schedule: V1.schedule("cpu", "mm"),
    Sweep: V1.sweep("cpu", "mm", "tiles"),
    Peers: SAMPLES / "peers_v1.json",  # results_v1 is older than this record
    Timing: V1.timing("cpu", "mm"),
}
LATER = {
    Schedule: V2.schedule("cpu", "w"),
    Regions: V2.regions("cpu", "w"),
    Sweep: V2.sweep("cpu", "w", "mine"),
    Rounds: V2.rounds("cpu", "w"),
    Timing: V2.timing("cpu", "w"),
    Plan: V2.plan("cpu", "w"),
    Winners: V2.winners,
    Ablation: SAMPLES / "ablation_v1.json",
}


def holds(new, old):
    """Later releases may add fields, but must lose none."""
    if isinstance(old, dict):
        return all(key in new and holds(new[key], value) for key, value in old.items() if key != "version")
    if isinstance(old, list):
        return len(new) == len(old) and all(map(holds, new, old))
    return new == old


@pytest.mark.parametrize(
    ("kind", "path"), [*RECORDS.items(), *LATER.items()], ids=lambda each: getattr(each, "stem", "")
)
def test_a_stored_record_opens_whole(kind, path):
    assert holds(json.loads(kind.load(path).dumps()), json.loads(path.read_text()))


def test_a_version_2_model_opens_whole():
    path = V2.model("cpu", "w")
    assert holds(json.loads(ModelFile(path).model.dumps()), json.loads(zipfile.Path(path, "model.json").read_bytes()))


@pytest.mark.filterwarnings("ignore:.*was tuned on")
def test_a_stored_plan_and_its_weights_still_run():
    assert tinysweep.load(V2.out)(list(range(64)))["output0"].tolist() == [(x + 5) / 2 for x in range(64)]


def test_version_1_results_still_give_their_tables(tmp_path):
    write_tables(V1.out, tmp_path / "tables")
    with (tmp_path / "tables/summary.csv").open() as file:
        [row] = csv.DictReader(file)
    assert float(row["time_us"]) == pytest.approx(Timing.load(RECORDS[Timing]).tuned.time_us)


def test_a_version_1_journal_replays(tmp_path):
    path = shutil.copy(SAMPLES / "journal_v1.jsonl", tmp_path / "journal.jsonl")
    sweep = Sweep.load(RECORDS[Sweep])
    rows = [Measurement.model_validate(row) for key, row in Journal(path, sweep.spec).replayed.items() if key[0] == "0"]
    assert tuple(rows) == sweep.measurements


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda text: text[:50], "is damaged: it is not JSON"),
        (lambda text: text.replace('"version":1', '"version":99'), "has version 99 .* upgrade tinysweep"),
        (lambda text: text.replace("tinysweep.probe", "other"), "is not a tinysweep.probe file"),
        (lambda text: text.replace('"hardware"', '"h"'), "is damaged at hardware"),
    ],
)
def test_a_damaged_or_newer_record_is_refused_by_name(tmp_path, damage, message):
    (tmp_path / "probe.json").write_text(damage(RECORDS[Probe].read_text()))
    with pytest.raises(UserError, match=message):
        Probe.load(tmp_path / "probe.json")
