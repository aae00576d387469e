"""The headline: each workload's speed relative to its peer, for default, BEAM and tuned, on each device."""

from collections.abc import Iterator, Mapping, Sequence

from matplotlib.axes import Axes

from tinysweep.analysis import caveats, quantities
from tinysweep.analysis.figures import marks
from tinysweep.analysis.figures.selection import contenders
from tinysweep.analysis.figures.sheet import Sheet, ends, pages
from tinysweep.analysis.figures.style import INK, Style
from tinysweep.analysis.results import DeviceResult
from tinysweep.core import digits

MOST_WORKLOADS = 12
COLUMNS = "device hardware workload series relative_to status speed ci_low ci_high flags cut_short"


def _draw_panel(sheet: Sheet, axes: Axes, device: DeviceResult, places: Mapping[str, float]) -> None:
    """A device with no peer at all, such as a simulator, is drawn relative to its default."""
    has_peer = any(quantities.cost(workload.timing.peer) for workload in device.workloads)
    workloads = {workload.name: workload for workload in device.workloads}
    bars = []
    for name, middle in places.items():
        workload = workloads.get(name)
        if workload is None:
            bars.append(marks.Bar(middle, None, None, "not run"))
            continue
        baseline = workload.timing.peer if has_peer else workload.default
        series = contenders(workload, sheet.style)
        for place, each in enumerate(series):
            speed = quantities.speedup(baseline, each.measurement)
            status, flags = (each.measurement.status, each.measurement.flags) if each.measurement else (None, ())
            named = (device.slug, device.probe.hardware, name, each.label, baseline.config if baseline else None)
            sheet.rows.append((*named, status, *ends(speed), " ".join(flags), each.cut_short))
            if quantities.cost(baseline):
                found = caveats.marks(each.measurement, baseline, gaining=each.gaining)
                text = sheet.marked(digits.times(speed.value), found) if speed else marks.failure(each.measurement)
                bars.append(marks.Bar(middle + place - (len(series) - 1) / 2, speed, each.look, text))
                sheet.key_bar(each.label, each.look)
        if not quantities.cost(baseline):
            gain = quantities.speedup(workload.timing.baseline, workload.timing.tuned)
            text = "no peer" if has_peer else f"default {marks.failure(baseline)}"
            text += f"; {digits.times(gain.value)} default" if gain else ""
            bars.append(marks.Bar(middle, None, None, text))
    marks.draw_bars(axes, sheet.style, bars, reach=1.0, tight=len(sheet.figure.axes) > 1)
    axes.axvline(1, color=INK, linestyle="--", linewidth=0.8)
    if has_peer:
        sheet.key_line("the peer", INK, "--")
    label = f"Speed relative to the {'peer' if has_peer else 'default'} (×)"
    axes.set_xlabel("Default's instructions ÷ own (×)" if device.probe.unit == "instructions" else label)


def _rows(group: Sequence[DeviceResult], names: Sequence[str], style: Style) -> tuple[dict[str, float], float]:
    """The middle of each workload's bars, the same in every panel, and the height of them all."""
    places, height = {}, 0.0
    for name in names:
        bars = max(len(contenders(each, style)) for device in group for each in device.workloads if each.name == name)
        places[name] = height + (bars + 0.7) / 2
        height += bars + 0.7
    return places, height


def draw(devices: Sequence[DeviceResult], style: Style) -> Iterator[Sheet]:
    measured = [device for device in devices if any(quantities.cost(each.timing.tuned) for each in device.workloads)]
    alike: dict[bool, list[DeviceResult]] = {}  # a run of whole models has no rows in common with one of kernels
    for device in measured:
        alike.setdefault(any(each.is_model for each in device.workloads), []).append(device)
    contents = [
        (group, names)
        for kind in alike.values()
        for _, group in pages("", kind, 1 if style.narrow else 3)
        for _, names in pages("", list({each.name: 0 for one in group for each in one.workloads}), MOST_WORKLOADS)
    ]
    for name, ((group, names),) in pages("headline", contents, 1):
        sheet = Sheet(name, "Speed of each workload; longer is faster", style, COLUMNS)
        if any(device.probe.unit == "time" for device in group):
            sheet.notes += ["The peer is the fastest vendor library or runtime that was tried.", marks.INTERVALS]
        places, height = _rows(group, names, style)
        titles = [style.wrap(device.title, (0.62 if style.narrow else 0.74) / len(group)) for device in group]
        overhead = 4.5 + max(title.count("\n") for title in titles)
        panels = sheet.beside(0.82 * height + overhead, [1] * len(group))
        for axes, device, title in zip(panels, group, titles, strict=True):
            _draw_panel(sheet, axes, device, places)
            labels = [style.label(each, 0.36 if style.narrow else 0.22) * (axes is panels[0]) for each in names]
            marks.label_rows(axes, list(places.values()), labels, 0, height)
            axes.set_title(title)
        yield sheet
