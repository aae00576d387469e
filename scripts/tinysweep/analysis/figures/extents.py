"""How a model's speed goes with its one extent: a decoder's position, or a sequence's length."""

from collections.abc import Callable, Iterator, Sequence

from matplotlib.axes import Axes
from matplotlib.ticker import FuncFormatter, MaxNLocator

from tinysweep.analysis import caveats, quantities
from tinysweep.analysis.figures import marks
from tinysweep.analysis.figures.sheet import Sheet, ends, pages
from tinysweep.analysis.figures.style import PEER, TUNED, Style
from tinysweep.analysis.results import DeviceResult, WorkloadResult
from tinysweep.core.records import Measurement

POSITIONS = "The model is checked whole at one position, and its kernels at both ends of the context too."
LENGTHS = "A call is padded to the end of its stretch, and takes that length's time. The peer was timed at those ends."


def _marked(sheet: Sheet, axes: Axes, row: Measurement | None, spot: tuple[float, float]) -> None:
    if found := sheet.marked("", caveats.marks(row)):
        axes.annotate(found, spot, (3, 2), textcoords="offset points", size=sheet.style.small)


def _draw_positions(sheet: Sheet, axes: Axes, _: DeviceResult, workload: WorkloadResult) -> None:
    points = []
    for position, row in sorted(workload.timing.by_position.items()):
        rate = quantities.giga_rate(10**9 * (workload.schedule.tokens or 1), row)
        sheet.rows.append((workload.name, position, row.status, *ends(rate), " ".join(row.flags)))
        if rate:
            points.append((position, rate))
            _marked(sheet, axes, row, (position, rate.value))
    axes.plot([position for position, _ in points], [rate.value for _, rate in points], color=TUNED.colour)
    marks.draw_points(axes, TUNED, points, "y")
    axes.set(xlabel="Position (tokens in the cache)", ylabel="Tokens a second", ylim=(0, 1.1 * axes.get_ylim()[1]))
    axes.xaxis.set_major_locator(MaxNLocator(5, integer=True))
    axes.yaxis.set_major_formatter(FuncFormatter(lambda value, _: marks.plain(value)))
    axes.grid(axis="y")


def _stretches(device: DeviceResult, workload: WorkloadResult) -> list[tuple[int, WorkloadResult]]:
    """Each with its greatest length, the shortest first."""
    parts = (each for each in device.workloads if each.schedule.series == workload.name)
    found = [(stretch[1], each) for each in parts if (stretch := each.schedule.definition.get("stretch"))]
    return [*sorted(found, key=lambda pair: pair[0]), (workload.schedule.definition["ranged"][2], workload)]


def _draw_lengths(sheet: Sheet, axes: Axes, device: DeviceResult, workload: WorkloadResult) -> None:
    stretches, reach = _stretches(device, workload), []
    for label, look in (("tuned", TUNED), ("the peer", PEER)):
        points = []
        for length, each in stretches:
            row = each.timing.tuned if look is TUNED else each.timing.peer
            time = quantities.time_us(row)
            if row:
                sheet.rows.append((workload.name, length, label, row.config, row.status, *ends(time)))
            if time:
                points.append((length, time))
                _marked(sheet, axes, row, (length, time.value))
        if points:
            lengths, times = [length for length, _ in points], [time.value for _, time in points]
            shape = {"drawstyle": "steps-pre"} if look is TUNED else {"linestyle": "--"}
            axes.plot(lengths, times, color=look.colour)[0].set(**shape)
            marks.draw_points(axes, look, points, "y")
            sheet.key_point(label, look)
            reach += times
    marks.log_axis(axes, "x", ticks := [length for length, _ in stretches])
    axes.set_xticks(ticks[:: -(-len(ticks) // 7)])
    marks.log_axis(axes, "y", reach, marks.short_duration, most=5)
    axes.set(xlabel=sheet.style.label(workload.schedule.definition["ranged"][0]), ylabel="Time")


def _sheets(
    device: DeviceResult,
    shown: Sequence[WorkloadResult],
    kind: str,
    start: Callable[[str], Sheet],
    draw_panel: Callable[[Sheet, Axes, DeviceResult, WorkloadResult], None],
) -> Iterator[Sheet]:
    for name, page in pages(f"{kind}_{device.slug}", shown, 4):
        sheet = start(name)
        across = 1 if sheet.style.narrow else 2
        for axes, workload in zip(sheet.grid(len(page), across, 14), page, strict=True):
            draw_panel(sheet, axes, device, workload)
            axes.set_title(sheet.style.label(workload.name, 0.7 / across))
        yield sheet


def draw(device: DeviceResult, style: Style) -> Iterator[Sheet]:
    def positions(name: str) -> Sheet:
        columns = "workload position status tokens_per_s ci_low ci_high flags"
        return Sheet(
            name, f"Decoding against position. {device.title}", style, columns, notes=[POSITIONS, marks.INTERVALS]
        )

    def lengths(name: str) -> Sheet:
        columns = "workload length series config status time_us ci_low ci_high"
        return Sheet(name, f"Time against length. {device.title}", style, columns, notes=[LENGTHS, marks.INTERVALS])

    timed = [each for each in device.workloads if quantities.time_us(each.timing.tuned)]
    ranged = [each for each in timed if each.is_model and each.schedule.definition.get("ranged")]
    yield from _sheets(
        device, [each for each in timed if each.timing.by_position], "positions", positions, _draw_positions
    )
    yield from _sheets(device, [w for w in ranged if len(_stretches(device, w)) > 1], "lengths", lengths, _draw_lengths)
