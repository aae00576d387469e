rule time:
    """Times the finalists, the default and the peer interleaved. Published figures come from here."""
    input:
        probe=layout.probe("{device}"),
        model=layout.model("{device}", "{workload}"),
        schedule=layout.schedule("{device}", "{workload}"),
        cases=layout.cases("{device}", "{workload}"),
        sweeps=wiring.sweeps,
        stale=wiring.staleness("time", layout.timing),
    output:
        layout.timing("{device}", "{workload}"),
    log:
        layout.logs / "{device}/{workload}/time.log",
    conda:
        "../envs/conda.yaml"
    resources:
        **wiring.resources("time"),
    params:
        spec=wiring.spec("time"),
    message:
        "Timing the finalists of {wildcards.workload} on {wildcards.device}"
    shell:
        "printf %s {params.spec:q} | python3 -P -m tinysweep.jobs --log={log:q} time"


for device in wiring.settings.device_defs:

    rule:
        name:
            f"sweep_{device}"
        input:
            wiring.timings_of(device),
