"""Tables, figures and the README's numbers from every published run. Nothing here opens a device."""

import os
import re
from argparse import ArgumentParser
from collections.abc import Sequence
from pathlib import Path
from urllib.parse import quote

from tinysweep.analysis import printed, quantities
from tinysweep.analysis.ablation import write_ablation
from tinysweep.analysis.figures import draw_figures, models
from tinysweep.analysis.figures.style import Style
from tinysweep.analysis.results import DeviceResult, load_results
from tinysweep.analysis.tables import write_winner_tables
from tinysweep.analysis.templating import render
from tinysweep.config.figures import FigureSettings
from tinysweep.core.errors import UserError, trying_to
from tinysweep.core.paths import Paths
from tinysweep.core.records import write_atomically

BEGIN, END = "<!-- headline:begin -->", "<!-- headline:end -->"


def _published_devices(published: Path) -> list[DeviceResult]:
    folders = sorted(path for path in published.glob("[!.]*") if Paths(path).run.is_file())
    if not folders:
        raise UserError(f"{published} holds no published run: make one with `tinysweep publish NAME`")
    return [device for folder in folders for device in load_results(folder, machine=folder.name).devices]


def write_paper(published: Path, into: Path, settings: FigureSettings) -> None:
    """Each machine's measurements.csv stays in its own folder."""
    devices, paths = _published_devices(published), Paths(into)
    write_winner_tables(devices, paths.tables)
    draw_figures(devices, paths.figures, settings)
    write_ablation(devices, paths.ablation, settings)


def draw_headline(published: Path) -> None:
    """Writes published/models.png, with its CSV and its caption, if any run has a whole model."""
    with (style := Style(FigureSettings(formats=("png",)), {})).applied():
        drawn = list(models.draw(_published_devices(published), style))
    for stale in filter(Path.is_file, published.glob("models[.+]*")):
        stale.unlink()
    for sheet in drawn:
        sheet.save(published)


def _headline(devices: Sequence[DeviceResult], folder: str) -> str:
    whole = printed.models_table(devices)
    has_figure = any(quantities.outcome(d.probe, each) for d in devices for each in d.workloads if each.is_model)
    figure = f"![Whole models' speed relative to their peers]({quote(folder)}/models.png)\n\n" * has_figure
    tables = [table for table in (whole, *map(printed.kernels_table, devices)) if table.rows]
    return figure + render("tables.md", tables=tables)


def with_headline(readme: str, published: Path, folder: str = "results/published") -> str:
    """The README with the published numbers between its two markers. `folder` is how it reaches `published`."""
    between = re.search(f"{BEGIN}(.*?){END}", readme, re.DOTALL)
    if between is None:
        raise UserError(f"the README needs the lines {BEGIN} and {END}, in that order, round its headline numbers")
    headline = _headline(_published_devices(published), folder)
    return f"{readme[: between.start(1)]}\n\n{headline}\n{readme[between.end(1) :]}"


def update_readme(readme: Path, published: Path) -> bool:
    """Whether it had to change."""
    with trying_to(f"read {readme}"):
        old = readme.read_text(encoding="utf-8")
    new = with_headline(old, published, os.path.relpath(published, readme.parent))
    if new != old:
        write_atomically(readme, new.encode())
    return new != old


if __name__ == "__main__":
    parser = ArgumentParser(description="Writes the published numbers into a README, and draws its headline figure.")
    parser.add_argument("readme", type=Path)
    parser.add_argument("published", type=Path)
    arguments = parser.parse_args()
    try:
        update_readme(arguments.readme, arguments.published)
        draw_headline(arguments.published)
    except UserError as error:
        parser.exit(2, f"{error}\n")
