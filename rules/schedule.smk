rule build:
    """Runs a workload's definition, and saves its kernels, data and reference."""
    input:
        probe=layout.probe("{device}"),
        stale=wiring.staleness("build", layout.schedule),
    output:
        layout.model("{device}", "{workload}"),
    log:
        layout.logs / "{device}/{workload}/build.log",
    conda:
        "../envs/conda.yaml"
    resources:
        **wiring.resources("build"),
    params:
        spec=wiring.spec("build"),
    message:
        "Building {wildcards.workload} for {wildcards.device}"
    shell:
        "printf %s {params.spec:q} | python3 -P -m tinysweep.jobs --log={log:q} build"


rule schedule:
    """Numbers the kernels, and gives each its real inputs, further data sets and float64 references."""
    input:
        model=layout.model("{device}", "{workload}"),
        stale=wiring.staleness("build", layout.schedule),
    output:
        schedule=layout.schedule("{device}", "{workload}"),
        cases=directory(layout.cases("{device}", "{workload}")),
    log:
        layout.logs / "{device}/{workload}/schedule.log",
    conda:
        "../envs/conda.yaml"
    resources:
        **wiring.resources("schedule"),
    params:
        spec=wiring.spec("build"),
    message:
        "Scheduling {wildcards.workload} for {wildcards.device}"
    shell:
        "printf %s {params.spec:q} | python3 -P -m tinysweep.jobs --log={log:q} schedule"
