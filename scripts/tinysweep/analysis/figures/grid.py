"""A heat map for each sweep over two parameters."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from math import log

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap, LogNorm
from matplotlib.patches import Rectangle

from tinysweep.analysis import caveats
from tinysweep.analysis.figures import marks
from tinysweep.analysis.figures.candidates import Attempt, Attempts
from tinysweep.analysis.figures.selection import Placed, distinct_kernels
from tinysweep.analysis.figures.sheet import Sheet, ends, pages
from tinysweep.analysis.figures.style import FAINT, INK, Style
from tinysweep.analysis.results import DeviceResult
from tinysweep.core import digits
from tinysweep.core.text import shorten

MOST_GRIDS = 12  # drawn for one device; measurements.csv has the parameters of every candidate
FEWEST_CELLS = 4
MOST_WRITTEN = 10  # rows or columns, beyond which the cells hold no numbers
COLUMNS = (
    "workload kernel strategy row_parameter row_value column_parameter column_value config status cost ci_low ci_high"
)
FAILURES = {"compile_error": "no build", "timeout": "timeout", "duplicate": "same code", "too_slow": "too slow"}
# Stops along seaborn's "mako", from light to dark. Importing seaborn would take longer than all the drawing.
MAKO = ("#def5e5", "#96ddb5", "#49c1ad", "#359eaa", "#357aa2", "#3c5598", "#3e3469", "#2a1b33", "#0b0405")
Value = int | float | str


@dataclass(frozen=True)
class Grid:
    kernel: Placed
    strategy: str
    names: tuple[str, str]  # down, then across
    cells: dict[tuple[Value, Value], Attempt]
    projected: bool  # other parameters vary too, and each cell holds its best

    def values(self, axis: int) -> list[Value]:
        return sorted({place[axis] for place in self.cells}, key=lambda value: (isinstance(value, str), value))


def _rank(candidate: Attempt) -> float:
    return candidate.cost.value if candidate.cost else float("inf")


def _influence(tried: Sequence[Attempt], axis: int) -> float:
    """How far apart the best results for this parameter's values are."""
    best: dict[Value, float] = {}
    for each in tried:
        if each.cost:
            best[each.values[axis]] = min(each.cost.value, best.get(each.values[axis], each.cost.value))
    return log(max(best.values()) / min(best.values()))


def _grids(kernel: Placed, tried: Sequence[Attempt]) -> Iterator[Grid]:
    """Of a user's grid with more parameters, the two that matter most. A library's search is too sparse for that."""
    groups = defaultdict(list)
    for each in tried:
        groups[each.strategy, each.names].append(each)
    for (strategy, names), group in groups.items():
        varied = [axis for axis in range(len(names)) if len({each.values[axis] for each in group}) > 1]
        is_users = kernel[0].searches[strategy].kind == "source"
        is_sparse = len(varied) > 2 or len(group) < FEWEST_CELLS
        if len(varied) < 2 or (is_sparse and not is_users) or not any(each.cost for each in group):
            continue
        down, across = sorted(sorted(varied, key=lambda axis: -_influence(group, axis))[:2])
        cells = {(each.values[down], each.values[across]): each for each in sorted(group, key=_rank, reverse=True)}
        yield Grid(kernel, strategy, (names[down], names[across]), cells, len(varied) > 2)


def _draw_panel(sheet: Sheet, axes: Axes, grid: Grid, timed: bool, share: float) -> None:
    style, downs, acrosses = sheet.style, grid.values(0), grid.values(1)
    costs = [each.cost.value for each in grid.cells.values() if each.cost]
    unit, scale = digits.time_unit(min(costs)) if timed else ("", 1.0)
    rows, columns = ({value: place for place, value in enumerate(values)} for values in (downs, acrosses))
    norm = LogNorm(min(costs) / scale, max(*costs, min(costs) * 1.01) / scale)
    table, written = np.full((len(downs), len(acrosses)), np.nan), max(len(downs), len(acrosses)) <= MOST_WRITTEN
    room = int(style.characters * share * 0.72 / len(acrosses))  # letters in a cell
    for (down, across), each in grid.cells.items():
        row, column = rows[down], columns[across]
        if each.cost:
            value = table[row, column] = each.cost.value / scale
            text = digits.significant(value) if timed else f"{value:.0f}"
            colour = "white" if norm(value) > 0.45 else INK
        else:
            text, colour = FAILURES.get(each.status, each.status), FAINT
        if not each.cost and (not written or len(text) > room):
            text = "T" if each.status == "timeout" else "×"
            sheet.notes.append("T timed out; × failed in another way.")
        if (written and len(text) <= room) or not each.cost:
            size = style.small * min(1, 12 / len(acrosses), 12 / len(downs))
            axes.text(column + 0.5, row + 0.5, text, ha="center", va="center", color=colour, size=size, in_layout=False)
    mesh = axes.pcolormesh(table, cmap=LinearSegmentedColormap.from_list("mako", MAKO), norm=norm)
    axes.invert_yaxis()
    key = sheet.figure.colorbar(mesh, axes.inset_axes((1.03, 0, 0.04, 1)))
    key.set_label(f"Time ({unit})" if timed else "Instructions")
    ticks = np.geomspace(norm.vmin or 1, norm.vmax or 1, 3).tolist()
    key.set_ticks(ticks, labels=[digits.significant(tick) for tick in ticks])
    key.minorticks_off()
    for frame in (axes, key.ax):
        frame.spines[:].set_visible(False)
    best_row, best_column = divmod(int(np.nanargmin(table)), len(acrosses))
    axes.add_patch(Rectangle((best_column, best_row), 1, 1, fill=False, edgecolor=INK, linewidth=1.2, clip_on=False))
    for set_ticks, values in ((axes.set_yticks, downs), (axes.set_xticks, acrosses)):
        places = range(0, len(values), -(-len(values) // MOST_WRITTEN))
        set_ticks([place + 0.5 for place in places], [shorten(str(values[place]), 10) for place in places])
    if max(len(str(value)) for value in acrosses) > max(room, 3):
        axes.tick_params(axis="x", rotation=90)
    workload, result = grid.kernel
    title = (
        f"{style.label(marks.kernel_label(workload, result), 0.45 * share)}, {style.label(grid.strategy, 0.3 * share)}"
    )
    axes.set_title(sheet.marked(title, caveats.marks(gaining=grid.strategy in workload.gaining(result.kernel))))
    axes.set(ylabel=shorten(grid.names[0], 24), xlabel=shorten(grid.names[1], 24))


def draw(device: DeviceResult, style: Style, candidates: Attempts) -> Iterator[Sheet]:
    grids = [
        grid
        for workload, result in distinct_kernels(device)
        for grid in _grids((workload, result), candidates.get((workload.name, result.kernel.index), ()))
    ]
    grids.sort(key=lambda grid: grid.kernel[0].searches[grid.strategy].kind != "source")  # the user's own come first
    for name, page in pages(f"grid_{device.slug}", grids[:MOST_GRIDS], 3 if style.narrow else 6):
        sheet = Sheet(name, f"Parameter grids. {device.title}", style, COLUMNS)
        sheet.notes.append("The best cell is outlined, and a blank one was not tried.")
        sheet.notes.append("Where more parameters vary, a cell holds their best." * any(g.projected for g in page))
        sheet.notes.append(f"The first {MOST_GRIDS} of {len(grids)} grids." * (len(grids) > MOST_GRIDS))
        across = min(len(page), 1 if style.narrow else 2)
        lines = 6 + 1.5 * min(max(len(grid.values(0)) for grid in page), 12)
        for axes, grid in zip(sheet.grid(len(page), across, max(lines, 11)), page, strict=True):
            _draw_panel(sheet, axes, grid, device.probe.unit == "time", 1 / across)
            named = (grid.kernel[0].name, grid.kernel[1].kernel.index, grid.strategy)
            sheet.rows += [
                (*named, grid.names[0], down, grid.names[1], over, each.config, each.status, *ends(each.cost))
                for (down, over), each in grid.cells.items()
            ]
        yield sheet
