"""What the figures are drawn from: bars and points with their intervals, and axes with plain numbers."""

from collections.abc import Callable, Sequence
from math import log10
from typing import Literal, NamedTuple

from matplotlib.axes import Axes
from matplotlib.ticker import FixedLocator, FuncFormatter, LogLocator, MaxNLocator, NullLocator

from tinysweep.analysis.figures.style import FAINT, INK, Look, Style
from tinysweep.analysis.results import KernelResult, WorkloadResult
from tinysweep.core import digits
from tinysweep.core.records import Measurement
from tinysweep.core.stats import Interval

BACKING = {"facecolor": "white", "edgecolor": "none", "pad": 0.4}  # for text that a line may cross
INTERVALS = "Whiskers are 95% intervals."


class Bar(NamedTuple):
    place: float  # down the page, in lines of text
    length: Interval | None  # None leaves only the text: what was not measured is never drawn as zero
    look: Look | None
    text: str


def failure(measurement: Measurement | None) -> str:
    """What stands where a mark would have been."""
    if measurement is None or measurement.status == "ok":
        return "not measured"
    return {"timeout": "timed out"}.get(measurement.status, measurement.status.replace("_", " "))


def kernel_label(workload: WorkloadResult, result: KernelResult) -> str:
    return workload.name if workload.schedule.total_kernels == 1 else f"{workload.name} #{result.kernel.index}"


def plain(number: float) -> str:
    if number >= 1e6:
        return f"{number / 1e9:g}G" if number >= 1e9 else f"{number / 1e6:g}M"
    return f"{number:,.0f}" if number >= 1000 else f"{number:g}"


def short_duration(microseconds: float) -> str:
    unit, scale = digits.time_unit(microseconds * 1.0001)
    return f"{plain(microseconds / scale)} {unit}"


def cost_text(cost: float, timed: bool) -> str:
    return digits.duration(cost) if timed else f"{cost:,.0f}"


def shade_rows(axes: Axes, count: int) -> None:
    for row in range(1, count, 2):
        axes.axhspan(row - 0.5, row + 0.5, color="#f4f4f4", linewidth=0, zorder=0)


def label_rows(axes: Axes, places: Sequence[float], labels: Sequence[str], first: float, last: float) -> None:
    axes.set_yticks(places, labels)
    axes.set_ylim(last, first)
    axes.tick_params(axis="y", length=0)


def draw_bars(axes: Axes, style: Style, bars: Sequence[Bar], reach: float = 0.0, tight: bool = False) -> None:
    """Horizontal bars from zero, each with its text at its end. The axis goes at least as far as `reach`."""
    drawn = [(bar, bar.length) for bar in bars if bar.length]
    longest = max((length.value for _, length in drawn), default=1.0)
    room = 1.45 if style.narrow else 1.3 if tight else 1.15  # for the texts
    # One wild interval must not squeeze every bar, so a whisker may run off the axis.
    tips = [min(bar.length.high or bar.length.value, 1.5 * longest) if bar.length else 0.0 for bar in bars]
    axes.set_xlim(0, max(max(tips, default=0) * room, reach * 1.04) or 1)
    if drawn:
        places, lengths = [bar.place for bar, _ in drawn], [length.value for _, length in drawn]
        colours = [bar.look.colour if bar.look else FAINT for bar, _ in drawn]
        axes.barh(places, lengths, 0.84, color=colours, edgecolor=INK, linewidth=0.4)
    spans = [(bar.place, length.low, min(length.high, 1.5 * longest)) for bar, length in drawn if length.high]
    if spans:
        rows, lows, highs = zip(*spans, strict=True)
        axes.hlines(rows, lows, highs, color="white", linewidth=1.5)  # so that it shows on a dark bar
        axes.hlines(rows, lows, highs, color=INK, linewidth=0.7)
    for bar, tip in zip(bars, tips, strict=True):
        text = axes.annotate(bar.text, (tip, bar.place), (3, 0), textcoords="offset points", va="center_baseline")
        text.set(size=style.small, color=INK if bar.length else FAINT, in_layout=False)
        text.set_bbox(BACKING)
    axes.xaxis.set_major_locator(MaxNLocator(4 if style.narrow or tight else 7, steps=[1, 2, 2.5, 5, 10]))
    axes.xaxis.set_major_formatter(FuncFormatter(lambda value, _: plain(value)))
    axes.grid(axis="x")


def draw_costs(
    axes: Axes, style: Style, groups: Sequence[tuple[str, Sequence[Bar]]], timed: bool, gap: float = 0.5
) -> None:
    """Labelled groups of bars, each placed within its group, in the unit that suits the longest."""
    longest = max((bar.length.value for _, group in groups for bar in group if bar.length), default=1.0)
    unit, scale = digits.time_unit(longest) if timed else ("", 1.0)
    bars, places, place = [], [], 0.0
    for _, group in groups:
        places.append(place + (len(group) - 1) / 2)
        for bar in group:
            length = bar.length and Interval(bar.length.value / scale, *(end and end / scale for end in bar.length[1:]))
            bars.append(Bar(place + bar.place, length, bar.look, bar.text))
        place += len(group) + gap
    draw_bars(axes, style, bars)
    label_rows(axes, places, [label for label, _ in groups], -0.8, place - gap - 0.2)
    axes.set_xlabel(f"Time ({unit})" if timed else "Instructions")


def draw_points(
    axes: Axes,
    look: Look,
    points: Sequence[tuple[float, Interval]],
    along: Literal["x", "y"],
    size: float = 4.2,
    zorder: int = 4,
) -> None:
    """Estimates along one axis, each at a place on the other."""
    places, values = [place for place, _ in points], [estimate.value for _, estimate in points]
    lows, highs = [each.low or each.value for _, each in points], [each.high or each.value for _, each in points]
    (axes.hlines if along == "x" else axes.vlines)(places, lows, highs, color=INK, linewidth=0.6, zorder=3)
    (line,) = axes.plot(*((values, places) if along == "x" else (places, values)), zorder=zorder, **look.point)
    line.set(markersize=size * (1.6 if look.marker == "*" else 1), markeredgewidth=0.6 if look.hollow else 0.3)


def log_axis(
    axes: Axes, which: Literal["x", "y"], values: Sequence[float], text: Callable[[float], str] = plain, most: int = 7
) -> None:
    """A logarithmic axis round the values, with at most `most` ticks, written without exponents."""
    low, high = min(values), max(values)
    pad = max((high / low) ** 0.05, 1.15)
    low, high = low / pad, high * pad
    axes.set(**{f"{which}scale": "log", f"{which}lim": (low, high)})
    decades = log10(high / low)
    if decades < 0.7:
        ticks = MaxNLocator(min(most, 4), steps=[1, 2, 5, 10]).tick_values(low, high)
    else:
        steps = (1.0, 2.0, 5.0) if decades * 3 <= most else (1.0, 3.0) if decades * 2 <= most else (1.0,)
        ticks = LogLocator(subs=steps, numticks=100).tick_values(low, high)
    inside = [tick for tick in ticks if low <= tick <= high]
    axis = axes.xaxis if which == "x" else axes.yaxis
    axis.set_major_locator(FixedLocator(inside[:: -(-len(inside) // most) or 1]))
    axis.set_major_formatter(FuncFormatter(lambda value, _: text(value)))
    axis.set_minor_locator(NullLocator())
    axes.grid(axis=which)
