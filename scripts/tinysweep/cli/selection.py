"""How subcommands find their config."""

import argparse
from pathlib import Path
from typing import Any

from tinysweep.config.files import load_settings
from tinysweep.config.settings import Settings


def add_config_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--configfile", type=Path, action="append", default=[], help="as for `tinysweep run`")
    parser.add_argument("--out", help="the results folder, if it is not the config's")


def chosen_settings(options: argparse.Namespace, **changes: Any) -> Settings:
    return load_settings(options.configfile, changes | ({"out": options.out} if options.out else {}))
