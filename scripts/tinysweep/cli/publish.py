"""`tinysweep publish NAME`."""

import argparse
from collections.abc import Sequence
from pathlib import Path

from tinysweep.analysis.publish import publish


def main(arguments: Sequence[str]) -> int:
    parser = argparse.ArgumentParser("tinysweep publish", description="Copies a run, without names or paths of yours.")
    parser.add_argument("name", help="the folder to make under results/published/")
    parser.add_argument("--results", type=Path, default=Path("results/local"), help="the run (default results/local)")
    parser.add_argument("--into", type=Path, default=Path("results/published"), help="default results/published")
    options = parser.parse_args(arguments)
    print(f"published to {publish(options.results, options.name, options.into)}")
    return 0
