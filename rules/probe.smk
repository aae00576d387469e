rule probe:
    """Records a device's hardware, driver and compiler, and measures its peak FLOPS and bandwidth."""
    input:
        stale=wiring.staleness("probe", layout.probe),
    output:
        layout.probe("{device}"),
    log:
        layout.logs / "{device}/probe.log",
    conda:
        "../envs/conda.yaml"
    resources:
        **wiring.resources("probe"),
    params:
        spec=wiring.spec("probe"),
    message:
        "Probing {wildcards.device}"
    shell:
        "printf %s {params.spec:q} | python3 -P -m tinysweep.jobs --log={log:q} probe"
