"""Where a model's time goes, kernel by kernel, before and after tuning."""

from collections.abc import Iterator, Sequence

from matplotlib.axes import Axes

from tinysweep.analysis import caveats, quantities
from tinysweep.analysis.figures import marks
from tinysweep.analysis.figures.selection import COLD_KEY, before_and_after, heaviest
from tinysweep.analysis.figures.sheet import Sheet, ends, pages
from tinysweep.analysis.figures.style import COLD, TUNED, Style
from tinysweep.analysis.results import DeviceResult, KernelResult, WorkloadResult
from tinysweep.core.records import DEFAULT
from tinysweep.core.stats import Interval

MOST_KERNELS = 10
COLUMNS = "workload kernel kernel_name series config status unit cost ci_low ci_high flags"


def _total(results: Sequence[KernelResult], series: str) -> Interval | None:
    """A sum that lacks a kernel would flatter, so there is then none."""
    costs = [spent for result in results if (spent := quantities.cost(before_and_after(result)[series]))]
    if len(costs) < len(results):
        return None
    lows, highs = (each.low or each.value for each in costs), (each.high or each.value for each in costs)
    return Interval(sum(each.value for each in costs), sum(lows), sum(highs))


def _draw_panel(sheet: Sheet, axes: Axes, device: DeviceResult, workload: WorkloadResult) -> None:
    style, timed = sheet.style, device.probe.unit == "time"
    looks = {DEFAULT: style.look(DEFAULT), "tuned": TUNED, COLD_KEY: COLD}
    shown = _shown(workload)
    indices = {result.kernel.index for result in shown}
    rest = [result for result in workload.kernels if result.kernel.index not in indices]
    groups = []
    for result in shown:
        cut_short, tie, bars = bool(workload.cut_short(result.kernel)), bool(result.ties), []
        for place, (series, each) in enumerate(before_and_after(result).items()):
            found = caveats.marks(each, cut_short=cut_short and series == "tuned", tie=tie and series == "tuned")
            spent = quantities.cost(each)
            text = sheet.marked(marks.cost_text(spent.value, timed), found) if spent else marks.failure(each)
            bars.append(marks.Bar(place, spent, looks[series], text))
            sheet.key_bar(series, looks[series])
        groups.append((style.label(f"#{result.kernel.index} {result.kernel.name}"), bars))
    if rest:
        totals = {looks[series]: _total(rest, series) for series in (DEFAULT, "tuned")}
        bars = [
            marks.Bar(place, total, look, marks.cost_text(total.value, timed) if total else "not all measured")
            for place, (look, total) in enumerate(totals.items())
        ]
        groups.append((f"the other {len(rest)}", bars))
    marks.draw_costs(axes, style, groups, timed)
    sums = [_total(workload.kernels, series) for series in (DEFAULT, "tuned")]
    before, after = (marks.cost_text(total.value, timed) if total else "unknown" for total in sums)
    gap = "\n" if style.narrow else " "
    axes.set_title(f"{style.label(workload.name, 0.4)}:{gap}{before} → {after}, summed")


def _shown(workload: WorkloadResult) -> list[KernelResult]:
    return [result for _, result in heaviest([(workload, result) for result in workload.kernels], MOST_KERNELS)[0]]


def draw(device: DeviceResult, style: Style) -> Iterator[Sheet]:
    models = [each for each in device.workloads if len(each.kernels) > 1 and any(k.tuned for k in each.kernels)]
    unit = "us" if device.probe.unit == "time" else "instructions"
    for name, page in pages(f"kernels_{device.slug}", models, 2):
        sheet = Sheet(name, f"Each kernel before and after tuning. {device.title}", style, COLUMNS)
        sheet.notes.append(marks.INTERVALS * (unit == "us"))
        heights = [sum(len(before_and_after(result)) + 0.5 for result in _shown(each)) * 0.85 + 2 for each in page]
        for axes, workload in zip(sheet.stack(heights), page, strict=True):
            _draw_panel(sheet, axes, device, workload)
            sheet.rows += [
                (
                    *(workload.name, result.kernel.index, result.kernel.name, series, each.config, each.status),
                    *(unit, *ends(quantities.cost(each)), " ".join(each.flags)),
                )
                for result in workload.kernels
                for series, each in before_and_after(result).items()
                if each
            ]
        yield sheet
