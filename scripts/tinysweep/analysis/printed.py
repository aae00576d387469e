"""The tables that people read, before they are set in Markdown, LaTeX or HTML."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from tinysweep.analysis import caveats, quantities
from tinysweep.analysis.results import DeviceResult, KernelResult, WorkloadResult
from tinysweep.core import digits
from tinysweep.core.records import Measurement
from tinysweep.core.stats import Interval


@dataclass(frozen=True)
class Column:
    title: str
    numeric: bool = True
    in_print: bool = True  # a page is too narrow for every column


@dataclass(frozen=True)
class Datum:
    text: str = ""
    marks: str = ""
    order: float | None = None  # what a number is sorted by
    speedup: Interval | None = None


@dataclass(frozen=True)
class Table:
    title: str
    columns: tuple[Column, ...]
    rows: tuple[tuple[Datum, ...], ...]
    totals: tuple[tuple[Datum, ...], ...]
    note: str


Line = dict[Column, Datum]

WORKLOAD, KERNEL, UNIT = Column("Workload", numeric=False), Column("Kernel"), Column("Unit", numeric=False)
RUNS, SHARE = Column("Runs"), Column("Share")
STRATEGY, CONFIG = Column("Winner", numeric=False), Column("Config", numeric=False, in_print=False)
STOCK, DEFAULT, BEAM = Column("Stock", in_print=False), Column("Default"), Column("BEAM")
TUNED, COLD, PEER = Column("Tuned"), Column("Cold cache"), Column("Peer")
VS_DEFAULT, VS_PEER, VS_PEER_RELAXED = Column("× default"), Column("× peer"), Column("× peer, relaxed")
ROOFLINE, PEER_NAME = Column("Of roofline", in_print=False), Column("Peer is", numeric=False, in_print=False)
SOURCE, QUOTED, OURS = Column("Other hardware", numeric=False), Column("GFLOPS there"), Column("GFLOPS here, tuned")
ORDER = (
    *(WORKLOAD, KERNEL, RUNS, SHARE, STRATEGY, CONFIG, UNIT, STOCK, DEFAULT, BEAM, TUNED, COLD, PEER),
    *(VS_DEFAULT, VS_PEER, VS_PEER_RELAXED, ROOFLINE, PEER_NAME, SOURCE, QUOTED, OURS),
)
FEW_KERNELS = 8  # up to so many, the schedule's own order is easier to read
INTERVALS = "Medians ± the wider side of their 95% intervals."


def _table(title: str, lines: Sequence[Line], note: str) -> Table:
    """Leaves out empty columns, and adds the geometric mean of each column of speed-ups."""
    columns = tuple(column for column in ORDER if any(line.get(column, Datum()).text for line in lines))
    rows = tuple(tuple(line.get(column, Datum()) for column in columns) for line in lines)
    means: Line = {}
    for column in (VS_DEFAULT, VS_PEER, VS_PEER_RELAXED):
        known = [ratio for line in lines if (ratio := line.get(column, Datum()).speedup)]
        if len(known) > 1:
            mean = digits.uncertain(quantities.mean_speedup(known))
            means[column] = Datum(mean + f" (of {len(known)})" * (len(known) < len(lines)))
    total = {WORKLOAD: Datum("Geometric mean"), **means}
    totals = (tuple(total.get(column, Datum()) for column in columns),) if means else ()
    explained = caveats.explain(field.marks for row in rows for field in row)
    return Table(title, columns, rows, totals, (f"{note} {explained}." if explained else note).strip())


def _speedup(baseline: Measurement | None, contender: Measurement | None) -> Datum:
    ratio = quantities.speedup(baseline, contender)
    return Datum(digits.uncertain(ratio), order=ratio.value, speedup=ratio) if ratio else Datum()


def _costs(measurements: dict[Column, Measurement | None], cut_short: dict[Column, bool], tie: bool = False) -> Line:
    """One row's times, in the one unit that suits the shortest of them."""
    least = quantities.time_us(quantities.cheapest(measurements.values()))
    unit, scale = digits.time_unit(least.value) if least else ("", 1.0)
    line = {UNIT: Datum(unit)}
    for column, measurement in measurements.items():
        marks = caveats.marks(measurement, cut_short=cut_short.get(column, False), tie=tie and column == TUNED)
        if time := quantities.time_us(measurement):
            line[column] = Datum(digits.uncertain(time, scale), marks, time.value)
        elif count := quantities.instructions(measurement):
            line |= {column: Datum(f"{count:,}", marks, count), UNIT: Datum("instructions")}
        elif measurement:
            line[column] = Datum(measurement.status.replace("_", " "))
    return line


def _against_others(tuned: Measurement | None, default: Measurement | None, peer: Measurement | None) -> Line:
    name = f"{peer.config} ({peer.detail})" if peer and peer.detail else peer.config if peer else ""
    return {VS_DEFAULT: _speedup(default, tuned), VS_PEER: _speedup(peer, tuned), PEER_NAME: Datum(name)}


def _kernel_line(device: DeviceResult, workload: WorkloadResult, result: KernelResult) -> Line:
    timing, tuned = result.timing, result.tuned
    fraction = quantities.roofline_fraction(device.probe, result.kernel, tuned)
    measurements = {DEFAULT: result.default, TUNED: tuned, COLD: timing.cold, PEER: timing.peer}
    return {
        WORKLOAD: Datum(workload.name),
        KERNEL: Datum(str(result.kernel.index), order=result.kernel.index),
        STRATEGY: Datum(result.winner.strategy if result.winner else ""),
        CONFIG: Datum(tuned.config if tuned else ""),
        **_costs(measurements, {TUNED: bool(workload.cut_short(result.kernel))}, tie=bool(result.ties)),
        **_against_others(tuned, result.default, timing.peer),
        ROOFLINE: Datum(f"{digits.significant(100 * fraction, 2)}%", order=fraction) if fraction else Datum(),
    }


def _kernel_lines(device: DeviceResult, workload: WorkloadResult) -> list[Line]:
    """A large model leads with where its tuned time goes, and lists a repeated kernel once."""
    if len(workload.kernels) <= FEW_KERNELS:
        return [_kernel_line(device, workload, result) for result in workload.kernels]
    runs = Counter(result.kernel.same_as for result in workload.kernels)
    firsts = {result.kernel.index: result for result in workload.kernels if result.kernel.index in runs}
    costs = {i: runs[i] * (r.tuned.time_us or r.tuned.instructions or 0) if r.tuned else 0 for i, r in firsts.items()}
    total = sum(costs.values())
    return [
        _kernel_line(device, workload, firsts[index])
        | {RUNS: Datum(str(runs[index]), order=runs[index])}
        | ({SHARE: Datum(f"{digits.significant(100 * cost / total, 2)}%", order=cost / total)} if cost else {})
        for index, cost in sorted(costs.items(), key=lambda pair: -pair[1])
    ]


def _workload_line(workload: WorkloadResult, any_relaxed: bool) -> Line:
    timing, cut_short = workload.timing, workload.cut_short()
    beam_name, beam = quantities.best_beam(workload) or ("", None)
    count, total = len(workload.kernels), workload.schedule.total_kernels
    symbolic = caveats.SYMBOLIC * any(kernel.symbolic for kernel in workload.schedule.kernels)
    cold = workload.kernels[0].timing.cold if count == 1 else None
    measurements = {STOCK: timing.stock, DEFAULT: workload.default, BEAM: beam, TUNED: timing.tuned, COLD: cold}
    return {
        WORKLOAD: Datum(workload.name + f" ({count} of {total} kernels)" * (count != total), symbolic),
        **_costs({**measurements, PEER: timing.peer}, {TUNED: bool(cut_short), BEAM: beam_name in cut_short}),
        **_against_others(timing.tuned, timing.baseline, timing.peer),
        VS_PEER_RELAXED: _speedup(timing.peer, timing.relaxed or timing.tuned) if any_relaxed else Datum(),
    }


def _workload_lines(device: DeviceResult) -> list[Line]:
    any_relaxed = any(workload.timing.relaxed for workload in device.workloads)
    return [_workload_line(workload, any_relaxed) for workload in device.workloads]


def _measured(device: DeviceResult, lines: Sequence[Line]) -> Table:
    return _table(device.title, lines, INTERVALS * (device.probe.unit == "time"))


def headline_table(device: DeviceResult) -> Table:
    """The summary, narrow enough for a README."""
    lines = [{column: line[column] for column in line if column.in_print} for line in _workload_lines(device)]
    return _measured(device, lines)


def quoted_table(device: DeviceResult) -> Table:
    """Other people's figures have a table of their own, so that none is taken for a measurement."""
    lines = []
    for workload in device.workloads:
        rate = quantities.giga_rate(workload.flops, workload.timing.tuned)
        marks = caveats.marks(workload.timing.tuned, cut_short=bool(workload.cut_short()))
        ours = Datum(digits.uncertain(rate), marks, rate.value) if rate else Datum()
        lines += [
            {WORKLOAD: Datum(workload.name), SOURCE: Datum(label), QUOTED: Datum(f"{gflops:g}", "", gflops), OURS: ours}
            for label, gflops in workload.schedule.quoted_gflops.items()
        ]
    note = "The figures from other hardware are quoted: they were neither measured nor checked here."
    return _table(f"Reference figures from other hardware, beside {device.title}", lines, note)


def best_tables(devices: Sequence[DeviceResult]) -> list[Table]:
    tables = (_measured(d, [line for each in d.workloads for line in _kernel_lines(d, each)]) for d in devices)
    return [table for table in tables if table.rows]


def summary_tables(devices: Sequence[DeviceResult]) -> list[Table]:
    tables = (_measured(device, _workload_lines(device)) for device in devices)
    return [table for table in (*tables, *map(quoted_table, devices)) if table.rows]
