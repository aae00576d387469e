# What is shipped. Neither opens a device.


rule winners:
    """Adds this run's winners to the one file that `tinysweep.tuned` applies."""
    input:
        run=paths.run,
        records=tinysweep.records,
    output:
        winners=update(paths.winners),
    log:
        paths.logs / "winners.log",
    localrule: True
    conda:
        "../envs/jobs.yaml"
    resources:
        machine=1,
    message:
        "Gathering the winners"
    shell:
        "python3 -P -m tinysweep.pipeline.jobs winners --run {input.run:q} --winners {output.winners:q} --log {log:q}"


rule program:
    """Writes one plan as a folder of C, as `tinysweep export` does."""
    input:
        plans=tinysweep.plans,
        weights=tinysweep.plan_weights,
    output:
        folder=directory(paths.program("{device}", "{workload}")),
    log:
        paths.logs / "{device}/{workload}/export.log",
    localrule: True
    conda:
        "../envs/jobs.yaml"
    resources:
        machine=1,
    params:
        code=tinysweep.export_code,
    message:
        "Exporting {wildcards.workload} for {wildcards.device}"
    shell:
        "python3 -P -m tinysweep.pipeline.jobs export --plans {input.plans:q} --weights {input.weights:q}"
        " --folder {output.folder:q} --log {log:q}"


rule export:
    input:
        tinysweep.programs,
