"""A device's roofline from its probed ceilings, with an arrow from each default kernel to its winner."""

from collections.abc import Iterator, Sequence
from itertools import chain
from math import log10

import numpy as np
from matplotlib.axes import Axes
from matplotlib.typing import LineStyleType

from tinysweep.analysis import caveats, quantities
from tinysweep.analysis.figures import marks
from tinysweep.analysis.figures.naming import node_label
from tinysweep.analysis.figures.selection import COLD_KEY, Placed, before_and_after, distinct_kernels, heaviest
from tinysweep.analysis.figures.sheet import Sheet, ends
from tinysweep.analysis.figures.style import COLD, FAINT, INK, TUNED, Style
from tinysweep.analysis.results import DeviceResult, KernelResult, WorkloadResult
from tinysweep.core import digits
from tinysweep.core.records import DEFAULT, Probe
from tinysweep.core.stats import Interval

Spot = tuple[float, float]
CLEARANCE = 10.0  # points between a number and anything that it could be taken to belong to
SIDES = [reach * way for reach in (8, 16, 24) for way in (1, -1, 1j, 0.7 + 0.7j, -0.7 + 0.7j, 0.7 - 0.7j, -0.7 - 0.7j)]
COLUMNS = "workload kernel series flops_per_byte gflops ci_low ci_high gbps flags"


def _rate(result: KernelResult, series: str) -> Interval | None:
    return quantities.giga_rate(result.kernel.flops, before_and_after(result).get(series))


def _intensity(result: KernelResult) -> float:
    return result.kernel.flops / result.kernel.bytes


def _on_paper(axes: Axes, style: Style, spot: Spot) -> complex:
    """In points, roughly."""
    (left, right), (bottom, top) = axes.get_xlim(), axes.get_ylim()
    width, height = 72 * style.width * (0.8 if style.narrow else 0.52), 72 * style.line * 17
    return complex(width * log10(spot[0]) / log10(right / left), height * log10(spot[1]) / log10(top / bottom))


def _draw_ceilings(sheet: Sheet, axes: Axes, probe: Probe, peaks: dict[str, float]) -> list[complex]:
    """Returns places all along the lines and their labels, for the numbers to keep clear of."""
    (left, right), top = axes.get_xlim(), max(peaks.values())
    places: list[complex] = []

    def line(start: Spot, end: Spot, linestyle: LineStyleType = "-") -> None:
        axes.plot(*zip(start, end, strict=True), color=INK, linestyle=linestyle, linewidth=0.8)
        places.extend(_on_paper(axes, sheet.style, (x, y)) for x, y in np.geomspace(start, end, 100))

    slopes: dict[str, tuple[float | None, LineStyleType]]
    slopes = {"memory": (probe.bandwidth_gbps, "-"), "nearest cache": (probe.cache_gbps, ":")}
    for name, (gbps, linestyle) in slopes.items():
        if gbps and top / gbps > left:
            line((left, left * gbps), (top / gbps, top), linestyle)
            sheet.key_line(f"{name} {digits.significant(gbps)} GB/s", INK, linestyle)
        if gbps:
            sheet.rows.append((None, None, f"{name} ceiling", *[None] * 4, gbps, None))
    steepest = max(probe.cache_gbps or 0, probe.bandwidth_gbps or 0)
    for dtype, peak in peaks.items():
        start = max(left, peak / steepest if steepest else left)
        line((start, peak), (right, peak))
        text = f"{dtype} peak {digits.significant(peak)}"
        label = axes.annotate(text, (start, peak), (3, 2.5), textcoords="offset points", size=sheet.style.small)
        label.set_bbox(marks.BACKING)  # the slopes run through all but the highest peak's
        corner, length = _on_paper(axes, sheet.style, (start, peak)), 0.6 * sheet.style.small * len(text)
        places.extend(corner + complex(x, y) for x in range(0, round(length) + 6, 3) for y in (4, 8, 11))
        sheet.rows.append((None, None, f"{dtype} ceiling", None, peak, *[None] * 4))
    return places


def _room(place: complex, side: complex, taken: Sequence[complex], lines: Sequence[complex]) -> float:
    """How free a number would be at `place + side`, up to CLEARANCE. A line is thin, and needs half the gap."""
    others = [other for other in taken if other != place]
    leader = [place + side * reach / abs(side) for reach in range(8, round(abs(side)), 4)]
    thin = [*(place + side - spot for spot in lines), *(spot - other for spot in leader for other in others)]
    return min([CLEARANCE, *(abs(place + side - other) for other in others), *(2 * abs(gap) for gap in thin)])


def _number(axes: Axes, style: Style, spots: Sequence[Spot], others: Sequence[Spot], lines: Sequence[complex]) -> None:
    """Writes each spot's number at the nearest free place, with a line to the spot if that is not right beside it."""
    taken = [_on_paper(axes, style, spot) for spot in (*spots, *others)]
    for number, spot in enumerate(spots, 1):
        place = taken[number - 1]
        side = max(SIDES, key=lambda side: _room(place, side, taken, lines))
        taken.append(place + side)
        line = {"arrowstyle": "-", "color": FAINT, "linewidth": 0.3, "shrinkA": 0, "shrinkB": 2}
        leader = line if abs(side) > CLEARANCE else None
        text = axes.annotate(str(number), spot, (side.real, side.imag), textcoords="offset points", arrowprops=leader)
        text.set(ha="center", va="center", size=style.small, in_layout=False)


def _draw_kernels(sheet: Sheet, axes: Axes, shown: Sequence[Placed]) -> None:
    for series, look in ((DEFAULT, sheet.style.look(DEFAULT)), (COLD_KEY, COLD), ("tuned", TUNED)):
        rates = [(result, _rate(result, series)) for _, result in shown]
        if points := [(_intensity(result), rate) for result, rate in rates if rate]:
            marks.draw_points(axes, look, points, "y")
            sheet.key_point(series, look)
    arrow = {"arrowstyle": "-|>", "color": FAINT, "linewidth": 0.5, "shrinkA": 2, "shrinkB": 3, "mutation_scale": 6}
    for _, result in shown:
        before, after = _rate(result, DEFAULT), _rate(result, "tuned")
        if before and after and after.value > 1.3 * before.value:  # a shorter arrow is all head
            x = _intensity(result)
            axes.annotate("", (x, after.value), (x, before.value), arrowprops=arrow, zorder=2).set_in_layout(False)


def _label(style: Style, workload: WorkloadResult, result: KernelResult, among_others: bool) -> str:
    """It has no number of its own, since the point has one."""
    if workload.schedule.total_kernels == 1:
        return style.label(workload.name, 0.7 if style.narrow else 0.36)
    runs = sum(each.same_as == result.kernel.same_as for each in workload.schedule.kernels)
    start, end = (
        f"{style.label(workload.name, 0.3 if style.narrow else 0.15)}: " * among_others,
        f" (×{runs})" * (runs > 1),
    )
    room = int(style.characters * (0.82 if style.narrow else 0.4)) - len(start + end)
    return start + node_label(workload, result.kernel, max(room, 8)) + end


def draw(device: DeviceResult, style: Style) -> Iterator[Sheet]:
    probe = device.probe
    kernels = [
        (workload, result)
        for workload, result in distinct_kernels(device)
        if result.kernel.bytes and quantities.giga_rate(result.kernel.flops, result.tuned)
    ]
    if not kernels or not any(probe.peak_gflops.values()):
        return
    sheet = Sheet(f"roofline_{device.slug}", f"Roofline. {device.title}", style, COLUMNS)
    for workload, result in kernels:
        for series, each in before_and_after(result).items():
            if each and (rate := quantities.giga_rate(result.kernel.flops, each)):
                intensity = _intensity(result)
                named = (workload.name, result.kernel.index, series)
                sheet.rows.append((*named, intensity, *ends(rate), rate.value / intensity, " ".join(each.flags)))

    shown, left_out = heaviest(kernels, 12 if style.narrow else 20)
    dtypes = {"float32", *(probe.peak_name(result.kernel.dtype) for _, result in shown)}
    probed = {dtype: peak for dtype, peak in probe.peak_gflops.items() if peak}
    peaks = {dtype: peak for dtype, peak in probed.items() if dtype in dtypes} or probed
    axes, key = sheet.stack([17, 0.9 * len(shown)], 2) if style.narrow else sheet.beside(21, [1.4, 1])
    ridge = [max(peaks.values()) / probe.bandwidth_gbps] if probe.bandwidth_gbps else []
    intensities = [*(_intensity(result) for _, result in shown), *ridge]
    marks.log_axis(axes, "x", [min(intensities) / 1.5, max(intensities) * 1.5], most=4 if style.narrow else 7)
    in_order = (DEFAULT, COLD_KEY, "tuned")
    rates = [[rate.value for series in in_order if (rate := _rate(result, series))] for _, result in shown]
    marks.log_axis(axes, "y", [*chain(*rates), min(peaks.values()), 1.4 * max(peaks.values())])
    _draw_kernels(sheet, axes, shown)
    ceilings = _draw_ceilings(sheet, axes, probe, peaks)
    columns = [[(_intensity(result), rate) for rate in each] for (_, result), each in zip(shown, rates, strict=True)]
    obstacles = [spot for each in columns for spot in each[:-1]]
    _number(axes, style, [each[-1] for each in columns], obstacles, ceilings)
    axes.set(xlabel="Arithmetic intensity (FLOP per byte)", ylabel="GFLOPS")

    lines = []
    for number, (workload, result) in enumerate(shown, 1):
        found = caveats.marks(result.tuned, gaining=workload.was_gaining(result), tie=bool(result.ties))
        label = _label(style, workload, result, len({each.name for each, _ in shown}) > 1)
        lines.append(sheet.marked(f"{number}  {label}", found))
    key.set_axis_off()
    key.text(0, 1, "\n".join(lines), va="top", size=style.small, in_layout=False)
    sheet.notes += ["Each kernel is timed alone. Arrows lead from default to tuned.", marks.INTERVALS, left_out]
    yield sheet
