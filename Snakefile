# tinysweep: probe → build → schedule → sweep → time → tables → figures → report, winners.
#
# Everything up to `time` is per device. config.yaml holds the defaults, and your --configfile is merged over it.

from snakemake.utils import min_version

from tinysweep.pipeline.wiring import Wiring

min_version("9.27")

wiring = Wiring(workflow, config)
layout = wiring.layout


wildcard_constraints:
    device=wiring.name_pattern,
    workload=wiring.name_pattern,
    strategy=wiring.name_pattern,


rule all:
    default_target: True
    input:
        layout.report,
        layout.winners,


include: "rules/probe.smk"
include: "rules/schedule.smk"
include: "rules/sweep.smk"
include: "rules/time.smk"
include: "rules/analysis.smk"
include: "rules/winners.smk"


onstart:
    wiring.start()


onsuccess:
    wiring.finish(succeeded=True)


onerror:
    wiring.finish(succeeded=False)
