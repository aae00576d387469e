rule winners:
    """Gathers every device's winners into the one file that `tinysweep.tuned` applies."""
    input:
        timings=wiring.timings,
        plan=layout.run,
    output:
        layout.winners,
    log:
        layout.logs / "winners.log",
    localrule: True
    conda:
        "../envs/conda.yaml"
    resources:
        machine=1,
    params:
        out=wiring.out,
    message:
        "Gathering the winners"
    shell:
        "python3 -P -m tinysweep.jobs --log={log:q} -- winners {params.out:q}"
