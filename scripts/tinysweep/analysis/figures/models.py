"""Whole models against the best runtime on their source: a bar from the peer's speed, to the right or to the left."""

from collections.abc import Iterator, Sequence

from matplotlib.axes import Axes

from tinysweep.analysis import caveats, quantities
from tinysweep.analysis.figures import marks
from tinysweep.analysis.figures.sheet import Sheet, ends, pages
from tinysweep.analysis.figures.style import FAINT, INK, TUNED, Look, Style
from tinysweep.analysis.printed import SOURCE_PEER
from tinysweep.analysis.results import DeviceResult, WorkloadResult
from tinysweep.core import digits

COLUMNS = "device hardware workload status peer speed ci_low ci_high outcome flags"
LOOKS = {"faster": TUNED, "level": Look("#c8c8c8", "o"), "slower": Look("#d55e00", "o")}
MOST_MODELS = 30


def _draw_panel(sheet: Sheet, axes: Axes, device: DeviceResult, models: Sequence[WorkloadResult]) -> None:
    style, across = sheet.style, axes.get_yaxis_transform()
    for row, model in enumerate(models):
        tuned, peer = model.timing.tuned, model.timing.peer
        speed, outcome = quantities.speedup(peer, tuned), quantities.outcome(device.probe, model)
        named = device.slug, device.probe.hardware, model.name, tuned.status if tuned else None
        flags = " ".join(tuned.flags) if tuned else ""
        sheet.rows.append((*named, peer.config if peer else None, *ends(speed), outcome, flags))
        text = "no peer" if quantities.time_us(tuned) else marks.failure(tuned)
        if speed and peer:
            axes.barh(row, speed.value - 1, 0.7, left=1, color=LOOKS[outcome].colour, edgecolor=INK, linewidth=0.4)
            for colour, width in (("white", 1.5), (INK, 0.7)):
                axes.hlines(row, speed.low or speed.value, speed.high or speed.value, color=colour, linewidth=width)
            sheet.key_bar(outcome, LOOKS[outcome])
            found = caveats.without_noise(caveats.marks(tuned, peer, gaining=model.was_gaining()))
            text = sheet.marked(digits.times(speed.value), found)
            text += f"  {style.label(peer.config, 0.3)}" * (not style.narrow)
            sheet.notes += [f"{model.name} on {device.slug}: {peer.config}."] * style.narrow
        axes.text(1.02, row, text, transform=across, va="center", size=style.small, color=INK if speed else FAINT)
    axes.axvline(1, color=INK, linewidth=0.8)
    marks.shade_rows(axes, len(models))
    marks.label_rows(axes, range(len(models)), [style.label(each.name) for each in models], -0.5, len(models) - 0.5)
    axes.set_title(style.label(device.slug if style.narrow else device.title, 0.75))


def draw(devices: Sequence[DeviceResult], style: Style) -> Iterator[Sheet]:
    timed = [device for device in devices if device.probe.unit == "time"]
    every = [(device, each) for device in timed for each in device.workloads if each.is_model]
    for name, page in pages("models", every, MOST_MODELS):
        panels = [(device, own) for device in timed if (own := [each for on, each in page if on is device])]
        speeds = [s.value for _, each in page if (s := quantities.speedup(each.timing.peer, each.timing.tuned))]
        if not speeds:
            continue
        notes = [SOURCE_PEER, marks.INTERVALS, *(f"{device.title}." for device, _ in panels)]
        sheet = Sheet(name, "Whole models' speed relative to their peers", style, COLUMNS, notes=notes)
        # The same to both sides, so that half the speed is as long a bar as twice the speed.
        reach = max(1.5, *speeds, *(1 / speed for speed in speeds))
        stacked = sheet.stack([1.25 * len(own) for _, own in panels], 4)
        for axes, (device, own) in zip(stacked, panels, strict=True):
            _draw_panel(sheet, axes, device, own)
            marks.log_axis(axes, "x", [1 / reach, reach])
            ticks = [tick for tick in (1.5, 2, 4, 10, 100) if tick <= reach][-1 if style.narrow else -2 :]
            places = sorted([1, *ticks, *(1 / tick for tick in ticks)])
            axes.set_xticks(places, [f"{float(f'{place:.2g}'):g}×" for place in places])
        sheet.keys = {outcome: sheet.keys[outcome] for outcome in LOOKS if outcome in sheet.keys}
        stacked[-1].set_xlabel("Speed ÷ the peer's")
        yield sheet
