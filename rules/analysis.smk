rule tables:
    input:
        timings=wiring.timings,
        stale=wiring.run_staleness,
    output:
        plan=layout.run,
        measurements=layout.tables / "measurements.csv",
        peers=layout.tables / "peers.csv",
        best=report(layout.tables / "best.csv", category="Tables"),
        summary=report(layout.tables / "summary.csv", category="Tables"),
        typeset=[layout.tables / f"{table}.{suffix}" for table in ("best", "summary") for suffix in ("md", "tex")],
    log:
        layout.logs / "tables.log",
    localrule: True
    conda:
        "../envs/conda.yaml"
    resources:
        machine=1,
    params:
        out=wiring.out,
        plan=wiring.run_text,
        code=wiring.analysis_code,
    message:
        "Writing the tables"
    shell:
        "printf %s {params.plan:q} | python3 -P -m tinysweep.jobs --log={log:q} -- tables {params.out:q}"


rule figures:
    input:
        tables=rules.tables.output,
    output:
        report(directory(layout.figures), patterns=["{name}.png"], category="Figures"),
    log:
        layout.logs / "figures.log",
    localrule: True
    conda:
        "../envs/conda.yaml"
    resources:
        machine=1,
    params:
        out=wiring.out,
        style=wiring.style,
    message:
        "Drawing the figures"
    shell:
        "python3 -P -m tinysweep.jobs --log={log:q} -- figures {params.out:q} {params.style:q}"


rule report_page:
    input:
        tables=rules.tables.output,
        figures=layout.figures,
    output:
        page=layout.report,
        exports=directory(layout.exports),
    log:
        layout.logs / "report.log",
    localrule: True
    conda:
        "../envs/conda.yaml"
    resources:
        machine=1,
    params:
        out=wiring.out,
    message:
        "Writing the report and the exports"
    shell:
        "python3 -P -m tinysweep.jobs --log={log:q} -- report {params.out:q}"


rule paper:
    """Tables and figures across all published machines. It opens no device."""
    input:
        records=wiring.published_records,
    output:
        directory(layout.paper),
    log:
        layout.logs / "paper.log",
    localrule: True
    conda:
        "../envs/conda.yaml"
    resources:
        machine=1,
    params:
        out=wiring.out,
        style=wiring.style,
        published=str(wiring.published),
        code=wiring.analysis_code,
    message:
        "Drawing the published results"
    shell:
        "python3 -P -m tinysweep.jobs --log={log:q} -- paper {params.out:q} {params.style:q} {params.published:q}"
