"""FastViT's stage under `tinysweep.tuned` and TinyJit, on the program's own clock, in turn with `tinysweep.load`.

scripts/run --config workloads=fastvit_stage1 strategies=library
DEV=CPU .venv/bin/python scripts/benchmarks/deployed.py results/local
"""

import sys
from collections.abc import Callable
from pathlib import Path

from in_turn import medians_us
from tinygrad import Device, Tensor, TinyJit

import tinysweep
from tinysweep.core.paths import Paths
from tinysweep.core.records import Timing
from tinysweep.workloads.built import Inputs
from tinysweep.workloads.fastvit import INPUT, STAGE

WORKLOAD = "fastvit_stage1"


def main(results: str) -> None:
    inputs, device = Inputs(), Device.DEFAULT.lower()
    x, weights = inputs.normal(*INPUT)[0], [inputs.normal(*shape)[0] for shape in STAGE]

    def stage(x: Tensor) -> Tensor:
        for weight, (channels, depth, taps, _) in zip(weights, STAGE, strict=True):
            x = x.conv2d(weight, groups=channels if depth == 1 else 1, padding=taps // 2)
        return x

    def jitted(function: Callable[[Tensor], Tensor], x: Tensor) -> Callable[[], object]:
        jit = TinyJit(function)
        return lambda: (jit(x), Device[Device.DEFAULT].synchronize())

    model, array = tinysweep.load(results, WORKLOAD, device=device), x.numpy()
    with tinysweep.tuned(results, frozen=True) as applied:
        calls = {"tuned": jitted(stage, x), "empty": jitted(lambda x: x + 1, inputs.normal(1, 2, 2, 2)[0])}
        times = medians_us(calls | ({} if model.gpu else {"load": lambda: model(array)}))
    table = Timing.load(Paths(Path(results)).timing(device, WORKLOAD)).tuned
    print(f"{applied.hits} hits; summary.csv has {table and table.time_us} µs")
    print(*(f"{name}: {us:.1f} µs" for name, us in times.items()), sep="\n")
    print(f"tuned, beyond an empty TinyJit: {times['tuned'] - times['empty']:.1f} µs")


if __name__ == "__main__":
    with tinysweep.compiling():
        main(*sys.argv[1:])
