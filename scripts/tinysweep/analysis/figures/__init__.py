"""Draws the figures. Each module here with a `draw` makes one kind, and makes nothing where it has no data."""

import gc
import os
from collections.abc import Generator, Sequence
from contextlib import suppress
from multiprocessing import get_context
from pathlib import Path

from tinysweep.analysis.captions import CAPTION
from tinysweep.analysis.figures import (
    breakdown,
    extents,
    grid,
    headline,
    landscape,
    matmul,
    models,
    progress,
    roofline,
    sizes,
    speedup,
)
from tinysweep.analysis.figures.candidates import read_sweeps
from tinysweep.analysis.figures.devices import draw as draw_devices
from tinysweep.analysis.figures.sheet import Sheet
from tinysweep.analysis.figures.style import Style, strategy_looks
from tinysweep.analysis.results import DeviceResult, load_results
from tinysweep.config.figures import FigureSettings

SUFFIXES = (CAPTION, ".csv", ".pdf", ".png", ".svg")
MOST_PROCESSES = 4


def sheets(devices: Sequence[DeviceResult], settings: FigureSettings) -> Generator[Sheet, None, None]:
    tried = [read_sweeps(device) for device in devices]  # first, or the looks would read every sweep too
    style = Style(settings, strategy_looks(devices))
    with style.applied():
        yield from models.draw(devices, style)
        yield from headline.draw(devices, style)
        yield from draw_devices(devices, style)
        for device, (candidates, ladders) in zip(devices, tried, strict=True):
            yield from speedup.draw(device, style)
            yield from matmul.draw(device, style, ladders)
            for of_winners in (breakdown.draw, extents.draw, roofline.draw, sizes.draw):
                yield from of_winners(device, style)
            for of_searches in (landscape.draw, progress.draw, grid.draw):
                yield from of_searches(device, style, candidates)


def _save_quietly(share: Sequence[Sheet], folder: Path) -> None:
    with suppress(Exception, KeyboardInterrupt):
        for sheet in share:
            sheet.save(folder)
        return
    raise SystemExit(1)


def save_all(drawn: Sequence[Sheet], folder: Path) -> None:
    """Saving takes far longer than drawing, so forked processes share it."""
    count = min(len(os.sched_getaffinity(0)), MOST_PROCESSES)
    shares = [drawn[first::count] for first in range(count)]
    children = [
        get_context("fork").Process(target=_save_quietly, args=(share, folder), daemon=True) for share in shares
    ]
    gc.freeze()  # or each child's collector would visit, and so copy, every object
    for child in children:
        child.start()
    gc.unfreeze()
    for child in children:
        child.join()
    for child, share in zip(children, shares, strict=True):
        for sheet in share if child.exitcode else ():  # once more, so that the error is raised here
            sheet.save(folder)


def draw_figures(devices: Sequence[DeviceResult], folder: Path, settings: FigureSettings) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    drawn = list(sheets(devices, settings))
    save_all(drawn, folder)
    written = {
        folder / f"{sheet.name}.{suffix}" for sheet in drawn for suffix in ("csv", CAPTION[1:], *settings.formats)
    }
    for path in set(folder.iterdir()) - written:
        if path.name.endswith(SUFFIXES) and path.is_file():
            path.unlink()


def write_figures(results: Path, folder: Path, settings: FigureSettings) -> None:
    draw_figures(load_results(results).devices, folder, settings)
