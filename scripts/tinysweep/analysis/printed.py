"""The tables that people read, before they are set in Markdown, LaTeX or HTML."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from tinysweep.analysis import caveats, digits, quantities
from tinysweep.analysis.results import DeviceResult, KernelResult, WorkloadResult
from tinysweep.records import Measurement
from tinysweep.stats import Interval


@dataclass(frozen=True)
class Column:
    title: str
    numeric: bool = True
    in_print: bool = True  # a page is too narrow for every column


@dataclass(frozen=True)
class Field:
    text: str = ""
    marks: str = ""
    order: float | None = None  # what a number is sorted by


@dataclass(frozen=True)
class Table:
    title: str
    columns: tuple[Column, ...]
    rows: tuple[tuple[Field, ...], ...]
    totals: tuple[tuple[Field, ...], ...]
    note: str


Line = dict[Column, Field]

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


def _table(title: str, lines: Sequence[Line], *notes: str) -> Table:
    """Leaves out empty columns, and adds the geometric mean of each column of speed-ups."""
    columns = tuple(column for column in ORDER if any(line.get(column, Field()).text for line in lines))
    rows = tuple(tuple(line.get(column, Field()) for column in columns) for line in lines)
    means: Line = {}
    for column in (VS_DEFAULT, VS_PEER, VS_PEER_RELAXED):
        known = [field.ratio for line in lines if isinstance(field := line.get(column), _Speedup)]
        if len(known) > 1 and (mean := quantities.mean_speedup(known)):
            means[column] = Field(digits.uncertain(mean) + f" (of {len(known)})" * (len(known) < len(lines)))
    total = {WORKLOAD: Field("Geometric mean"), **means}
    totals = (tuple(total.get(column, Field()) for column in columns),) if means else ()
    explained = caveats.explain(field.marks for row in rows for field in row)
    return Table(
        title, columns, rows, totals, " ".join([*filter(None, notes), f"{explained}." * bool(explained)]).strip()
    )


@dataclass(frozen=True, kw_only=True)
class _Speedup(Field):
    ratio: Interval


def _speedup(baseline: Measurement | None, contender: Measurement | None) -> Field:
    ratio = quantities.speedup(baseline, contender)
    return _Speedup(digits.uncertain(ratio), order=ratio.value, ratio=ratio) if ratio else Field()


def _costs(measurements: dict[Column, Measurement | None], cut_short: dict[Column, bool], tie: bool = False) -> Line:
    """One row's times, in the one unit that suits the shortest of them."""
    least = quantities.time_us(quantities.cheapest(measurements.values()))
    unit, scale = digits.time_unit(least.value) if least else ("", 1.0)
    line = {UNIT: Field(unit)}
    for column, measurement in measurements.items():
        marks = caveats.marks(measurement, cut_short=cut_short.get(column, False), tie=tie and column == TUNED)
        if time := quantities.time_us(measurement):
            line[column] = Field(digits.uncertain(time, scale), marks, time.value)
        elif count := quantities.instructions(measurement):
            line |= {column: Field(f"{count:,}", marks, count), UNIT: Field("instructions")}
        elif measurement:
            line[column] = Field(measurement.status.replace("_", " "))
    return line


def _contest(tuned: Measurement | None, default: Measurement | None, peer: Measurement | None) -> Line:
    name = f"{peer.config} ({peer.detail})" if peer and peer.detail else peer.config if peer else ""
    return {VS_DEFAULT: _speedup(default, tuned), VS_PEER: _speedup(peer, tuned), PEER_NAME: Field(name)}


def _kernel_line(device: DeviceResult, workload: WorkloadResult, result: KernelResult) -> Line:
    timing, tuned = result.timing, result.tuned
    fraction = quantities.roofline_fraction(device.probe, result.kernel, tuned)
    measurements = {DEFAULT: result.default, TUNED: tuned, COLD: timing.cold, PEER: timing.peer}
    return {
        WORKLOAD: Field(workload.name),
        KERNEL: Field(str(result.kernel.index), order=result.kernel.index),
        STRATEGY: Field(result.winner.strategy if result.winner else ""),
        CONFIG: Field(tuned.config if tuned else ""),
        **_costs(measurements, {TUNED: bool(workload.cut_short(result.kernel))}, tie=bool(result.ties)),
        **_contest(tuned, result.default, timing.peer),
        ROOFLINE: Field(f"{digits.significant(100 * fraction, 2)}%", order=fraction) if fraction else Field(),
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
        | {RUNS: Field(str(runs[index]), order=runs[index])}
        | ({SHARE: Field(f"{digits.significant(100 * cost / total, 2)}%", order=cost / total)} if cost else {})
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
        WORKLOAD: Field(workload.name + f" ({count} of {total} kernels)" * (count != total), symbolic),
        **_costs({**measurements, PEER: timing.peer}, {TUNED: bool(cut_short), BEAM: beam_name in cut_short}),
        **_contest(timing.tuned, timing.baseline, timing.peer),
        VS_PEER_RELAXED: _speedup(timing.peer, timing.relaxed or timing.tuned) if any_relaxed else Field(),
    }


def _workload_lines(device: DeviceResult) -> list[Line]:
    any_relaxed = any(workload.timing.relaxed for workload in device.workloads)
    return [_workload_line(workload, any_relaxed) for workload in device.workloads]


def best_table(device: DeviceResult) -> Table:
    lines = [line for workload in device.workloads for line in _kernel_lines(device, workload)]
    return _table(device.title, lines, INTERVALS * (device.probe.unit == "time"))


def summary_table(device: DeviceResult) -> Table:
    return _table(device.title, _workload_lines(device), INTERVALS * (device.probe.unit == "time"))


def headline_table(device: DeviceResult) -> Table:
    """The summary, narrow enough for a README."""
    lines = [{column: line[column] for column in line if column.in_print} for line in _workload_lines(device)]
    return _table(device.title, lines, INTERVALS * (device.probe.unit == "time"))


def quoted_table(device: DeviceResult) -> Table:
    """Other people's figures have a table of their own, so that none is taken for a measurement."""
    lines = []
    for workload in device.workloads:
        rate = quantities.giga_rate(workload.flops, workload.timing.tuned)
        marks = caveats.marks(workload.timing.tuned, cut_short=bool(workload.cut_short()))
        ours = Field(digits.uncertain(rate), marks, rate.value) if rate else Field()
        lines += [
            {WORKLOAD: Field(workload.name), SOURCE: Field(label), QUOTED: Field(f"{gflops:g}", "", gflops), OURS: ours}
            for label, gflops in workload.schedule.quoted_gflops.items()
        ]
    note = "The figures from other hardware are quoted: they were neither measured nor checked here."
    return _table(f"Reference figures from other hardware, beside {device.title}", lines, note)


def best_tables(devices: Sequence[DeviceResult]) -> list[Table]:
    return [table for table in map(best_table, devices) if table.rows]


def summary_tables(devices: Sequence[DeviceResult]) -> list[Table]:
    return [table for table in (*map(summary_table, devices), *map(quoted_table, devices)) if table.rows]
