"""`tinysweep init`."""

import argparse
import shlex
from collections.abc import Sequence
from pathlib import Path

from tinysweep.core.errors import trying_to

USUAL_NAME = "tinysweep.yaml"


def main(arguments: Sequence[str]) -> int:
    parser = argparse.ArgumentParser("tinysweep init", description="Writes a short, commented config.")
    parser.add_argument("file", nargs="?", type=Path, default=Path(USUAL_NAME), help=f"default {USUAL_NAME}")
    path = parser.parse_args(arguments).file
    with trying_to(f"write {path}"), path.open("x", encoding="utf-8") as file:
        file.write(Path(__file__).with_name("starter.yaml").read_text("utf-8"))
    print(f"Wrote {path}. Next: tinysweep run --configfile {shlex.quote(str(path))}")
    return 0
