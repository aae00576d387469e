# The target `ablation`: what each technique adds to a workload that has been tuned.


rule ablate:
    """Checks and times a workload whole: as stock, and with each technique added in turn."""
    input:
        probe=paths.probe("{device}"),
        schedule=paths.schedule("{device}", "{workload}"),
        model=paths.model("{device}", "{workload}"),
        cases=paths.cases("{device}", "{workload}"),
        regions=tinysweep.regions,
        region_cases=tinysweep.region_cases,
        sweeps=tinysweep.sweeps,
        timing=paths.timing("{device}", "{workload}"),
    output:
        ablation=paths.ablation_record("{device}", "{workload}"),
    log:
        paths.logs / "{device}/{workload}/ablate.log",
    conda:
        "../envs/jobs.yaml"
    resources:
        **tinysweep.resources(timed=True),
    params:
        timing=tinysweep.timing("ablate"),
        key=tinysweep.key("ablate"),
        journal=tinysweep.journal,
    message:
        "Timing {wildcards.workload} on {wildcards.device} with each technique in turn"
    shell:
        "python3 -P -m tinysweep.pipeline.jobs ablate --probe {input.probe:q} --schedule {input.schedule:q}"
        " --model {input.model:q} --cases {input.cases:q} --regions {input.regions:q}"
        " --region-cases {input.region_cases:q} --sweeps {input.sweeps:q} --record {input.timing:q}"
        " --timing {params.timing:q} --key {params.key} --journal {params.journal:q} --mem-mb {resources.mem_mb}"
        " --output {output.ablation:q} --log {log:q}"


rule ablation:
    input:
        run=paths.run,
        records=tinysweep.ablations,
    output:
        folder=directory(paths.ablation),
    log:
        paths.logs / "ablation.log",
    localrule: True
    conda:
        "../envs/jobs.yaml"
    resources:
        machine=1,
    params:
        style=tinysweep.style,
        code=tinysweep.analysis_code,
    message:
        "Drawing the ablation"
    shell:
        "python3 -P -m tinysweep.pipeline.jobs ablation --run {input.run:q} --style {params.style:q}"
        " --folder {output.folder:q} --log {log:q}"
