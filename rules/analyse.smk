# What is made from the records. None of these opens a device. run.json lists the records that they read.

from tinysweep.analysis.captions import CAPTIONS


rule tables:
    input:
        records=tinysweep.records,
    output:
        run=paths.run,
        measurements=paths.tables / "measurements.csv",
        columns=paths.tables / "columns.csv",
        peers=report(paths.tables / "peers.csv", caption="captions/peers.rst", category="Tables"),
        best=report(paths.tables / "best.csv", caption="captions/best.rst", category="Tables"),
        regions=report(paths.tables / "regions.csv", caption="captions/regions.rst", category="Tables"),
        summary=report(paths.tables / "summary.csv", caption="captions/summary.rst", category="Tables"),
        typeset=[paths.tables / f"{table}.{suffix}" for table in ("best", "summary") for suffix in ("md", "tex")],
    log:
        paths.logs / "tables.log",
    benchmark:
        paths.benchmarks / "tables.tsv"
    localrule: True
    conda:
        "../envs/jobs.yaml"
    resources:
        machine=1,
    params:
        listing=tinysweep.listing,
        folder=subpath(output.summary, parent=True),
        code=tinysweep.analysis_code,
    message:
        "Writing the tables"
    shell:
        "python3 -P -m tinysweep.pipeline.jobs tables --run {output.run:q} --tables {params.folder:q} --log {log:q}"
        " --listing - <<< {params.listing:q}"


rule figures:
    input:
        run=paths.run,
        records=tinysweep.records,
        tables=rules.tables.output.summary,  # so that this target gives both
    output:
        figures=report(
            directory(paths.figures), patterns=["{name}.png"], caption="captions/figure.rst", category="Figures"
        ),
    log:
        paths.logs / "figures.log",
    benchmark:
        paths.benchmarks / "figures.tsv"
    localrule: True
    conda:
        "../envs/jobs.yaml"
    threads: 4
    resources:
        machine=1,
    params:
        style=tinysweep.style,
        captions=CAPTIONS,
    message:
        "Drawing the figures"
    shell:
        "python3 -P -m tinysweep.pipeline.jobs figures --run {input.run:q} --style {params.style:q}"
        " --figures {output.figures:q} --log {log:q}"


rule report_page:
    input:
        run=paths.run,
        records=tinysweep.records,
        figures=paths.figures,
    output:
        page=paths.report,
        exports=directory(paths.exports),
    log:
        paths.logs / "report.log",
    localrule: True
    conda:
        "../envs/jobs.yaml"
    resources:
        machine=1,
    message:
        "Writing the report and the exports"
    shell:
        "python3 -P -m tinysweep.pipeline.jobs report --run {input.run:q} --figures {input.figures:q}"
        " --page {output.page:q} --exports {output.exports:q} --log {log:q}"


rule paper:
    """Tables and figures across all published machines."""
    input:
        records=tinysweep.published_records,
    output:
        paper=directory(paths.paper),
    log:
        paths.logs / "paper.log",
    localrule: True
    conda:
        "../envs/jobs.yaml"
    resources:
        machine=1,
    params:
        published=str(tinysweep.published),
        style=tinysweep.style,
        code=tinysweep.analysis_code,
    message:
        "Drawing the published results"
    shell:
        "python3 -P -m tinysweep.pipeline.jobs paper --published {params.published:q} --style {params.style:q}"
        " --paper {output.paper:q} --log {log:q}"
