"""Where a tuned model's time goes: its plan's regions, with identical ones as one row."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from matplotlib.axes import Axes

from tinysweep.analysis import caveats, quantities
from tinysweep.analysis.figures import marks
from tinysweep.analysis.figures.naming import node_label
from tinysweep.analysis.figures.sheet import Sheet, ends, pages
from tinysweep.analysis.figures.style import COLD, TUNED, Style
from tinysweep.analysis.results import DeviceResult, KernelResult, WorkloadResult
from tinysweep.core.records import Measurement
from tinysweep.core.stats import Interval

MOST_ROWS = 10
COLUMNS = "workload region name source count config unit cost ci_low ci_high default_cost flags"
TOGETHER = "run together, less each run alone"
NOTE = (
    "Identical regions are one row, named by the first. Each was timed alone, so caches and overlapped launches make "
    "the whole differ from their sum: the last row is that difference."
)


class Alike(NamedTuple):
    first: KernelResult
    runs: int
    tuned: Interval | None  # of them all
    default: Interval | None


def _total(rows: Sequence[Measurement | None]) -> Interval | None:
    """A sum that lacks a kernel would flatter, so there is then none."""
    costs = [spent for row in rows if (spent := quantities.cost(row))]
    if len(costs) < len(rows):
        return None
    lows, highs = (each.low or each.value for each in costs), (each.high or each.value for each in costs)
    return Interval(sum(each.value for each in costs), sum(lows), sum(highs))


def _alike(workload: WorkloadResult) -> list[Alike]:
    """The costliest first, after those that have no winner."""
    groups: dict[int, list[tuple[KernelResult, list[KernelResult]]]] = {}
    for step in workload.plan:
        groups.setdefault(step[0].kernel.same_as, []).append(step)
    found = [
        Alike(own[0][0], len(own), _total([r.tuned for r, _ in own]), _total([k.default for _, ks in own for k in ks]))
        for own in groups.values()
    ]
    return sorted(found, key=lambda each: -each.tuned.value if each.tuned else -float("inf"))


def _rows(sheet: Sheet, workload: WorkloadResult, timed: bool) -> list[tuple[str, marks.Bar]]:
    """Each with its label. They add up to the time of the whole."""
    style, alike, whole = sheet.style, _alike(workload), quantities.cost(workload.timing.tuned)
    total, unit = sum(each.tuned.value for each in alike if each.tuned), "us" if timed else "instructions"

    def text(cost: float) -> str:
        return f"{marks.cost_text(cost, timed)}, {cost / (whole.value if whole else total):.0%}"

    rows: list[tuple[str, marks.Bar]] = []
    for first, runs, tuned, default in alike:
        kernel, row = first.kernel, first.tuned
        named = workload.name, kernel.index, kernel.name, kernel.source, runs, row.config if row else None
        sheet.rows.append((*named, unit, *ends(tuned), ends(default)[0], " ".join(row.flags) if row else ""))
        if len(rows) < MOST_ROWS:
            told = text(tuned.value) if tuned else marks.failure(first.default)
            told += f" (default {marks.cost_text(default.value, timed)})" if default and not style.narrow else ""
            label = f"{runs} × " * (runs > 1) + node_label(workload, kernel, int(0.98 * style.characters))
            found = caveats.marks(row, gaining=workload.was_gaining(first))
            rows.append((label, marks.Bar(0, tuned, TUNED, sheet.marked(told, found))))
    if rest := alike[MOST_ROWS:]:
        cost = sum(each.tuned.value for each in rest if each.tuned)
        label = f"{sum(each.runs for each in rest)} more, of {len(rest)} kind{'s' * (len(rest) > 1)}"
        rows.append((label, marks.Bar(0, Interval(cost, None, None), COLD, text(cost))))
    if timed and whole:
        gap = whole.value - total
        sheet.rows.append((workload.name, None, TOGETHER, *[None] * 3, unit, gap, *[None] * 4))
        told = f"{'−' if gap < 0 else '+'}{marks.cost_text(abs(gap), timed)}"
        rows.append((TOGETHER, marks.Bar(0, Interval(gap, None, None) if gap > 0 else None, COLD, told)))
    return rows


def _draw_panel(style: Style, axes: Axes, rows: Sequence[tuple[str, marks.Bar]], timed: bool) -> None:
    """A label stands above its bar, since a node's name needs the whole width."""
    groups = [("", [marks.Bar(0, None, None, label), bar._replace(place=0.95)]) for label, bar in rows]
    marks.draw_costs(axes, style, groups, timed, gap=0.2)
    axes.set(yticks=[], xlim=(0, axes.get_xlim()[1] * (1.1 if style.narrow else 1.3)))  # these texts are long


def draw(device: DeviceResult, style: Style) -> Iterator[Sheet]:
    models = [each for each in device.workloads if len(each.kernels) > 1 and any(k.tuned for k in each.kernels)]
    timed = device.probe.unit == "time"
    for name, page in pages(f"kernels_{device.slug}", models, 1 if style.narrow else 2):
        sheet = Sheet(name, f"Where the tuned time goes. {device.title}", style, COLUMNS)
        sheet.notes += [NOTE, marks.INTERVALS] * timed
        contents = [_rows(sheet, workload, timed) for workload in page]
        for axes, workload, rows in zip(sheet.stack([2 * len(each) for each in contents]), page, contents, strict=True):
            _draw_panel(style, axes, rows, timed)
            costs = (quantities.cost(each) for each in (workload.default, workload.timing.tuned))
            before, after = (marks.cost_text(cost.value, timed) if cost else "unknown" for cost in costs)
            axes.set_title(f"{style.label(workload.name, 0.35)}: {after} (default {before})")
        yield sheet
