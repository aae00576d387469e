"""The jobs that only read records. Each imports what it needs, since the plotting libraries load slowly."""

from pathlib import Path

from tinysweep.config.figures import FigureSettings
from tinysweep.layout import Layout
from tinysweep.records import Run


def tables(out: Path, run: str) -> None:
    from tinysweep.analysis.tables import write_tables

    Run.loads(run.encode(), "the plan").save(Layout(out).run)
    write_tables(out, out)


def figures(out: Path, style: str) -> None:
    from tinysweep.analysis.figures import write_figures

    Layout(out).figures.mkdir(exist_ok=True)
    write_figures(out, out, FigureSettings.model_validate_json(style))


def report(out: Path) -> None:
    from tinysweep.analysis.exports import write_exports
    from tinysweep.analysis.report import write_report

    Layout(out).exports.mkdir(exist_ok=True)
    write_exports(out, out)
    write_report(out, out)


def winners(out: Path) -> None:
    from tinysweep.winners import gather_winners

    gather_winners(out).save(Layout(out).winners)


def paper(out: Path, style: str, published: str) -> None:
    from tinysweep.analysis.paper import write_paper

    write_paper(Path(published), Layout(out).paper, FigureSettings.model_validate_json(style))
