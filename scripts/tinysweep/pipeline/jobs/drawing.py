"""The jobs that only read records. `run` is a run.json, and lists the records beside it that they read.

Each imports what it needs, since the plotting libraries load slowly.
"""

import logging
from pathlib import Path

from tinysweep.config.figures import FigureSettings
from tinysweep.core.paths import Paths
from tinysweep.core.plan import Plan
from tinysweep.core.records import Run

log = logging.getLogger(__name__)


def tables(listing: dict[str, object], run: Path, tables: Path) -> None:
    from tinysweep.analysis.tables import write_tables

    Run.model_validate(listing).save(run)
    write_tables(run.parent, tables)


def figures(run: Path, style: FigureSettings, figures: Path) -> None:
    from tinysweep.analysis.figures import write_figures

    write_figures(run.parent, figures, style)


def report(run: Path, figures: Path, page: Path, exports: Path) -> None:
    from tinysweep.analysis.exports import write_exports
    from tinysweep.analysis.report import write_report

    write_exports(run.parent, exports)
    write_report(run.parent, figures, page)


def winners(run: Path, winners: Path) -> None:
    from tinysweep.deploy.winners import update_winners

    for note in update_winners(run.parent, winners):
        log.warning("tinysweep: %s", note)


def export(plans: list[Plan], weights: list[Path], folder: Path) -> None:
    """After a workload's own plan come its parts'."""
    from tinysweep.deploy.export import export
    from tinysweep.deploy.plans import chosen, with_parts

    plan = with_parts(plans[0], list(zip(plans, weights, strict=True))[1:])
    export(chosen(plan, relaxed=False), weights[0], folder)


def ablation(run: Path, style: FigureSettings, folder: Path) -> None:
    from tinysweep.analysis.ablation import write_ablation
    from tinysweep.analysis.results import load_results

    folder.mkdir(parents=True, exist_ok=True)
    write_ablation(load_results(run.parent).devices, folder, style)


def paper(published: Path, style: FigureSettings, paper: Path) -> None:
    from tinysweep.analysis.paper import write_paper

    write_paper(published, paper, style)


def everything(run: Run, style: FigureSettings, paths: Paths) -> None:
    """What the rules `tables`, `winners`, `figures` and `report_page` make, outside the workflow."""
    tables(run.model_dump(), paths.run, paths.tables)
    winners(paths.run, paths.winners)
    figures(paths.run, style, paths.figures)
    report(paths.run, paths.figures, paths.report, paths.exports)
