import shutil

import pytest

from tinysweep.cli import main
from tinysweep.config.files import WORKFLOW
from tinysweep.core.paths import Paths
from tinysweep.core.records import Probe, Run
from tinysweep.deploy.winners import load_winners


@pytest.fixture
def machines(tmp_path):
    """A real run's files, as if copied from two machines. No device here is either of them."""
    folders = [tmp_path / name / "results/local" for name in ("old laptop", "server")]
    for folder, hardware in zip(folders, ("Chip A", "Chip B"), strict=True):
        probe = Paths(shutil.copytree(WORKFLOW / "tests/samples/results_v1", folder)).probe("cpu")
        Probe.load(probe).model_copy(update={"hardware": hardware}).save(probe)
    return folders


def merge(lab, *folders):
    return main(["merge", *map(str, folders), "--into", str(lab.paths.out)])


def test_two_machines_cpus_stand_side_by_side(lab, machines, capsys):
    assert merge(lab, *machines) == 0
    rows = lab.table("summary")
    assert [(row["device"], "Chip A" in row["hardware"]) for row in rows] == [
        ("old_laptop-cpu", True),
        ("server-cpu", False),
    ]
    assert {row["device"] for row in lab.table("measurements")} == {"old_laptop-cpu", "server-cpu"}
    assert load_winners(lab.paths.out).devices["server-cpu"].hardware == "Chip B"
    assert (lab.paths.figures / "speedup_server-cpu.png").exists()
    assert "Chip B" in lab.paths.report.read_text()

    assert merge(lab, machines[0]) == 2
    assert "is not empty" in capsys.readouterr().err
    assert lab.table("summary") == rows


def test_one_name_for_two_workloads_is_refused_and_leaves_nothing(lab, machines, capsys):
    run = Run.load(Paths(machines[1]).run)
    run.config["workload_defs"]["mm"]["m"] += 1
    run.save(Paths(machines[1]).run)
    assert merge(lab, *machines) == 2
    assert "the workload 'mm' has m" in capsys.readouterr().err
    assert {path.name for path in lab.folder.iterdir()} == {"old laptop", "server"}
