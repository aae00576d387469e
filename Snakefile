# tinysweep: probe → build → schedule → regions → sweep, peers → time → plan → tables → figures, report; winners, export, ablation.
#
# Everything up to `plan` is per device. `tinysweep` turns the config into each rule's inputs and params.

from snakemake.utils import min_version

from tinysweep.pipeline.handlers import Handlers
from tinysweep.pipeline.workflow import Workflow

min_version("9.27")


# The defaults. Your --configfile is merged over them, and config.schema.yaml describes both.
configfile: f"{workflow.current_basedir}/config.yaml"


report: "rules/captions/workflow.rst"


tinysweep = Workflow(workflow, config)
handlers = Handlers(tinysweep)
paths = tinysweep.paths


wildcard_constraints:
    device="[^/]+",
    workload="[^/]+",
    strategy="[^/]+",


rule all:
    default_target: True
    input:
        paths.report,
        paths.winners,
        tinysweep.weights,


include: "rules/prepare.smk"
include: "rules/measure.smk"
include: "rules/analyse.smk"
include: "rules/deploy.smk"
include: "rules/ablate.smk"


onstart:
    handlers.start()


onsuccess:
    handlers.succeed()


onerror:
    handlers.fail()
