"""Writes the ablation's table and figures."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from tinysweep.analysis import printed, quantities
from tinysweep.analysis.figures import save_all
from tinysweep.analysis.figures.ablation import draw
from tinysweep.analysis.figures.sheet import ends
from tinysweep.analysis.figures.style import Style
from tinysweep.analysis.results import DeviceResult
from tinysweep.analysis.spreadsheet import Cell, write_csv
from tinysweep.analysis.tables import write_typeset
from tinysweep.config.figures import FigureSettings

COLUMNS = (
    "device workload step status note time_us ci_low_us ci_high_us gain gain_ci_low gain_ci_high "
    "replayed_us replayed_ci_low_us replayed_ci_high_us launches error bound flags"
)


def _rows(device: DeviceResult) -> Iterator[tuple[Cell, ...]]:
    for workload in device.workloads:
        for step, gain in quantities.ablation_gains(workload):
            row = step.measurement
            named = device.slug, workload.name, step.name, row.status if row else step.absent, step.note
            times = *ends(quantities.time_us(row)), *ends(gain), *ends(quantities.time_us(step.replayed))
            yield *named, *times, *((row.launches, row.error, row.bound, " ".join(row.flags)) if row else [None] * 4)


def write_ablation(devices: Sequence[DeviceResult], folder: Path, settings: FigureSettings) -> None:
    """Nothing, where no workload has one."""
    if not (tables := printed.ablation_tables(devices)):
        return
    write_csv(folder / "ablation.csv", COLUMNS.split(), (row for device in devices for row in _rows(device)))
    write_typeset(tables, folder, "ablation")
    with (style := Style(settings, {})).applied():
        drawn = [sheet for device in devices for sheet in draw(device, style)]
    save_all(drawn, folder)
