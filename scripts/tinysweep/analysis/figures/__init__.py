"""Draws the figures. Each module here with a `draw` makes one kind, and makes nothing where it has no data."""

from collections.abc import Generator, Sequence
from contextlib import closing
from pathlib import Path

from tinysweep.analysis.figures import breakdown, grid, headline, landscape, matmul, progress, roofline, sizes, speedup
from tinysweep.analysis.figures.candidates import read_sweeps
from tinysweep.analysis.figures.devices import draw as draw_devices
from tinysweep.analysis.figures.sheet import Sheet
from tinysweep.analysis.figures.style import Style, strategy_looks
from tinysweep.analysis.results import DeviceResult, load_results
from tinysweep.config.figures import FigureSettings

SUFFIXES = (".csv", ".pdf", ".png", ".svg")


def sheets(devices: Sequence[DeviceResult], settings: FigureSettings) -> Generator[Sheet, None, None]:
    """The style is in force only while this runs, so each sheet must be saved as it comes."""
    tried = [read_sweeps(device) for device in devices]  # first, or the looks would read every sweep too
    style = Style(settings, strategy_looks(devices))
    with style.applied():
        yield from headline.draw(devices, style)
        yield from draw_devices(devices, style)
        for device, (candidates, ladders) in zip(devices, tried, strict=True):
            yield from speedup.draw(device, style)
            yield from matmul.draw(device, style, ladders)
            for of_winners in (breakdown.draw, roofline.draw, sizes.draw):
                yield from of_winners(device, style)
            for of_searches in (landscape.draw, progress.draw, grid.draw):
                yield from of_searches(device, style, candidates)


def draw_figures(devices: Sequence[DeviceResult], folder: Path, settings: FigureSettings) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    with closing(sheets(devices, settings)) as drawn:
        written = {path for sheet in drawn for path in sheet.save(folder)}
    for path in set(folder.iterdir()) - written:
        if path.suffix in SUFFIXES and path.is_file():
            path.unlink()


def write_figures(results: Path, folder: Path, settings: FigureSettings) -> None:
    draw_figures(load_results(results).devices, folder, settings)
