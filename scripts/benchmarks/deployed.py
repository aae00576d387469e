"""FastViT's stage under `tinysweep.tuned` and TinyJit, on the program's own clock, beside summary.csv.

scripts/run --config workloads=fastvit_stage1 strategies=library
DEV=CPU .venv/bin/python scripts/benchmarks/deployed.py results/local
"""

import csv
import statistics
import sys
import time
from collections.abc import Callable, Sequence
from pathlib import Path

from tinygrad import Device, Tensor, TinyJit

import tinysweep
from tinysweep.core.paths import Paths
from tinysweep.workloads.built import Inputs
from tinysweep.workloads.fastvit import INPUT, STAGE

ROUNDS, CALLS = 20, 50
# As many kernels with next to no work: what they take is tinygrad's dispatch.
TINY_INPUT, TINY_STAGE = (1, 3, 1, 2), ((2, 3, 1, 1), (2, 1, 3, 3), (2, 1, 7, 7), (3, 2, 1, 1), (2, 3, 1, 1))


def program(image: Sequence[int], shapes: Sequence[Sequence[int]]) -> Callable[[], float]:
    """It gives the µs of one call."""
    inputs = Inputs()
    x, weights = inputs.normal(*image)[0], [inputs.normal(*shape)[0] for shape in shapes]

    @TinyJit
    def stage(x: Tensor) -> Tensor:
        for weight, (channels, depth, taps, _) in zip(weights, shapes, strict=True):
            x = x.conv2d(weight, groups=channels if depth == 1 else 1, padding=taps // 2)
        return x.realize()

    def call() -> float:
        start = time.perf_counter()
        stage(x)
        Device[Device.DEFAULT].synchronize()
        return (time.perf_counter() - start) * 1e6

    return call


def main(results: str) -> None:
    with (Paths(Path(results)).tables / "summary.csv").open(encoding="utf-8-sig") as file:
        rows = {(row["device"], row["workload"]): row for row in csv.DictReader(file)}
    promised = float(rows[Device.DEFAULT.lower(), "fastvit_stage1"]["time_us"])
    with tinysweep.tuned(results) as applied:
        calls = program(INPUT, STAGE), program(TINY_INPUT, TINY_STAGE)
        rounds = [[statistics.median(call() for _ in range(CALLS)) for call in calls] for _ in range(ROUNDS)]
    wall, dispatch = map(statistics.median, zip(*rounds, strict=True))
    print(f"{applied.hits} hits. A call takes {wall:.0f} µs, of which dispatch is {dispatch:.0f} µs.")
    print(f"The rest is {(wall - dispatch) / promised - 1:+.1%} from summary.csv's {promised:.0f} µs.")


if __name__ == "__main__":
    main(*sys.argv[1:])
