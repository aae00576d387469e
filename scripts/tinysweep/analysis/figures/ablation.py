"""A workload's time as stock, and with each technique added in turn."""

from collections.abc import Iterator

from matplotlib.axes import Axes

from tinysweep.analysis import caveats, quantities
from tinysweep.analysis.figures import marks
from tinysweep.analysis.figures.sheet import Sheet, ends, pages
from tinysweep.analysis.figures.style import FAINT, PEER, TUNED, Look, Style
from tinysweep.analysis.printed import ABLATION
from tinysweep.analysis.results import DeviceResult, WorkloadResult
from tinysweep.core import digits

COLUMNS = "workload step status time_us ci_low ci_high gain replayed_us"
SERIES = {"time": Look(TUNED.colour, "o"), "the same with native replay": Look(PEER.colour, "o", hollow=True)}


def _draw_panel(sheet: Sheet, axes: Axes, workload: WorkloadResult) -> None:
    """The axis is logarithmic, so that a step's length is its gain."""
    style, steps = sheet.style, quantities.ablation_gains(workload)
    times = [(quantities.time_us(step.measurement), quantities.time_us(step.replayed)) for step, _ in steps]
    for (label, look), series in zip(SERIES.items(), zip(*times, strict=True), strict=True):
        if points := [(row, time) for row, time in enumerate(series) if time]:
            marks.draw_points(axes, look, points, "x", size=6 if look.hollow else 3.6, zorder=4 - look.hollow)
            sheet.key_point(label, look)
    path = [(time.value, row) for row, (time, _) in enumerate(times) if time]
    axes.plot([time for time, _ in path], [row for _, row in path], color=TUNED.colour, linewidth=0.6)
    across = axes.get_yaxis_transform()
    for row, ((step, gain), (time, replayed)) in enumerate(zip(steps, times, strict=True)):
        status = step.measurement.status if step.measurement else step.absent
        sheet.rows.append((workload.name, step.name, status, *ends(time), ends(gain)[0], ends(replayed)[0]))
        if time:
            text = digits.duration(time.value) + (f", {digits.times(gain.value)}" if gain else "")
            axes.text(1.03, row, sheet.marked(text, caveats.marks(step.measurement)), transform=across, va="center")
        else:
            text = step.absent or marks.failure(step.measurement)
            words = axes.text(0.98, row, text, transform=across, ha="right", va="center", color=FAINT, in_layout=False)
            words.set_bbox(marks.BACKING)
        axes.texts[-1].set_fontsize(style.small)
        sheet.notes += [f"{workload.name}, {step.name}: {step.note}."] * bool(step.note)
    marks.shade_rows(axes, len(steps))
    reach = [time.value for pair in times for time in pair if time] or [1.0]
    marks.log_axis(axes, "x", reach, marks.short_duration, 4 if style.narrow else 8)
    labels = [f"{'+ ' * bool(row)}{step.name}" for row, (step, _) in enumerate(steps)]
    marks.label_rows(axes, range(len(steps)), labels, -0.5, len(steps) - 0.5)
    axes.set_title(style.label(workload.name, 0.6))


def draw(device: DeviceResult, style: Style) -> Iterator[Sheet]:
    for name, page in pages(f"ablation_{device.slug}", [each for each in device.workloads if each.ablation], 4):
        title = f"Time with each technique added in turn, and its gain over the step before. {device.title}"
        sheet = Sheet(name, title, style, COLUMNS, notes=[ABLATION, marks.INTERVALS])
        heights = [1.15 * len(quantities.ablation_gains(each)) for each in page]
        for axes, workload in zip(sheet.stack(heights, 3.5), page, strict=True):
            _draw_panel(sheet, axes, workload)
        yield sheet
