"""One workload on several devices, such as buffers against images, on one axis of time."""

from collections.abc import Iterator, Sequence

from matplotlib.axes import Axes

from tinysweep.analysis import caveats, quantities
from tinysweep.analysis.figures import marks
from tinysweep.analysis.figures.sheet import Sheet, ends, pages
from tinysweep.analysis.figures.style import TUNED, Style
from tinysweep.analysis.results import DeviceResult, WorkloadResult
from tinysweep.core import digits
from tinysweep.core.records import DEFAULT

MOST_WORKLOADS = 4
COLUMNS = "workload device hardware series status time_us ci_low ci_high image_launches bridge_us flags cut_short"
BRIDGES = "Copies between images and their buffers, which a phone would not make, are left out."
Runs = Sequence[tuple[DeviceResult, WorkloadResult]]


def _draw_panel(sheet: Sheet, axes: Axes, runs: Runs) -> None:
    style, groups = sheet.style, []
    for device, workload in runs:
        bars = []
        for offset, (name, each) in enumerate({DEFAULT: workload.default, "tuned": workload.timing.tuned}.items()):
            time, look = quantities.time_us(each), TUNED if offset else style.look(DEFAULT)
            cut_short = bool(offset and workload.cut_short())
            text = marks.failure(each)
            if time:
                text = sheet.marked(
                    digits.duration(time.value), caveats.marks(each, gaining=bool(offset) and workload.was_gaining())
                )
            bars.append(marks.Bar(offset, time, look, text))
            sheet.key_bar(name, look)
            if each:
                named = workload.name, device.slug, device.probe.hardware, name, each.status
                sheet.rows.append(
                    (*named, *ends(time), each.image_launches, each.bridge_us, " ".join(each.flags), cut_short)
                )
                sheet.notes += [BRIDGES] * bool(each.bridge_us)
        groups.append((f"{style.label(device.slug, 0.3)}\n{style.label(device.probe.hardware, 0.3)}", bars))
    marks.draw_costs(axes, style, groups, timed=True)
    axes.set_title(style.label(runs[0][1].name, 0.6))


def draw(devices: Sequence[DeviceResult], style: Style) -> Iterator[Sheet]:
    """Runs are set side by side only where they time the same work: not a choice of its kernels, or a namesake."""
    by_work: dict[object, list[tuple[DeviceResult, WorkloadResult]]] = {}
    for device in (device for device in devices if device.probe.unit == "time"):
        for workload in device.workloads:
            if len(workload.kernels) == workload.schedule.total_kernels:
                work = device.machine, workload.name  # another machine's config may define the name otherwise
                by_work.setdefault(work, []).append((device, workload))
    compared = [
        runs
        for runs in by_work.values()
        if len(runs) > 1 and any(quantities.time_us(workload.timing.tuned) for _, workload in runs)
    ]
    for name, page in pages("devices", compared, MOST_WORKLOADS):
        sheet = Sheet(name, "Each workload's time on each device; shorter is faster", style, COLUMNS)
        sheet.notes.append(marks.INTERVALS)
        for axes, runs in zip(sheet.stack([2.5 * len(runs) + 0.5 for runs in page]), page, strict=True):
            _draw_panel(sheet, axes, runs)
        yield sheet
