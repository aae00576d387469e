"""Scores the results of search.yaml: how soon each search comes near BEAM's kernel, and how far it gets."""

import argparse
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from statistics import geometric_mean
from typing import NamedTuple

from tinysweep.layout import Layout
from tinysweep.measure.verdict import cost
from tinysweep.records import DEFAULT, KernelTiming, Sweep, Timing

BEAM, NEAR = "beam2", 1.03


class Score(NamedTuple):
    kernel: str
    time_share: float | None  # of BEAM's time, until it first came within NEAR of BEAM's kernel
    speed: float  # over BEAM's kernel, both from the final timing


def _final_us(timing: KernelTiming, strategy: str) -> float:
    """A strategy whose best is the default's own code has no finalist for it."""
    return min(cost(entry.measurement) for entry in timing.entries if entry.strategy in (strategy, DEFAULT))


def scores(layout: Layout, device: str, workload: str) -> Iterator[tuple[str, Score]]:
    sweeps = {path.stem: Sweep.load(path) for path in layout.sweep(device, workload, BEAM).parent.glob("*.json")}
    for timing in Timing.load(layout.timing(device, workload)).kernels:
        rows = {
            name: [row for row in sweep.measurements if row.kernel == timing.kernel] for name, sweep in sweeps.items()
        }
        beam_s = rows[BEAM][-1].elapsed_s or 0
        target_us = NEAR * min(row.time_us for row in rows[BEAM] if row.time_us)
        for name in sorted(rows.keys() - {BEAM, DEFAULT}):
            times = ((row.elapsed_s or 0, row.time_us) for row in rows[name] if row.time_us)
            reached_s = next((elapsed_s for elapsed_s, time_us in times if time_us <= target_us), None)
            speed = _final_us(timing, BEAM) / _final_us(timing, name)
            yield name, Score(f"{workload} {timing.kernel}", None if reached_s is None else reached_s / beam_s, speed)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", type=Path)
    layout = Layout(parser.parse_args().results)
    found: dict[tuple[str, str], list[Score]] = defaultdict(list)
    for record in sorted(layout.records.glob("*/*/timing.json")):
        device, workload = record.parts[-3:-1]
        for name, score in scores(layout, device, workload):
            found[device, name].append(score)
    for (device, name), each in found.items():
        worst, missed = min(each, key=lambda score: score.speed), sum(score.time_share is None for score in each)
        print(
            f"{device} {name}, {len(each)} kernels: "
            f"near BEAM in {geometric_mean(score.time_share or 1 for score in each):.2f} of its time "
            f"({missed} never, counted as 1); {geometric_mean(score.speed for score in each):.2f}× its speed; "
            f"worst {worst.speed:.2f}× on {worst.kernel}"
        )


if __name__ == "__main__":
    main()
