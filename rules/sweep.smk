rule sweep:
    """Verifies and times one strategy's candidates for each kernel."""
    input:
        probe=layout.probe("{device}"),
        schedule=layout.schedule("{device}", "{workload}"),
        cases=layout.cases("{device}", "{workload}"),
        baseline=wiring.baseline,
        stale=wiring.staleness("sweep", layout.sweep),
    output:
        layout.sweep("{device}", "{workload}", "{strategy}"),
    log:
        layout.logs / "{device}/{workload}/sweeps/{strategy}.log",
    conda:
        "../envs/conda.yaml"
    resources:
        **wiring.resources("sweep"),
    params:
        spec=wiring.spec("sweep"),
    message:
        "Sweeping {wildcards.workload} on {wildcards.device} with {wildcards.strategy}"
    shell:
        "printf %s {params.spec:q} | python3 -P -m tinysweep.jobs --log={log:q} sweep"
