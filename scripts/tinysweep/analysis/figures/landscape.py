"""The sweep's landscape: every candidate's time, and how many ended in each way."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import get_args

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap

from tinysweep.analysis import caveats
from tinysweep.analysis.figures import marks
from tinysweep.analysis.figures.candidates import Attempt, Attempts
from tinysweep.analysis.figures.selection import Placed, distinct_kernels
from tinysweep.analysis.figures.sheet import Sheet, pages
from tinysweep.analysis.figures.style import Style
from tinysweep.analysis.results import DeviceResult
from tinysweep.core.records import DEFAULT, Status

MOST_ROWS = 24  # beyond this many kernels, a row holds a whole workload
MOST_VECTOR_POINTS = 3000  # beyond this many, a PDF holds the points as a picture
COLUMNS = "workload kernel strategy status cost"  # measurements.csv has the rest
Band = tuple[str, list[tuple[Placed, list[Attempt]]]]


def _bands(device: DeviceResult, candidates: Attempts) -> list[Band]:
    kernels = distinct_kernels(device)
    bands = defaultdict(list)
    for workload, result in kernels:
        if tried := candidates.get((workload.name, result.kernel.index)):
            label = marks.kernel_label(workload, result) if len(kernels) <= MOST_ROWS else workload.name
            bands[label].append(((workload, result), tried))
    return list(bands.items())


def _draw_points(sheet: Sheet, axes: Axes, page: Sequence[Band], timed: bool) -> None:
    points: dict[str, list[tuple[float, int]]] = defaultdict(list)
    for row, (_, kernels) in enumerate(page):
        for _, tried in kernels:
            best = min((each.cost.value for each in tried if each.cost), default=1.0)
            for each in tried:
                if each.cost:
                    points[each.strategy].append((each.cost.value / best, row))
    jitter, reach = np.random.default_rng(0), [1.0, 2.0]
    for strategy, found in sorted(points.items(), key=lambda item: -len(item[1])):  # the few are drawn over the many
        look, (ratios, rows) = sheet.style.look(strategy), np.array(found).T
        heights = rows + jitter.uniform(-0.33, 0.33, len(rows)) * (strategy != DEFAULT)
        reach.append(float(ratios.max()))
        if len(found) > MOST_VECTOR_POINTS:  # points that would hide one another are drawn once
            spots = np.round(np.log(ratios) / np.log(max(reach)) * 400) + 1j * np.round(heights * 12)
            visible = np.unique(spots, return_index=True)[1]
            ratios, heights = ratios[visible], heights[visible]
        (line,) = axes.plot(ratios, heights, **look.point)
        crowded = len(found) > 3 * len(page)
        line.set(markersize=2.4 if crowded else 4.2, markeredgewidth=0 if crowded else 0.3)
        line.set(alpha=0.7 if crowded else 1, rasterized=len(found) > MOST_VECTOR_POINTS)
        sheet.key_point(strategy, look)
    marks.shade_rows(axes, len(page))
    marks.log_axis(axes, "x", reach, lambda value: f"{marks.plain(value)}×", 4 if sheet.style.narrow else 7)
    axes.set_xlabel(f"{'Time' if timed else 'Instructions'} ÷ the kernel's {'fastest' if timed else 'fewest'}")


def _draw_counts(axes: Axes, style: Style, counts: Sequence[Counter[str]], statuses: Sequence[str]) -> None:
    table = np.array([[count[status] for status in statuses] for count in counts])
    shares = table / table.sum(axis=1, keepdims=True)
    colours = LinearSegmentedColormap.from_list("greys", ["#f1f1f1", "#909090"])
    edges = np.arange(len(statuses) + 1) - 0.5, np.arange(len(counts) + 1) - 0.5
    axes.pcolormesh(*edges, shares, cmap=colours, vmin=0, vmax=1, edgecolor="white", linewidth=0.5)
    for (row, column), count in np.ndenumerate(table):
        if count:
            text = f"{count / 1000:.0f}k" if count >= 10_000 else str(count)
            axes.text(column, row, text, ha="center", va="center_baseline", size=style.small, in_layout=False)
    labels = [status.replace("_", " ") for status in statuses]
    axes.set_xticks(range(len(statuses)), labels, rotation=40, ha="right", rotation_mode="anchor")
    axes.tick_params(length=0)
    axes.set_title("Candidates")
    axes.spines[:].set_visible(False)


def draw(device: DeviceResult, style: Style, candidates: Attempts) -> Iterator[Sheet]:
    if all(len(tried) < 2 for tried in candidates.values()):
        return
    for name, page in pages(f"landscape_{device.slug}", _bands(device, candidates), MOST_ROWS):
        sheet = Sheet(name, f"Every candidate. {device.title}", style, COLUMNS)
        sheet.rows += (
            (workload.name, result.kernel.index, each.strategy, each.status, each.cost.value if each.cost else None)
            for _, kernels in page
            for (workload, result), tried in kernels
            for each in tried
        )
        counts = [Counter(each.status for _, tried in kernels for each in tried) for _, kernels in page]
        statuses = [status for status in get_args(Status) if any(count[status] for count in counts)]
        if not any(count["ok"] for count in counts):
            panels = sheet.stack([1.3 * len(page)], 6)
        elif style.narrow:
            panels = sheet.stack([1.5 * len(page) + 1, 1.1 * len(page)], 5)
        else:
            panels = sheet.beside(1.7 * len(page) + 6.5, [17 - len(statuses), len(statuses)])
        if len(panels) == 2:
            _draw_points(sheet, panels[0], page, device.probe.unit == "time")
            sheet.notes.append("Only candidates that are ok have a point.")
        _draw_counts(panels[-1], style, counts, statuses)
        labels = []
        for label, kernels in page:
            gaining = any(workload.was_gaining(result) for (workload, result), _ in kernels)
            shortened = style.label(label, 0.36 if style.narrow else 0.24)
            labels.append(sheet.marked(shortened, caveats.marks(gaining=gaining)))
        for axes in panels:
            named = style.narrow or axes is panels[0]
            marks.label_rows(axes, range(len(page) * named), labels * named, -0.5, len(page) - 0.5)
        yield sheet
