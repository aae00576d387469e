"""What Snakemake's own users expect of a workflow."""

import re
import subprocess
import sys
import zipfile
import zlib

from tinysweep.config.files import WORKFLOW


def test_the_manuals_snakefile_adds_a_figure_to_this_workflow_under_a_prefix(lab):
    [snakefile] = re.findall(r"```snakemake\n(.*?)```", (WORKFLOW / "docs/workflow.md").read_text(), re.DOTALL)
    lab.config = {"samples": ["the host's own"], "tuning": lab.workload("normal(4) + 1").config | {"out": "out"}}
    own = "--snakefile", lab.write("Host.smk", snakefile)
    lab.run(*own)
    assert (lab.folder / "speedups.png").read_bytes().startswith(b"\x89PNG")
    assert (lab.folder / "tuning/out/records/cpu/w/timing.json").exists()
    assert not (lab.folder / "out").exists()
    assert "Nothing to be done" in lab.run(*own)
    assert not list(lab.folder.rglob("*.jsonl")), "-F would replay a finished journal"


def test_the_report_has_the_tables_and_figures_with_their_captions(lab):
    lab.workload("normal(4) + 1").configure(figures={"formats": ["png"]}).prepared().run()
    lab.run("--report", "report.zip")
    with zipfile.ZipFile(lab.folder / "report.zip") as archive:
        page = archive.read("report/report.html").decode()
    assert "Each workload run whole" in page
    assert "speed-up over the default" in page


def test_the_readmes_picture_has_the_workflows_own_edges(lab):
    def edges(graph):
        names = dict(re.findall(r'(\d+)\[label = "(\w+)"', graph))
        return {(names[start], names[end]) for start, end in re.findall(r"(\d+) -> (\d+)", graph)}

    picture = (WORKFLOW / "docs/rules.svg").read_text()
    names = dict(re.findall(r"<title>(\d+)</title>.*?>(\w+)</text>", picture, re.DOTALL))
    drawn = {(names[start], names[end]) for start, end in re.findall(r"<title>(\d+)&#45;&gt;(\d+)<", picture)}
    assert drawn == edges(lab.configure(strategies=["library"]).run("--rulegraph")) != set()


def test_the_conda_environment_is_made_again_when_the_lock_changes():
    stamp = f"{zlib.crc32((WORKFLOW / 'envs/requirements.lock').read_bytes()):08x}"
    assert f"requirements.lock: {stamp}" in (WORKFLOW / "envs/jobs.post-deploy.sh").read_text()


def test_a_job_that_is_typed_by_hand_names_a_wrong_option():
    command = [sys.executable, "-m", "tinysweep.pipeline.jobs", "winners", "--rnu", "run.json"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (
        1,
        "tinysweep: winners: --rnu is not one of its options: --run, --winners\n",
    )
