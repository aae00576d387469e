"""Each kernel's speed-up over the default: every strategy's best, and the peer."""

from collections import defaultdict
from collections.abc import Iterator

from tinysweep.analysis import caveats, quantities
from tinysweep.analysis.figures import marks
from tinysweep.analysis.figures.selection import distinct_kernels, heaviest
from tinysweep.analysis.figures.sheet import Sheet, ends
from tinysweep.analysis.figures.style import FAINT, PEER, Style
from tinysweep.analysis.results import DeviceResult, KernelResult, WorkloadResult
from tinysweep.core import digits
from tinysweep.core.records import DEFAULT, Measurement
from tinysweep.core.stats import Interval

MOST_KERNELS = 24
PEER_KEY = "the peer"  # no strategy's name has a space
COLUMNS = "workload kernel strategy config status speedup_vs_default ci_low ci_high flags cut_short"


def _contenders(workload: WorkloadResult, result: KernelResult) -> dict[str, Measurement]:
    """Each strategy's best plain finalist, or a failed one where it has no other, and the peer."""
    finalists = defaultdict(list)
    for entry in result.timing.entries:
        if entry.measurement.arithmetic == "plain" and not workload.is_unfinished_beam(entry.strategy, result.kernel):
            finalists[entry.strategy].append(entry.measurement)
    best = {strategy: quantities.cheapest(each) or each[0] for strategy, each in finalists.items()}
    return best | ({PEER_KEY: result.timing.peer} if result.timing.peer else {})


def _verdict(sheet: Sheet, workload: WorkloadResult, result: KernelResult) -> str:
    gain = quantities.speedup(result.default, result.tuned)
    if gain is None:
        return f"default {marks.failure(result.default)}"
    found = caveats.marks(result.tuned, result.default, gaining=workload.was_gaining(result), tie=bool(result.ties))
    return sheet.marked(digits.times(gain.value), found)


def draw(device: DeviceResult, style: Style) -> Iterator[Sheet]:
    kernels = distinct_kernels(device)
    if not any(result.tuned for _, result in kernels):
        return
    sheet = Sheet(f"speedup_{device.slug}", f"Speed-up of each kernel. {device.title}", style, COLUMNS)
    for workload, result in kernels:
        for name, each in _contenders(workload, result).items():
            gain, cut_short = quantities.speedup(result.default, each), name in workload.cut_short(result.kernel)
            named = (workload.name, result.kernel.index, name, each.config)
            sheet.rows.append((*named, each.status, *ends(gain), " ".join(each.flags), cut_short))

    shown, left_out = heaviest(kernels, MOST_KERNELS)
    series: dict[str, list[tuple[int, Interval]]] = defaultdict(list)
    for row, (workload, result) in enumerate(shown):
        for name, each in _contenders(workload, result).items():
            if name != DEFAULT and (gain := quantities.speedup(result.default, each)):
                series[name].append((row, gain))
    (axes,) = sheet.stack([max(1.7 * len(shown), 3)])
    for place, (name, points) in enumerate(series.items()):
        look, shift = PEER if name == PEER_KEY else style.look(name), 0.6 * ((place + 0.5) / len(series) - 0.5)
        marks.draw_points(axes, look, [(row + shift, gain) for row, gain in points], "x")
        sheet.key_point(name, look)
    marks.shade_rows(axes, len(shown))
    axes.axvline(1, color=FAINT, linewidth=0.8)
    sheet.key_line(DEFAULT, FAINT, "-")
    reach = [1.0, *(end for points in series.values() for _, gain in points for end in gain if end)]
    marks.log_axis(axes, "x", reach, lambda value: f"{marks.plain(value)}×", 4 if style.narrow else 9)
    labels = [style.label(marks.kernel_label(*kernel)) for kernel in shown]
    marks.label_rows(axes, range(len(shown)), labels, -0.5, len(shown) - 0.5)
    for height, text in [(-0.5, "winner"), *enumerate(_verdict(sheet, *kernel) for kernel in shown)]:
        align = "bottom" if height < 0 else "center"
        axes.text(1.02, height, text, transform=axes.get_yaxis_transform(), va=align, size=style.small)
    axes.set_xlabel("Speed-up over the default" if device.probe.unit == "time" else "Default's instructions ÷ own")
    sheet.notes += [marks.INTERVALS * (device.probe.unit == "time"), left_out]
    sheet.notes += ["BEAM is shown only where it finished."] * any(
        each.is_unfinished_beam(name) for each in device.workloads for name in each.strategies
    )
    yield sheet
