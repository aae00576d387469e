"""The best time so far against the time spent searching, for each strategy."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from tinysweep.analysis import caveats
from tinysweep.analysis.figures import marks
from tinysweep.analysis.figures.candidates import Attempt, Attempts
from tinysweep.analysis.figures.selection import Placed, distinct_kernels, heaviest
from tinysweep.analysis.figures.sheet import Sheet
from tinysweep.analysis.figures.style import FAINT, Style
from tinysweep.analysis.results import DeviceResult
from tinysweep.core.records import DEFAULT
from tinysweep.core.stats import Interval

COLUMNS = "workload kernel strategy config elapsed_s best_cost ci_low ci_high cut_short"
Step = tuple[float, Interval, str]


def _improvements(tried: Sequence[Attempt]) -> dict[str, list[Step]]:
    """For each strategy, the candidates that beat all its earlier ones."""
    steps: dict[str, list[Step]] = defaultdict(list)
    for each in sorted(tried, key=lambda each: each.elapsed_s or 0):
        if each.seen and each.elapsed_s is not None and each.strategy != DEFAULT:
            earlier = steps[each.strategy]
            if not earlier or each.seen.value < earlier[-1][1].value:
                earlier.append((each.elapsed_s, each.seen, each.config))
    return steps


def _draw_panel(sheet: Sheet, axes: Axes, kernel: Placed, tried: Sequence[Attempt], timed: bool) -> None:
    (workload, result), reach = kernel, []
    default = next((each.seen for each in tried if each.strategy == DEFAULT), None)
    for strategy, steps in _improvements(tried).items():
        look, end = sheet.style.look(strategy), max(each.elapsed_s or 0 for each in tried if each.strategy == strategy)
        seconds, costs = [step[0] for step in steps], [step[1].value for step in steps]
        axes.plot([*seconds, end], [*costs, costs[-1]], drawstyle="steps-post", color=look.colour)
        marks.draw_points(axes, look, [step[:2] for step in steps], "y", size=3.2)
        if strategy in workload.gaining(result.kernel):
            mark = sheet.marked("", caveats.GAINING)
            label = axes.annotate(mark, (end, costs[-1]), (3, 0), textcoords="offset points", va="center")
            label.set(color=look.colour, in_layout=False)  # in black, it would pass for a whisker
        sheet.key_point(strategy, look)
        # A first candidate far behind the default would flatten the rest, so it may lie above the axis.
        reach += [costs[-1], *(cost for cost in costs if not default or cost < 3 * default.value)]
    if default:
        axes.axhline(default.value, color=FAINT, linestyle="--", linewidth=0.8)
        sheet.key_line(DEFAULT, FAINT, "--")
        reach.append(default.value)
    marks.log_axis(axes, "y", reach, marks.short_duration if timed else marks.plain, most=4)
    axes.set_xlim(0, 1.06 * axes.get_xlim()[1])
    axes.xaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))


def draw(device: DeviceResult, style: Style, candidates: Attempts) -> Iterator[Sheet]:
    sheet = Sheet(f"search_{device.slug}", f"Best so far in each search. {device.title}", style, COLUMNS)
    searched = []
    for workload, result in distinct_kernels(device):
        found = _improvements(candidates.get((workload.name, result.kernel.index), ()))
        searched += [(workload, result)] * bool(found)
        for strategy, steps in found.items():
            named, cut_short = (workload.name, result.kernel.index, strategy), workload.cut_short(result.kernel)
            sheet.rows += [(*named, config, seconds, *cost, strategy in cut_short) for seconds, cost, config in steps]
    if not searched:
        return
    across, timed = min(len(searched), 1 if style.narrow else 3), device.probe.unit == "time"
    shown, left_out = heaviest(searched, 4 if style.narrow else 9)
    panels = sheet.grid(len(shown), across, 14 if len(shown) == across else 10.5)
    for place, (axes, (workload, result)) in enumerate(zip(panels, shown, strict=True)):
        _draw_panel(sheet, axes, (workload, result), candidates[workload.name, result.kernel.index], timed)
        axes.set_title(style.label(marks.kernel_label(workload, result), 0.7 / across))
        if place % across == 0:
            axes.set_ylabel("Best time" if timed else "Fewest instructions")
        if place + across >= len(shown):
            axes.set_xlabel("Search time (s)")
    sheet.notes += [f"As each search measured it. {marks.INTERVALS}" * timed, left_out]
    yield sheet
