"""Writes the tables, as CSV for programs and as Markdown and LaTeX for people."""

from collections.abc import Sequence
from pathlib import Path

import yaml

from tinysweep.analysis import printed, rows
from tinysweep.analysis.results import DeviceResult, load_results
from tinysweep.analysis.spreadsheet import write_csv
from tinysweep.analysis.templating import render
from tinysweep.core.files import write_atomically


def write_typeset(tables: Sequence[printed.Table], folder: Path, name: str) -> None:
    for suffix in ("md", "tex"):
        write_atomically(folder / f"{name}.{suffix}", render(f"tables.{suffix}", tables=tables).encode())


def write_winner_tables(devices: Sequence[DeviceResult], folder: Path) -> None:
    """Every table but the measurements. Published devices add a first column, `machine`."""
    machine = ("machine",) if any(device.machine for device in devices) else ()
    for name, columns, rows_of in (
        ("best", rows.BEST, rows.best_rows),
        ("summary", rows.SUMMARY, rows.summary_rows),
        ("regions", rows.REGIONS, rows.region_rows),
        ("peers", rows.PEERS, rows.peer_rows),
    ):
        lines = (
            [*(device.machine for _ in machine), *(row[column] for column in columns)]
            for device in devices
            for workload in device.workloads
            for row in rows_of(device, workload)
        )
        write_csv(folder / f"{name}.csv", (*machine, *columns), lines)
    write_typeset(printed.best_tables(devices), folder, "best")
    write_typeset(printed.summary_tables(devices), folder, "summary")


def write_tables(results: Path, folder: Path) -> None:
    devices = load_results(results).devices
    lines = (line for device in devices for workload in device.workloads for line in rows.measurement_rows(workload))
    write_csv(folder / "measurements.csv", rows.MEASUREMENTS, lines)
    meanings = yaml.safe_load(Path(__file__).with_name("columns.yaml").read_bytes())
    write_csv(folder / "columns.csv", ("column", "meaning"), meanings.items())
    write_winner_tables(devices, folder)
