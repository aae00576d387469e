"""`tinysweep export RESULTS -o FOLDER`."""

import argparse
import shlex
from collections.abc import Sequence
from pathlib import Path

from tinysweep.deploy.export import export
from tinysweep.deploy.instruction_sets import INSTRUCTION_SETS
from tinysweep.deploy.plans import chosen, find_plan


def main(arguments: Sequence[str]) -> int:
    parser = argparse.ArgumentParser("tinysweep export", description="Writes a tuned model as C that needs no Python.")
    parser.add_argument("results", nargs="?", default="results/local", help="the run (default results/local)")
    parser.add_argument("-o", "--output", type=Path, required=True, help="the folder to make")
    parser.add_argument("--workload", help="may be left out where there is one")
    parser.add_argument("--device", help="may be left out where there is one")
    parser.add_argument("--target", help=f"{', '.join(INSTRUCTION_SETS)}, or a GPU's sm_NN (default: as it was tuned)")
    parser.add_argument("--prefix", help="of the C names (default: model_WORKLOAD)")
    parser.add_argument("--relaxed", action="store_true", help="admit winners that round differently")
    options = parser.parse_args(arguments)
    (plan, weights), folder = find_plan(options.results, options.workload, options.device), options.output.expanduser()
    export(chosen(plan, options.relaxed), weights, folder, options.target, options.prefix)
    print(f"Exported. Build and check it with: make -j -C {shlex.quote(str(folder))} all check")
    return 0
