"""The tables that people read, before they are set in Markdown, LaTeX or HTML.

A number's last digit follows the wider side of its interval. Beyond a quarter of the number, both ends are shown. LaTeX
leaves out the stock time, energy, the roofline fraction and the names of configs and peers.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from statistics import median

from tinysweep.analysis import caveats, quantities
from tinysweep.analysis.results import SOURCE_MODELS, DeviceResult, KernelResult, WorkloadResult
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
RUNS, SHARE = Column("Runs"), Column("Share, unfused")
STRATEGY, CONFIG = Column("Winner", numeric=False), Column("Config", numeric=False, in_print=False)
STOCK, DEFAULT, BEAM = Column("Stock", in_print=False), Column("Default"), Column("BEAM")
TUNED, COLD, PEER = Column("Tuned"), Column("Cold cache"), Column("Peer")
VS_DEFAULT, VS_PEER, VS_PEER_RELAXED = Column("× default"), Column("× peer"), Column("× peer, relaxed")
ROOFLINE, PEER_NAME = Column("Of roofline", in_print=False), Column("Peer is", numeric=False, in_print=False)
SOURCE, QUOTED, OURS = Column("Other hardware", numeric=False), Column("GFLOPS there"), Column("GFLOPS here, tuned")
MODEL, DEVICE, OUTCOME = (Column(title, numeric=False) for title in ("Model", "Device", "tinysweep is"))
RUNTIME, SEARCHED = Column("Best peer", numeric=False), Column("BEAM's search")
ENERGY, IDLE = Column("mJ, ours / peer's", in_print=False), Column("Idle W", in_print=False)
STEP, NOTE = Column("Step", numeric=False), Column("Note", numeric=False)
TIME, GAIN, REPLAYED = Column("Time"), Column("Gain"), Column("With replay")
ORDER = (
    *(WORKLOAD, MODEL, DEVICE, STEP, KERNEL, RUNS, SHARE, STRATEGY, CONFIG, UNIT, STOCK, DEFAULT, BEAM, SEARCHED),
    *(TUNED, COLD, PEER, TIME, GAIN, REPLAYED, NOTE),
    *(VS_DEFAULT, VS_PEER, OUTCOME, VS_PEER_RELAXED, ROOFLINE, RUNTIME, ENERGY, IDLE, PEER_NAME, SOURCE, QUOTED, OURS),
)
FEW_KERNELS = 8  # up to so many, the schedule's own order is easier to read
INTERVALS = "Medians ± the wider side of their 95% intervals, or with both ends of a wide one."
FINISHED = "BEAM is shown only where it finished."
SOURCE_PEER = "The peer is the fastest runtime that was tried on the source model."
ABLATION = (
    "Stock is tinygrad's default kernels on the same schedule. Until native replay is added, tinysweep makes each "
    "launch from Python; tinygrad's JIT is not used. Until packed weights are added, a kernel that needs them packs "
    "them in every run."
)


def _table(title: str, lines: Sequence[Line], note: str, with_means: bool = True) -> Table:
    """Leaves out empty columns, and adds the geometric mean of each column of speed-ups."""
    columns = tuple(column for column in ORDER if any(line.get(column, Datum()).text for line in lines))
    rows = tuple(tuple(line.get(column, Datum()) for column in columns) for line in lines)
    means: Line = {}
    for column in (VS_DEFAULT, VS_PEER, VS_PEER_RELAXED):
        known = [ratio for line in lines if (ratio := line.get(column, Datum()).speedup)]
        if with_means and len(known) > 1:
            mean = digits.uncertain(quantities.mean_speedup(known))
            means[column] = Datum(mean + f" (of {len(known)})" * (len(known) < len(lines)))
    total = {WORKLOAD: Datum("Geometric mean"), **means}
    totals = (tuple(total.get(column, Datum()) for column in columns),) if means else ()
    explained = caveats.explain(field.marks for row in rows for field in row)
    return Table(title, columns, rows, totals, (f"{note} {explained}." if explained else note).strip())


def _speedup(baseline: Measurement | None, contender: Measurement | None) -> Datum:
    ratio = quantities.speedup(baseline, contender)
    return Datum(digits.uncertain(ratio), order=ratio.value, speedup=ratio) if ratio else Datum()


def _costs(
    measurements: dict[Column, Measurement | None],
    gaining: bool = False,
    tie: bool = False,
    beside: Sequence[Measurement | None] = (),
) -> Line:
    """One row's times, in the one unit that suits the shortest of them, and of those `beside`."""
    least = quantities.time_us(quantities.cheapest([*measurements.values(), *beside]))
    unit, scale = digits.time_unit(least.value) if least else ("", 1.0)
    line = {UNIT: Datum(unit)}
    for column, measurement in measurements.items():
        marks = caveats.marks(measurement, gaining=gaining and column == TUNED, tie=tie and column == TUNED)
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
        **_costs(measurements, workload.was_gaining(result), tie=bool(result.ties)),
        **_against_others(tuned, result.default, timing.peer),
        ROOFLINE: Datum(f"{digits.significant(100 * fraction, 2)}%", order=fraction) if fraction else Datum(),
    }


def _kernel_lines(device: DeviceResult, workload: WorkloadResult) -> list[Line]:
    """A large model leads with its costliest kernels, and lists a repeated one once."""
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


def _energy(tuned: Measurement | None, peer: Measurement | None) -> Line:
    if not (tuned and tuned.energy_uj and tuned.idle_w):
        return {}
    both = (digits.significant(row.energy_uj / 1e3) if row and row.energy_uj else "–" for row in (tuned, peer))
    idle = Datum(digits.significant(tuned.idle_w), order=tuned.idle_w)
    return {ENERGY: Datum(" / ".join(both), order=tuned.energy_uj), IDLE: idle}


def _workload_line(workload: WorkloadResult, any_relaxed: bool) -> Line:
    timing = workload.timing
    beam_name, beam = quantities.best_beam(workload) or ("", None)
    count, total = len(workload.kernels), workload.schedule.total_kernels
    symbolic = caveats.SYMBOLIC * any(kernel.symbolic for kernel in workload.schedule.kernels)
    cold = workload.kernels[0].timing.cold if count == 1 else None
    measurements = {STOCK: timing.stock, DEFAULT: workload.default, BEAM: beam, TUNED: timing.tuned, COLD: cold}
    return {
        WORKLOAD: Datum(workload.name + f" ({count} of {total} kernels)" * (count != total), symbolic),
        **_costs({**measurements, PEER: timing.peer}, workload.was_gaining()),
        SEARCHED: Datum(f"{(s := workload.searches[beam_name].seconds):,.0f} s", order=s) if beam else Datum(),
        **_energy(timing.tuned, timing.peer),
        **_against_others(timing.tuned, timing.baseline, timing.peer),
        VS_PEER_RELAXED: _speedup(timing.peer, timing.relaxed or timing.tuned) if any_relaxed else Datum(),
    }


def _workload_lines(device: DeviceResult) -> list[Line]:
    any_relaxed = any(workload.timing.relaxed for workload in device.workloads)
    return [_workload_line(workload, any_relaxed) for workload in device.workloads]


def _measured(device: DeviceResult, lines: Sequence[Line]) -> Table:
    return _table(device.title, lines, INTERVALS * (device.probe.unit == "time"))


def _summary(device: DeviceResult, lines: Sequence[Line]) -> Table:
    unfinished = any(each.is_unfinished_beam(name) for each in device.workloads for name in each.strategies)
    return _table(device.title, lines, f"{INTERVALS * (device.probe.unit == 'time')} {FINISHED * unfinished}")


def _briefly(line: Line, columns: Sequence[Column]) -> Line:
    return {c: replace(each, marks=caveats.without_noise(each.marks)) for c, each in line.items() if c in columns}


def models_table(devices: Sequence[DeviceResult]) -> Table:
    """The headline: the whole models of every device that has a clock."""
    lines = []
    timed = [device for device in devices if device.probe.unit == "time"]
    models = [(device, each) for device in timed for each in device.workloads if each.is_model]

    def name_of(device: DeviceResult) -> str:
        return device.machine if sum(each.machine == device.machine for each in timed) == 1 else device.slug

    for device, model in models:
        tuned, peer, relaxed = model.timing.tuned, model.timing.peer, model.timing.relaxed
        line = {
            MODEL: Datum(model.name),
            DEVICE: Datum(name_of(device)),
            **_costs({TUNED: tuned, PEER: peer}, model.was_gaining()),
            VS_PEER: _speedup(peer, tuned),
            OUTCOME: Datum(quantities.outcome(device.probe, model)),
            VS_PEER_RELAXED: _speedup(peer, relaxed),
            RUNTIME: Datum(peer.config if peer else "none"),
            **_energy(tuned, peer),
        }
        lines.append(_briefly(line, [column for column in line if column != IDLE]))
    counts = Counter(line[OUTCOME].text for line in lines)
    tally = ", ".join(f"{counts[outcome]} {outcome}" for outcome in ("faster", "level", "slower"))
    idle = [
        f"Energy is the whole card's; {name_of(device)} idles at {median(watts):.0f} W."
        for device in timed
        if (watts := [w for on, each in models if on is device and (w := getattr(each.timing.tuned, "idle_w", None))])
    ]
    return _table(f"Whole models: {tally}", lines, " ".join([SOURCE_PEER, INTERVALS, *idle]), with_means=False)


def kernels_table(device: DeviceResult) -> Table:
    """The summary of what is no whole model, narrow enough for a README."""
    own = replace(device, workloads=tuple(w for w in device.workloads if w.schedule.kind not in SOURCE_MODELS))
    columns = [column for column in ORDER if column.in_print and column != COLD]
    return _summary(own, [_briefly(line, columns) for line in _workload_lines(own)])


def ablation_tables(devices: Sequence[DeviceResult]) -> list[Table]:
    def lines(workload: WorkloadResult) -> Iterator[Line]:
        steps = quantities.ablation_gains(workload)
        for place, (step, gain) in enumerate(steps):
            yield {
                WORKLOAD: Datum(workload.name),
                STEP: Datum("+ " * bool(place) + step.name),
                **_costs(
                    {TIME: step.measurement, REPLAYED: step.replayed}, beside=[each.measurement for each, _ in steps]
                ),
                GAIN: Datum(digits.uncertain(gain), order=gain.value) if gain else Datum(),
                NOTE: Datum("; ".join(filter(None, (step.absent, step.note)))),
            }

    note = f"A gain is over the step before. {ABLATION} {INTERVALS}"
    tables = (_table(d.title, [line for each in d.workloads for line in lines(each)], note) for d in devices)
    return [table for table in tables if table.rows]


def quoted_table(device: DeviceResult) -> Table:
    """Other people's figures have a table of their own, so that none is taken for a measurement."""
    lines = []
    for workload in device.workloads:
        rate = quantities.giga_rate(workload.flops, workload.timing.tuned)
        marks = caveats.marks(workload.timing.tuned, gaining=workload.was_gaining())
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
    tables = (_summary(device, _workload_lines(device)) for device in devices)
    return [table for table in (*tables, *map(quoted_table, devices)) if table.rows]
