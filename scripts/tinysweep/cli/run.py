"""`tinysweep run`: Snakemake on the shipped workflow, with the flags that let a killed run carry on."""

import hashlib
import json
import os
import sys
from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path

from tinysweep.cli.config_flags import read_flags
from tinysweep.cli.models import model_config, split_models
from tinysweep.config.files import SNAKEFILE, WORKFLOW, read_config
from tinysweep.errors import UserError
from tinysweep.records import write_atomically

FLAGS = ("--rerun-incomplete", "--scheduler", "greedy")


def _writable(folder: Path) -> bool:
    nearest = next(place for place in (folder, *folder.parents) if os.path.exists(place))
    return nearest.is_dir() and os.access(nearest, os.W_OK)


def snakemake_arguments(arguments: Sequence[str]) -> list[str]:
    """Models that are named by their files become one more config file."""
    workloads, rest = split_models(arguments)
    flags = read_flags(rest)
    # Snakemake reads these before it reaches the Snakefile, and answers a bad or an empty one with a traceback.
    configs = {file: config for file in flags.files if (config := read_config(file))}
    flags.files = list(configs)
    if workloads:
        text = json.dumps(model_config(workloads, list(configs.values())), ensure_ascii=False).encode()
        flags.files.append(Path(f".snakemake/tinysweep-{hashlib.sha256(text).hexdigest()[:12]}.json").absolute())
        write_atomically(flags.files[-1], text)
    return flags.words()


def _with_executor(arguments: Sequence[str]) -> list[str]:
    """`--cores` would override a profile's, and would cap a whole cluster's jobs."""
    if "--slurm" in arguments:
        if find_spec("snakemake_executor_plugin_slurm") is None:
            raise UserError(f"--slurm needs: {sys.executable} -m pip install snakemake-executor-plugin-slurm")
        return [f"--profile={WORKFLOW / 'envs/slurm'}" if word == "--slurm" else word for word in arguments]
    has_profile = any(word.partition("=")[0] == "--profile" for word in arguments)
    return list(arguments) if has_profile else ["--cores=4", *arguments]


def main(arguments: Sequence[str]) -> int:
    arguments = _with_executor(snakemake_arguments(arguments))
    if not _writable(Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache").expanduser().absolute()):
        os.environ["XDG_CACHE_HOME"] = str(Path(".snakemake/cache").absolute())
    command = [sys.executable, "-P", "-m", "snakemake", "--snakefile", SNAKEFILE, *FLAGS]
    os.execv(sys.executable, [*command, *arguments])
