"""What the thneed commands print."""

from collections.abc import Iterable, Sequence
from itertools import accumulate

from tinysweep.core.text import aligned
from tinysweep.thneed.header import Object, label
from tinysweep.thneed.player import Group, Played
from tinysweep.thneed.recording import Recording
from tinysweep.thneed.tuner import Tuned


def _table(heading: Sequence[str], rows: Iterable[Sequence[object]]) -> list[str]:
    return aligned([heading, *rows], indent="")


def _sizes(sizes: Sequence[int]) -> str:
    return "×".join(map(str, sizes))


def _group(group: Group) -> str:
    return "driver's" if group is None else _sizes(group)


def _stored(group: Sequence[int]) -> str:
    """The format has all ones stand for that."""
    return "none" if max(group) == 1 else _sizes(group)


def _us(time_us: float | None) -> str:
    return "" if time_us is None else f"{time_us:.1f}"


def _kind(each: Object) -> str:
    if not each.is_image:
        return "buffer"
    precision = "" if each.float32 is None else f" {each.dtype()}"
    return f"{each.arg_type} {_sizes(each.extent)}{precision}"


def describe(recording: Recording) -> str:
    header, objects = recording.header, recording.objects
    imaged = sum(any(objects[id].is_image for id in recording.taken_by(launch)) for launch in header.kernels)
    lines = [
        f"{len(header.kernels)} kernels, {imaged} of them on images; "
        f"{len(header.programs)} programs as source, {len(header.binaries)} as binaries",
        f"{len(objects)} objects of {sum(each.size for each in header.objects):,} bytes; "
        f"{len(recording.data)} hold {sum(map(len, recording.data.values())):,} bytes of weights",
    ]
    ports = [(f"input {port.name!r}", port.buffer_id, port.size) for port in header.inputs or ()]
    ports += [(f"output {place}", port.buffer_id, port.size) for place, port in enumerate(recording.outputs)]
    for name, id, size in ports:
        noted = f" of {recording.noted_types[id]}" if id in recording.noted_types else ""
        lines.append(f"{name}: {size:,} bytes{noted} in {label(id)}")
    if header.outputs is None:
        lines.append("the file lists no outputs, so they are what no kernel reads")
    launches = (
        (place, launch.name, _sizes(launch.grid), _stored(launch.group), launch.num_args)
        for place, launch in enumerate(header.kernels)
    )
    held = (
        (
            label(each.id).removeprefix("object "),
            _kind(each),
            f"{each.size:,}",
            "saved" if each.needs_load else f"on {label(buffer.id)}" if (buffer := recording.behind(each)) else "",
        )
        for each in header.objects
    )
    lines += ["", *_table(("kernel", "name", "global", "local", "arguments"), launches)]
    return "\n".join([*lines, "", *_table(("object", "kind", "bytes", "data"), held)])


def describe_play(played: Played, profile: bool) -> str:
    timed = zip(played.launches, played.groups, played.kernel_us, accumulate(played.kernel_us), strict=True)
    rows = (
        (place, launch.name, _sizes(launch.grid), _group(group), launch.num_args, _us(time_us), _us(sum_us))
        for place, (launch, group, time_us, sum_us) in enumerate(timed)
    )
    lines = _table(("kernel", "name", "global", "local", "arguments", "µs", "sum µs"), rows) if profile else []
    if played.bridge_us:
        lines.append(f"copies between images and the buffers behind them took {_us(played.bridge_us)} µs")
    times = f"submitted in {played.submit_us / 1e3:.2f} ms, total {played.total_us / 1e3:.2f} ms"
    return "\n".join([*played.notes, *lines, f"{len(played.launches)} kernels: {times}"])


def describe_tuning(rows: Sequence[Tuned]) -> str:
    def cells(place: int, row: Tuned) -> Sequence[object]:
        tried = f"{row.tried} tried" + ", cut short by --seconds" * row.cut_short
        times = map(_us, (row.time_us, row.before_us, row.driver_us, row.original_us))
        remark = f"left alone: {row.left_alone}" if row.left_alone else tried
        return place, row.launch.name, _sizes(row.launch.grid), _stored(row.launch.group), *times, remark

    heading = ("kernel", "name", "global", "local", "µs", "before", "driver's", "original search", "")
    lines = _table(heading, (cells(place, row) for place, row in enumerate(rows)))
    timed = [row for row in rows if row.time_us and row.driver_us and row.original_us]
    summary = f"{sum(not row.left_alone for row in rows)} of {len(rows)} launches tuned, and the outputs are unchanged"
    if total_us := sum(row.time_us or 0 for row in timed):
        driver_us, original_us = sum(row.driver_us or 0 for row in timed), sum(row.original_us or 0 for row in timed)
        summary += (
            f": {_us(total_us)} µs, {driver_us / total_us:.2f}× as fast as the driver's choice "
            f"and {original_us / total_us:.2f}× as fast as the original search"
        )
    return "\n".join([*lines, summary])
