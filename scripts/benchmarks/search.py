"""Scores the results of search.yaml: how soon each search comes near BEAM's kernel, and how far it gets."""

import argparse
from collections import defaultdict
from collections.abc import Iterator, Sequence
from math import inf
from pathlib import Path
from statistics import geometric_mean
from typing import NamedTuple

from tinysweep.analysis.spreadsheet import write_csv
from tinysweep.config.devices import DeviceDef, TimingSettings
from tinysweep.core.candidate import Tiling
from tinysweep.core.opts import expand, says_staged
from tinysweep.core.paths import Paths
from tinysweep.core.records import DEFAULT, Entry, Kernel, Measurement, Probe, Schedule, Sweep, Timing
from tinysweep.measure.timing.checked import Conditions
from tinysweep.measure.timing.finalists import Finalists
from tinysweep.measure.timing.verdict import cost
from tinysweep.measure.workers.group import Workers
from tinysweep.pipeline.locks import hold_machine

BEAM, NEAR = "beam2", 1.03
DOUBTFUL = 2  # a step whose sweep puts it this far behind BEAM's kernel is not timed again
RETIMING_S = 0.4


class Score(NamedTuple):
    device: str
    workload: str
    kernel: int
    strategy: str
    beam_s: float
    near_s: float | None  # until it had a candidate within NEAR of BEAM's kernel
    beam_us: float  # these three are from the final timing
    default_us: float
    own_us: float


def _steps(rows: Sequence[Measurement], default: Measurement) -> list[Measurement]:
    """Each row that led its sweep when it came. A search that comes upon the default's code has that time."""
    steps: list[Measurement] = []
    for row in rows:
        if row.detail.endswith(f" as {DEFAULT}"):
            row = default.model_copy(update={"config": row.config, "elapsed_s": row.elapsed_s})
        steps += [row] if row.time_us and (not steps or cost(row) < cost(steps[-1])) else []
    return steps


def _retimed(probe: Probe, case: Path, kernel: Kernel, configs: Sequence[str]) -> dict[str, float]:
    """Interleaved, as in the final timing, and without the peers."""
    with (
        hold_machine(alone=True),
        Workers(DeviceDef(target=probe.target), probe.limits, TimingSettings().timeout_s, inf) as workers,
    ):
        workers.warm_up(case, lowering=True)
        built = workers.build([(case, Tiling(expand([c])[0][0], says_staged([c])), frozenset()) for c in configs])
        entries = [
            Entry(strategy="", measurement=Measurement(config=config, status="ok"), program=binary.program)
            for config, binary in zip(configs, built, strict=True)
        ]
        finalists = Finalists(
            kernel.model_copy(update={"problem": None}), entries, dict(enumerate(built)), {}, (), False, False
        )
        timing = workers.runner.call("final_rounds", case, finalists, Conditions("warm"), RETIMING_S, 1)
    return {entry.measurement.config: cost(entry.measurement) for entry in timing.entries}


def scores(paths: Paths, device: str, workload: str, retime: bool) -> Iterator[Score]:
    sweeps = {path.stem: Sweep.load(path) for path in paths.sweep(device, workload, BEAM).parent.glob("*.json")}
    kernels = {kernel.index: kernel for kernel in Schedule.load(paths.schedule(device, workload)).kernels}
    for timing in Timing.load(paths.timing(device, workload)).kernels:
        rows = {name: [row for row in s.measurements if row.kernel == timing.kernel] for name, s in sweeps.items()}
        [default], final = rows.pop(DEFAULT), timing.entries[0].measurement
        steps = {name: _steps(each, default) for name, each in sorted(rows.items())}
        finals = {name: [entry.measurement for entry in timing.entries if entry.strategy == name] for name in rows}
        for name, each in steps.items():  # the default's code has no finalist but the default
            finals[name] += [final.model_copy(update={"config": s.config}) for s in each if s.code == default.code]
        beam = min(finals[BEAM], key=cost)
        beam_swept_us = next((row.time_us for row in rows[BEAM] if row.config == beam.config), None) or cost(default)
        steps = {name: [s for s in each if cost(s) < DOUBTFUL * beam_swept_us] for name, each in steps.items()}
        del steps[BEAM]
        if retime:
            configs = list(dict.fromkeys([beam.config, *(step.config for each in steps.values() for step in each)]))
            case = paths.cases(device, workload) / str(timing.kernel)
            again = _retimed(Probe.load(paths.probe(device)), case, kernels[timing.kernel], configs)
        for name, each in steps.items():
            near = (
                s for s in each if (again[s.config] / again[beam.config] if retime else cost(s) / beam_swept_us) <= NEAR
            )
            times = cost(beam), cost(final), min(map(cost, finals[name]), default=cost(final))
            seconds = rows[BEAM][-1].elapsed_s or 0, next((step.elapsed_s for step in near), None)
            yield Score(device, workload, timing.kernel, name, *seconds, *times)


def summary(found: Sequence[Score]) -> str:
    def speed(score: Score) -> float:
        return score.beam_us / min(score.own_us, score.default_us)

    worst, missed = min(found, key=speed), sum(score.near_s is None for score in found)
    share = geometric_mean((score.near_s or score.beam_s) / score.beam_s for score in found)
    helped = geometric_mean(min(s.beam_us, s.default_us) / min(s.own_us, s.default_us) for s in found)
    return (
        f"{len(found)} kernels: near BEAM in {share:.2f} of its time ({missed} never, counted as 1); "
        f"{geometric_mean(map(speed, found)):.3f}× its speed, or {helped:.3f}× if BEAM too may keep the default; "
        f"worst {speed(worst):.2f}× on {worst.workload} {worst.kernel}"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", type=Path)
    parser.add_argument("--retime", action="store_true", help="time each search's steps again, beside BEAM's kernel")
    options = parser.parse_args()
    paths, found = Paths(options.results), defaultdict[tuple[str, str], list[Score]](list)
    for record in sorted(paths.records.glob("*/*/timing.json")):
        for score in scores(paths, record.parts[-3], record.parts[-2], options.retime):
            found[score.device, score.strategy].append(score)
    write_csv(paths.out / "scores.csv", Score._fields, (score for each in found.values() for score in each))
    for (device, name), each in found.items():
        print(f"{device} {name}, {summary(each)}")


if __name__ == "__main__":
    main()
