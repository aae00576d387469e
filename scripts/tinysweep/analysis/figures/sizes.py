"""Throughput against size, for each workload that was given a list of sizes."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from matplotlib.axes import Axes
from matplotlib.ticker import FuncFormatter

from tinysweep.analysis import caveats, quantities
from tinysweep.analysis.figures import marks
from tinysweep.analysis.figures.selection import Contender, contenders
from tinysweep.analysis.figures.sheet import Sheet, ends, pages
from tinysweep.analysis.figures.style import FAINT, PEER, Look, Style
from tinysweep.analysis.results import DeviceResult, WorkloadResult
from tinysweep.core.records import Measurement
from tinysweep.core.stats import Interval

COLUMNS = "workload size series status unit throughput ci_low ci_high flags cut_short"


def _throughput(workload: WorkloadResult, measurement: Measurement | None) -> Interval | None:
    """GFLOPS, or on a simulator operations per instruction."""
    if count := quantities.instructions(measurement):
        return Interval(workload.flops / count, None, None)
    return quantities.giga_rate(workload.flops, measurement)


def _draw_panel(sheet: Sheet, axes: Axes, members: Sequence[WorkloadResult], unit: str) -> None:
    lines: dict[tuple[str, Look], list[tuple[float, Interval]]] = defaultdict(list)
    for workload in members:
        size, failures = workload.schedule.size or 0, []
        for each in (*contenders(workload, sheet.style), Contender("the peer", PEER, workload.timing.peer)):
            if each.measurement is None:
                continue
            rate, flags = _throughput(workload, each.measurement), " ".join(each.measurement.flags)
            named = (workload.schedule.series, size, each.label, each.measurement.status)
            sheet.rows.append((*named, unit, *ends(rate), flags, each.cut_short))
            if rate is None:
                failures.append(f"{sheet.style.label(each.label)} {marks.failure(each.measurement)}")
                continue
            lines[each.label, each.look].append((size, rate))
            if found := sheet.marked("", caveats.marks(each.measurement, gaining=each.gaining)):
                axes.annotate(found, (size, rate.value), (3, 2), textcoords="offset points", size=sheet.style.small)
        if failures:
            text = axes.text(size, 0.03, "\n".join(failures), rotation=90, ha="center", va="bottom", color=FAINT)
            text.set(transform=axes.get_xaxis_transform(), size=sheet.style.small, in_layout=False)
    for (label, look), points in lines.items():
        sizes, rates = [size for size, _ in points], [rate.value for _, rate in points]
        axes.plot(sizes, rates, color=look.colour, linestyle="--" if look is PEER else "-")
        marks.draw_points(axes, look, points, "y")
        sheet.key_point(label, look)
    ticks = [workload.schedule.size or 0 for workload in members]
    marks.log_axis(axes, "x", ticks)
    if len(ticks) <= 6:
        axes.set_xticks(ticks)
    axes.yaxis.set_major_formatter(FuncFormatter(lambda value, _: marks.plain(value)))
    axes.set_ylim(0, 1.05 * axes.get_ylim()[1])
    axes.grid(axis="y")
    axes.set(xlabel="Size", ylabel=unit)


def draw(device: DeviceResult, style: Style) -> Iterator[Sheet]:
    families = defaultdict(list)
    for workload in sorted(device.workloads, key=lambda each: each.schedule.size or 0):
        if workload.schedule.series and workload.schedule.size:
            families[workload.schedule.series].append(workload)
    drawn = [
        (series, members)
        for series, members in families.items()
        if len(members) > 1 and any(_throughput(each, each.timing.tuned) for each in members)
    ]
    timed = device.probe.unit == "time"
    for name, page in pages(f"sizes_{device.slug}", drawn, 4):
        sheet = Sheet(name, f"Throughput against size. {device.title}", style, COLUMNS, notes=[marks.INTERVALS * timed])
        across = 1 if style.narrow else 2
        for axes, (series, members) in zip(sheet.grid(len(page), across, 15), page, strict=True):
            _draw_panel(sheet, axes, members, "GFLOPS" if timed else "Operations per instruction")
            axes.set_title(style.label(series, 0.7 / across))
        yield sheet
