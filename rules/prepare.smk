# What a device is, and what a workload asks of it.
#
# A job's `key` is a hash of its settings, the user's files and the package's code that decides its result. Snakemake
# would see no edit to an imported module, and the record keeps the key in case .snakemake/ is lost.


rule probe:
    """Records a device's hardware, driver and compiler, and measures its peak FLOPS and bandwidth."""
    output:
        probe=paths.probe("{device}"),
    log:
        paths.logs / "{device}/probe.log",
    conda:
        "../envs/jobs.yaml"
    resources:
        **tinysweep.resources(timed=True),
    params:
        device=tinysweep.device,
        machine=tinysweep.machine,  # so that other hardware, or another driver or compiler, is probed again
        key=tinysweep.key("probe"),
    message:
        "Probing {wildcards.device}"
    shell:
        "python3 -P -m tinysweep.pipeline.jobs probe --name {wildcards.device:q} --device {params.device:q}"
        " --key {params.key} --output {output.probe:q} --log {log:q}"


rule build:
    """Runs a workload's definition, and saves its kernels, data and outside reference."""
    input:
        probe=paths.probe("{device}"),
        files=tinysweep.workload_files,  # the user's, which `params.workload` names
    output:
        model=paths.model("{device}", "{workload}"),
    log:
        paths.logs / "{device}/{workload}/build.log",
    benchmark:
        paths.benchmarks / "{device}/{workload}/build.tsv"
    conda:
        "../envs/jobs.yaml"
    resources:
        **tinysweep.resources(timed=False),
    params:
        workload=tinysweep.workload,
        key=tinysweep.key("build"),
    message:
        "Building {wildcards.workload} for {wildcards.device}"
    shell:
        "python3 -P -m tinysweep.pipeline.jobs build --name {wildcards.workload:q} --probe {input.probe:q}"
        " --workload {params.workload:q} --mem-mb {resources.mem_mb} --model {output.model:q} --log {log:q}"


rule schedule:
    """Numbers the kernels, and gives each its real inputs, further data sets and float64 references."""
    input:
        probe=paths.probe("{device}"),
        model=paths.model("{device}", "{workload}"),
    output:
        schedule=paths.schedule("{device}", "{workload}"),
        cases=directory(paths.cases("{device}", "{workload}")),
    log:
        paths.logs / "{device}/{workload}/schedule.log",
    benchmark:
        paths.benchmarks / "{device}/{workload}/schedule.tsv"
    conda:
        "../envs/jobs.yaml"
    resources:
        **tinysweep.resources(timed=False),
    params:
        workload=tinysweep.workload,
        series=tinysweep.series,
        key=tinysweep.key("schedule"),
    message:
        "Scheduling {wildcards.workload} for {wildcards.device}"
    shell:
        "python3 -P -m tinysweep.pipeline.jobs schedule --name {wildcards.workload:q} --probe {input.probe:q}"
        " --model {input.model:q} --workload {params.workload:q} --series {params.series:q} --key {params.key}"
        " --mem-mb {resources.mem_mb} --cases {output.cases:q} --output {output.schedule:q} --log {log:q}"


rule regions:
    """Finds the kernels that one candidate may replace together, and composes their references."""
    input:
        probe=paths.probe("{device}"),
        schedule=paths.schedule("{device}", "{workload}"),
        model=paths.model("{device}", "{workload}"),
    output:
        regions=paths.regions("{device}", "{workload}"),
        cases=directory(paths.region_cases("{device}", "{workload}")),
    log:
        paths.logs / "{device}/{workload}/regions.log",
    benchmark:
        paths.benchmarks / "{device}/{workload}/regions.tsv"
    conda:
        "../envs/jobs.yaml"
    resources:
        **tinysweep.resources(timed=False),
    params:
        wanted=tinysweep.wanted_regions,
        key=tinysweep.key("regions"),
    message:
        "Finding the regions of {wildcards.workload} for {wildcards.device}"
    shell:
        "python3 -P -m tinysweep.pipeline.jobs regions --probe {input.probe:q} --schedule {input.schedule:q}"
        " --model {input.model:q} --wanted {params.wanted:q} --key {params.key} --mem-mb {resources.mem_mb}"
        " --cases {output.cases:q} --output {output.regions:q} --log {log:q}"
