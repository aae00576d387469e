import re

from tinysweep.config.files import WORKFLOW


def test_the_manuals_workflow_uses_this_one_as_a_module(lab):
    [snakefile] = re.findall(r"```snakemake\n(.*?)```", (WORKFLOW / "docs/installing.md").read_text(), re.DOTALL)
    lab.config = {"samples": ["the host's own"], "tuning": lab.workload("normal(4) + 1").config}
    journal = lab.layout.journal(lab.layout.sweep("cpu", "w", "default"))
    for file in (journal, lab.layout.record_of(journal)):
        file.parent.mkdir(parents=True)
        file.touch()
    printed = lab.run("-n", "--snakefile", lab.write("Host.smk", snakefile))
    assert re.search(r"tinysweep_sweep +1\n", printed)
    assert re.search(r"\nbundle +1\n", printed)
    assert not journal.exists(), "-F would replay its old timings"
