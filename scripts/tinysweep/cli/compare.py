"""`tinysweep compare OLD NEW`."""

import argparse
from collections.abc import Sequence
from pathlib import Path

from tinysweep.analysis.compare import compare
from tinysweep.analysis.verdicts import TOLERANCE
from tinysweep.core.errors import UserError


def main(arguments: Sequence[str]) -> int:
    parser = argparse.ArgumentParser("tinysweep compare", description="Exits 1 if slower, and 2 if it cannot tell.")
    parser.add_argument("old", type=Path, help="a results folder")
    parser.add_argument("new", type=Path, help="a results folder")
    parser.add_argument("--tolerance", type=float, default=TOLERANCE, help="the change to allow (default %(default)s)")
    options = parser.parse_args(arguments)
    comparison = compare(options.old, options.new, options.tolerance)
    print(comparison.text)
    if comparison.gaps:
        raise UserError(f"could not compare {', '.join(comparison.gaps)}")
    return int(comparison.regression)
