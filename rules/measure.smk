# The timed jobs. Each has the machine to itself, so none has a `benchmark:`, whose sampling would disturb it.
#
# A job's journal lets it carry on after a kill. It is no output, since Snakemake deletes those of a failed job.


rule sweep:
    """Verifies and times one strategy's candidates for each kernel and region."""
    input:
        probe=paths.probe("{device}"),
        schedule=paths.schedule("{device}", "{workload}"),
        cases=paths.cases("{device}", "{workload}"),
        regions=tinysweep.regions,
        region_cases=tinysweep.region_cases,
        earlier=tinysweep.earlier_sweeps,  # the default's, to beat; and under a budget, those that took of it
        files=tinysweep.strategy_files,  # the user's kernel or rules, which `params.strategy` names
    output:
        sweep=paths.sweep("{device}", "{workload}", "{strategy}"),
    log:
        paths.logs / "{device}/{workload}/sweeps/{strategy}.log",
    conda:
        "../envs/jobs.yaml"
    resources:
        **tinysweep.resources(timed=True),
    params:
        strategy=tinysweep.strategy,
        budget=tinysweep.budget,
        timing=tinysweep.timing("sweep"),
        key=tinysweep.key("sweep"),
        journal=tinysweep.journal,
    message:
        "Sweeping {wildcards.workload} on {wildcards.device} with {wildcards.strategy}"
    shell:
        "python3 -P -m tinysweep.pipeline.jobs sweep --name {wildcards.strategy:q} --probe {input.probe:q}"
        " --schedule {input.schedule:q} --cases {input.cases:q} --regions {input.regions:q}"
        " --region-cases {input.region_cases:q} --earlier {input.earlier:q} --budget {params.budget:q}"
        " --timing {params.timing:q} --key {params.key} --journal {params.journal:q} --mem-mb {resources.mem_mb}"
        " --output {output.sweep:q} --log {log:q} --strategy - <<< {params.strategy:q}"


rule peers:
    """Checks and briefly times each way that the vendors' libraries offer. The best, and any close to it, go on to `time`."""
    input:
        probe=paths.probe("{device}"),
        schedule=paths.schedule("{device}", "{workload}"),
        model=paths.model("{device}", "{workload}"),
        cases=paths.cases("{device}", "{workload}"),
        files=tinysweep.workload_files,  # an ONNX file is run by ONNX Runtime
    output:
        peers=paths.peers("{device}", "{workload}"),
    log:
        paths.logs / "{device}/{workload}/peers.log",
    conda:
        "../envs/jobs.yaml"
    resources:
        **tinysweep.resources(timed=True),
    params:
        timing=tinysweep.timing("peers"),
        key=tinysweep.key("peers"),
        journal=tinysweep.journal,
    message:
        "Trying the peers of {wildcards.workload} on {wildcards.device}"
    shell:
        "python3 -P -m tinysweep.pipeline.jobs peers --probe {input.probe:q} --schedule {input.schedule:q}"
        " --model {input.model:q} --cases {input.cases:q} --timing {params.timing:q} --key {params.key}"
        " --journal {params.journal:q} --mem-mb {resources.mem_mb} --output {output.peers:q} --log {log:q}"


rule time:
    """Times each kernel's finalists, default and peer interleaved, and each region's finalists against its parts."""
    input:
        probe=paths.probe("{device}"),
        schedule=paths.schedule("{device}", "{workload}"),
        cases=paths.cases("{device}", "{workload}"),
        regions=tinysweep.regions,
        region_cases=tinysweep.region_cases,
        sweeps=tinysweep.sweeps,
        peers=paths.peers("{device}", "{workload}"),
    output:
        rounds=paths.rounds("{device}", "{workload}"),
    log:
        paths.logs / "{device}/{workload}/time.log",
    conda:
        "../envs/jobs.yaml"
    resources:
        **tinysweep.resources(timed=True),
    params:
        timing=tinysweep.timing("time"),
        key=tinysweep.key("time"),
        journal=tinysweep.journal,
    message:
        "Timing the finalists of {wildcards.workload} on {wildcards.device}"
    shell:
        "python3 -P -m tinysweep.pipeline.jobs time --probe {input.probe:q} --schedule {input.schedule:q}"
        " --cases {input.cases:q} --regions {input.regions:q} --region-cases {input.region_cases:q}"
        " --sweeps {input.sweeps:q} --peers {input.peers:q} --timing {params.timing:q} --key {params.key}"
        " --journal {params.journal:q} --mem-mb {resources.mem_mb} --output {output.rounds:q} --log {log:q}"


rule plan:
    """Covers the workload with the best regions, checks each again in its arena, and times the whole against the peer."""
    input:
        probe=paths.probe("{device}"),
        schedule=paths.schedule("{device}", "{workload}"),
        model=paths.model("{device}", "{workload}"),
        cases=paths.cases("{device}", "{workload}"),
        regions=tinysweep.regions,
        region_cases=tinysweep.region_cases,
        rounds=paths.rounds("{device}", "{workload}"),
        peers=paths.peers("{device}", "{workload}"),
        files=tinysweep.workload_files,
    output:
        timing=paths.timing("{device}", "{workload}"),  # published figures come from here
        plan=paths.plan("{device}", "{workload}"),  # these two are all that `load` and `export` read
        weights=paths.weights("{device}", "{workload}"),
    log:
        paths.logs / "{device}/{workload}/plan.log",
    conda:
        "../envs/jobs.yaml"
    resources:
        **tinysweep.resources(timed=True),
    params:
        timing=tinysweep.timing("plan"),
        key=tinysweep.key("plan"),
        journal=tinysweep.journal,
    message:
        "Planning {wildcards.workload} on {wildcards.device}, and running it whole"
    shell:
        "python3 -P -m tinysweep.pipeline.jobs plan --probe {input.probe:q} --schedule {input.schedule:q}"
        " --model {input.model:q} --cases {input.cases:q} --regions {input.regions:q}"
        " --region-cases {input.region_cases:q} --rounds {input.rounds:q} --peers {input.peers:q}"
        " --timing {params.timing:q} --key {params.key} --journal {params.journal:q} --mem-mb {resources.mem_mb}"
        " --plan {output.plan:q} --weights {output.weights:q} --output {output.timing:q} --log {log:q}"


# `-F sweep_cpu` measures one device again. All its ancestors are that device's own, so no other is touched.
for device in tinysweep.settings.device_defs:

    rule:
        name:
            f"sweep_{device}"
        input:
            tinysweep.timings_of(device),
