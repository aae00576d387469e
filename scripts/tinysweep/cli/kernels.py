"""`tinysweep kernels WORKLOAD`."""

import argparse
from collections.abc import Sequence

from tinysweep.cli.printing import print_table
from tinysweep.cli.selection import add_config_options, chosen_settings
from tinysweep.jobs.on_demand import scheduled
from tinysweep.records import Schedule


def main(arguments: Sequence[str]) -> int:
    parser = argparse.ArgumentParser("tinysweep kernels", description="Lists a workload's kernels as Opts see them.")
    parser.add_argument("workload")
    parser.add_argument("--device", help="the config's first, or else cpu")
    add_config_options(parser)
    options = parser.parse_args(arguments)
    settings = chosen_settings(options)
    device = options.device or ("cpu" if settings.auto_devices else settings.devices[0])
    with scheduled(chosen_settings(options, devices=[device], workloads=[options.workload], strategies=[])) as spec:
        kernels = Schedule.load(spec.layout.schedule(spec.device, spec.workload)).kernels
    print_table(
        ("kernel", "shape", "axis types", "FLOPs", "bytes", "operations", "same as"),
        [
            (
                kernel.index,
                " ".join(map(str, kernel.shape)),
                " ".join(kernel.axis_types),
                kernel.flops,
                kernel.bytes,
                ", ".join(kernel.operations),
                None if kernel.same_as == kernel.index else kernel.same_as,
            )
            for kernel in kernels
        ],
    )
    return 0
