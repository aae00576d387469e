"""`tinysweep show DEVICE WORKLOAD KERNEL`."""

import argparse
import shlex
from collections.abc import Collection, Iterable, Sequence
from typing import Any

import yaml

from tinysweep.analysis.quantities import instructions
from tinysweep.analysis.results import load_workload
from tinysweep.cli.printing import plain, print_table
from tinysweep.cli.selection import add_config_options, chosen_settings
from tinysweep.config.section import nearest
from tinysweep.core.errors import UserError
from tinysweep.core.paths import Paths
from tinysweep.core.records import DEFAULT, Entry, Kernel, Measurement, Probe, Region, Run, Schedule, Sweep
from tinysweep.devices import CompileError
from tinysweep.devices.inspection import inspect


def _named(kind: str, name: str, known: Collection[str]) -> str:
    found = name if name in known else next((each for each in known if each.lower() == name.lower()), None)
    if found is None:
        raise UserError(f"these results have no {kind} {name!r}: {nearest(name, list(known))}")
    return found


def _print_ranking(sweeps: Iterable[Sweep], finalists: Sequence[Entry], kernel: int, top: int) -> None:
    rows: dict[tuple[str, str], tuple[Measurement, str]] = {}
    for sweep in sweeps:
        rows |= {(sweep.strategy, row.config): (row, "sweep") for row in sweep.measurements if row.kernel == kernel}
    rows |= {(entry.strategy, entry.measurement.config): (entry.measurement, "final") for entry in finalists}
    ranked = sorted(rows.items(), key=lambda item: item[1][0].time_us or instructions(item[1][0]) or float("inf"))
    counted = any(instructions(row) for row, _ in rows.values())

    def figures(row: Measurement, stage: str) -> tuple[Any, ...]:
        return (instructions(row),) if counted else (row.time_us, row.ci_low_us, row.ci_high_us, stage)

    print_table(
        (*(["instructions"] if counted else ["µs", "low", "high", "timed in"]), "status", "strategy", "config"),
        [(*figures(row, stage), " ".join((row.status, *row.flags)), *names) for names, (row, stage) in ranked[:top]],
    )
    if len(ranked) > top:
        print(f"and {len(ranked) - top} more: see --top, or tables/measurements.csv")


def reproduction(run: Run, device: str, schedule: Schedule, kernel: Kernel, winner: Entry) -> str:
    """A shell script that measures just this candidate, on just this kernel."""
    row, strategy = winner.measurement, dict(run.config["strategy_defs"][winner.strategy], only=None)
    if strategy["kind"] == "library":
        strategy = {"kind": "library", "configs": [row.config]}
    elif strategy["kind"] == "source":
        strategy["params"] = {name: [value] for name, value in row.params.items()}
    elif strategy["kind"] != "local_sizes":
        strategy = {"kind": "opts", "configs": {"winner": row.detail or row.config}}
    defined = run.config["workload_defs"][schedule.series or schedule.workload]
    workload = dict(defined, kernels=[kernel.index], only=None)
    workload |= {"sizes": None, "size": schedule.size} if schedule.series else {}
    workload |= {key: schedule.definition.get(key) for key in ("stretch", "is_prompt")}

    def given(fields: dict[str, Any]) -> dict[str, Any]:
        return {key: value for key, value in fields.items() if value not in (None, {}, [])}

    own = {} if winner.strategy == DEFAULT else {"again": given(strategy)}
    config: dict[str, Any] = {
        "out": "results/again",
        "devices": [device],
        "workloads": ["again"],
        "strategies": list(own),
    }
    config |= {"timing": given(run.config["timing"]), "device_defs": {device: given(run.config["device_defs"][device])}}
    config |= {"workload_defs": {"again": given(workload)}, "strategy_defs": own}
    text = yaml.safe_dump(config, sort_keys=False, default_flow_style=None, width=116)
    return f"printf %s {shlex.quote(text)} >again.yaml\ntinysweep run --configfile again.yaml"


def main(arguments: Sequence[str]) -> int:
    parser = argparse.ArgumentParser("tinysweep show", description="Shows one kernel's ranking and its winner.")
    parser.add_argument("device")
    parser.add_argument("workload")
    parser.add_argument("kernel", type=int, help="or a region of regions.csv")
    parser.add_argument("--top", type=int, default=15, help="rows of the ranking (default 15)")
    add_config_options(parser)
    options = parser.parse_args(arguments)
    paths = Paths(chosen_settings(options).out)
    if not paths.run.exists():
        raise UserError(f"{paths.out} holds no results: run the workflow first, or give --out")
    run = Run.load(paths.run)
    device = _named("device", options.device, run.sweeps)
    name = _named(f"workload on {device}", options.workload, run.sweeps[device])
    workload, probe = load_workload(paths, device, name, run.sweeps[device][name]), Probe.load(paths.probe(device))
    result = next((each for each in (*workload.kernels, *workload.fused) if each.kernel.index == options.kernel), None)
    if result is None:
        raise UserError(f"{name} has no kernel {options.kernel} in these results: see `tinysweep kernels {name}`")
    kernel, timing, winner = result.kernel, result.timing, result.winner
    print(f"{kernel.name}, {kernel.title} of {name}, on {plain(probe.hardware)}\n")
    _print_ranking(workload.sweeps(), timing.entries, kernel.same_as, options.top)
    if timing.peer and timing.peer.time_us:
        print(f"peer: {timing.peer.config}, {timing.peer.time_us:,.2f} µs")
    if winner is None:
        print(f"\nNo candidate {'was run' if probe.unit == 'none' else 'passed'}, so there is no winner.")
        return 0
    sections = {f"Winner: {winner.strategy}, {winner.measurement.config}": winner.program.source}
    try:
        if seen := inspect(winner.program, probe.limits, run.config["device_defs"][device].get("cc")):
            sections |= {"Disassembly": seen.listing, "Resources": "\n".join(seen.resources)}
    except (UserError, CompileError) as error:
        sections["Disassembly"] = f"It cannot be built here: {error}"
    if not isinstance(kernel, Region):
        sections["To measure it again"] = reproduction(run, device, workload.schedule, kernel, winner)
    for heading, text in sections.items():
        print(plain(f"\n== {heading} ==\n{text.strip()}"))
    return 0
