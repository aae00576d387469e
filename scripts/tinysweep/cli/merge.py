"""`tinysweep merge FOLDER...`."""

import argparse
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

from tinysweep.analysis.console import summary_text
from tinysweep.analysis.merge import merge_records
from tinysweep.config.files import load_settings
from tinysweep.core.errors import UserError, trying_to
from tinysweep.core.paths import Paths
from tinysweep.pipeline.jobs.drawing import everything


def main(arguments: Sequence[str]) -> int:
    parser = argparse.ArgumentParser("tinysweep merge", description="Makes one results folder of several machines'.")
    parser.add_argument("folders", nargs="+", type=Path, help="each is the `out` of a finished run, or a published one")
    parser.add_argument("--into", type=Path, default=Path("results/merged"), help="default results/merged")
    parser.add_argument("--configfile", type=Path, action="append", default=[], help="for its `figures:` section")
    options = parser.parse_args(arguments)
    style, into = load_settings(options.configfile, {}).figures, options.into.expanduser()
    with trying_to(f"merge into {into}"):
        if into.exists() and any(into.iterdir()):
            raise UserError(f"{into} is not empty: remove it, or choose another with --into")
        into.parent.mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(prefix=".merging-", dir=into.parent) as scratch:
            new = Path(scratch) / "new"
            everything(merge_records(options.folders, Paths(new)), style, Paths(new))
            new.rename(into.resolve())
    print(summary_text(into), "", f"See {Paths(into).report}", sep="\n")
    return 0
