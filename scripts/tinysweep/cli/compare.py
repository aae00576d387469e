"""`tinysweep compare OLD NEW`."""

import argparse
from collections.abc import Sequence
from pathlib import Path

from tinysweep.analysis.compare import compare
from tinysweep.analysis.verdicts import TOLERANCE


def main(arguments: Sequence[str]) -> int:
    parser = argparse.ArgumentParser("tinysweep compare", description="Exits 1 on a regression and 2 on an error.")
    parser.add_argument("old", type=Path, help="a results folder")
    parser.add_argument("new", type=Path, help="a results folder")
    parser.add_argument("--tolerance", type=float, default=TOLERANCE, help="the change to allow (default %(default)s)")
    options = parser.parse_args(arguments)
    comparison = compare(options.old, options.new, options.tolerance)
    print(comparison.text)
    return int(comparison.regression)
