"""The matmul ladder: from the default to the fastest kernel, with the peer and the probed peak as lines."""

from collections.abc import Iterator

from matplotlib.axes import Axes

from tinysweep.analysis import caveats, quantities
from tinysweep.analysis.figures import marks
from tinysweep.analysis.figures.candidates import Ladders, Rung
from tinysweep.analysis.figures.sheet import Sheet, ends, pages
from tinysweep.analysis.figures.style import FAINT, INK, Style
from tinysweep.analysis.results import DeviceResult, WorkloadResult
from tinysweep.core import digits

FAR = 2.5  # a peak this far beyond every bar is named but not drawn, since it would squeeze them
COLUMNS = "workload strategy config status gflops ci_low ci_high arithmetic flags cut_short"


def _draw_panel(sheet: Sheet, axes: Axes, device: DeviceResult, workload: WorkloadResult, rungs: list[Rung]) -> None:
    style, result = sheet.style, workload.kernels[0]
    unfinished = {rung.strategy for rung in rungs if workload.is_unfinished_beam(rung.strategy)}
    sheet.notes += [f"{name} did not finish on {workload.name}, and is left out." for name in sorted(unfinished)]
    rungs = [rung for rung in rungs if rung.strategy not in unfinished]
    rungs = sorted(rungs, key=lambda rung: (quantities.giga_rate(1, rung.measurement) or (0.0,))[0])  # failures first
    bars = []
    for place, rung in enumerate(rungs):
        row, cut_short = rung.measurement, rung.strategy in workload.cut_short()
        rate = quantities.giga_rate(workload.flops, row)
        found = caveats.marks(row, gaining=rung.strategy in workload.gaining(result.kernel))
        text = sheet.marked(digits.significant(rate.value) if rate else marks.failure(row), found)
        bars.append(marks.Bar(place, rate, style.look(rung.strategy), text))
        sheet.key_bar(rung.strategy, style.look(rung.strategy))
        named = (workload.name, rung.strategy, row.config, row.status)
        sheet.rows.append((*named, *ends(rate), row.arithmetic, " ".join(row.flags), cut_short))

    facts, reach = [], 0.0
    peer = result.timing.peer or workload.timing.peer
    if peer and (rate := quantities.giga_rate(workload.flops, peer)):
        reach = rate.value
        axes.axvline(rate.value, color=INK, linestyle="--", linewidth=0.8)
        axes.axvspan(rate.low or rate.value, rate.high or rate.value, color=INK, alpha=0.1, linewidth=0)
        sheet.key_line("the peer", INK, "--")
        sheet.notes.append("The grey band is the peer's interval.")
        named = (workload.name, "the peer", peer.config, peer.status)
        sheet.rows.append((*named, *rate, peer.arithmetic, " ".join(peer.flags), None))
        facts.append(sheet.marked(f"{style.label(peer.config)} {digits.significant(rate.value)}", caveats.marks(peer)))
    if peak := quantities.peak_gflops(device.probe, result.kernel):
        near = peak <= FAR * max([reach, *(bar.length.value for bar in bars if bar.length)])
        if near:
            reach = max(reach, peak)
            axes.axvline(peak, color=FAINT, linestyle=":", linewidth=1)
            sheet.key_line("probed peak", FAINT, ":")
        sheet.rows.append((workload.name, "probed peak", result.kernel.dtype, None, peak, *[None] * 5))
        facts.append(f"peak {digits.significant(peak)}" + " (off the scale)" * (not near))
        if any(rung.measurement.arithmetic != "plain" and rung.measurement.time_us for rung in rungs):
            sheet.notes.append("Relaxed arithmetic does fewer or cheaper operations, so the peak does not bound it.")
    marks.draw_bars(axes, style, bars, reach)
    marks.label_rows(axes, range(len(rungs)), [style.label(rung.label) for rung in rungs], -0.7, len(rungs) - 0.3)
    title = style.label(workload.name, 0.5) + (f": {', '.join(facts)}" if facts else "")
    axes.set_title(style.wrap(title, 0.62 if style.narrow else 0.8))
    axes.set_xlabel("GFLOPS")


def _matmuls(device: DeviceResult) -> list[WorkloadResult]:
    """Of a workload with several sizes, only the largest."""
    found = [each for each in device.workloads if each.schedule.kind == "matmul" and len(each.kernels) == 1]
    by_size = sorted(found, key=lambda each: each.schedule.size or 0)
    largest = {each.schedule.series: each.name for each in by_size}
    return [each for each in found if each.schedule.series is None or each.name == largest[each.schedule.series]]


def draw(device: DeviceResult, style: Style, ladders: Ladders) -> Iterator[Sheet]:
    if device.probe.unit != "time":
        return
    shown = [(workload, rungs) for workload in _matmuls(device) if (rungs := ladders.get(workload.name))]
    for name, page in pages(f"matmul_{device.slug}", shown, 4):
        sheet = Sheet(name, f"Matrix multiplication. {device.title}", style, COLUMNS, notes=[marks.INTERVALS])
        panels = sheet.stack([1.15 * len(rungs) + 0.5 for _, rungs in page], 6 if style.narrow else 4.5)
        for axes, (workload, rungs) in zip(panels, page, strict=True):
            _draw_panel(sheet, axes, device, workload, rungs)
        yield sheet
