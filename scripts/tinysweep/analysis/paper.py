"""Tables, figures and the README's numbers from every published run. Nothing here opens a device."""

import re
from argparse import ArgumentParser
from contextlib import closing
from dataclasses import replace
from itertools import islice
from pathlib import Path

from tinysweep.analysis import printed
from tinysweep.analysis.ablation import write_ablation
from tinysweep.analysis.figures import draw_figures, sheets
from tinysweep.analysis.results import DeviceResult, load_results
from tinysweep.analysis.tables import write_winner_tables
from tinysweep.analysis.templating import render
from tinysweep.config.figures import FigureSettings
from tinysweep.core.errors import UserError, trying_to
from tinysweep.core.files import write_atomically
from tinysweep.core.paths import Paths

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
    """Writes published/headline.png, with its CSV and its caption: the whole models, or without any the workloads."""
    with closing(sheets(_published_devices(published), FigureSettings(formats=("png",)))) as drawn:
        for sheet in islice(drawn, 1):
            replace(sheet, name="headline").save(published)


def with_headline(readme: str, published: Path) -> str:
    """The README with the published numbers between its two markers."""
    between = re.search(f"{BEGIN}(.*?){END}", readme, re.DOTALL)
    if between is None:
        raise UserError(f"the README needs the lines {BEGIN} and {END}, in that order, round its headline numbers")
    devices = _published_devices(published)
    tables = [table for table in (printed.models_table(devices), *map(printed.kernels_table, devices)) if table.rows]
    return f"{readme[: between.start(1)]}\n\n{render('tables.md', tables=tables)}\n{readme[between.end(1) :]}"


def update_readme(readme: Path, published: Path) -> bool:
    """Whether it had to change."""
    with trying_to(f"read {readme}"):
        old = readme.read_text(encoding="utf-8")
    new = with_headline(old, published)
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
