"""`tinysweep kernels WORKLOAD`."""

import argparse
from collections.abc import Sequence

from tinysweep.cli.models import split_models
from tinysweep.cli.printing import print_table
from tinysweep.cli.selection import add_config_options, chosen_settings
from tinysweep.pipeline.direct import scheduled


def main(arguments: Sequence[str]) -> int:
    parser = argparse.ArgumentParser("tinysweep kernels", description="Lists a workload's kernels as Opts see them.")
    parser.add_argument("workload", help="a name from the config, or a model's file as for `tinysweep run`")
    parser.add_argument("--device", help="the config's first, or else cpu")
    add_config_options(parser)
    models, rest = split_models(arguments)
    options = parser.parse_args([*models, *rest])
    settings = chosen_settings(options)
    device = options.device or ("cpu" if settings.auto_devices else settings.devices[0])
    chosen = {"devices": [device], "workloads": [options.workload], "workload_defs": models, "strategies": []}
    with scheduled(chosen_settings(options, **chosen)) as jobs:
        kernels = jobs.inputs()[1].kernels
    rows = []
    for each in kernels:
        axes = " ".join(map(str, each.shape)), " ".join(each.axis_types)
        twin = None if each.same_as == each.index else each.same_as
        rows.append((each.index, *axes, each.flops, each.bytes, ", ".join(each.operations), twin, each.source))
    print_table(("kernel", "shape", "axis types", "FLOPs", "bytes", "operations", "same as", "source"), rows)
    return 0
