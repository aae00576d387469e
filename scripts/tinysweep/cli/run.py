"""`tinysweep run`: Snakemake on the shipped workflow, with the flags that let a killed run carry on."""

import hashlib
import json
import os
import sys
from collections.abc import Sequence
from difflib import get_close_matches
from functools import reduce
from importlib.util import find_spec
from itertools import pairwise
from pathlib import Path

from tinysweep.cli.config_flags import TARGET, TARGETS, ConfigFlags, read_flags
from tinysweep.cli.models import model_config, named_apart, split_models
from tinysweep.config.files import SNAKEFILE, WORKFLOW, merged, read_config
from tinysweep.config.section import NAME, nearest
from tinysweep.core.errors import UserError
from tinysweep.core.files import write_atomically

FLAGS = ("--rerun-incomplete", "--scheduler", "greedy")
SWITCHES = ("-F", "--forceall", "-f", "--force", "-n", "--dry-run", "-k", "--keep-going")
# Any other flag may ask for something that only Snakemake's own output shows.
DISPLAYED = (
    "-F",
    "--forceall",
    "-f",
    "--force",
    "-k",
    "--keep-going",
    "--cores",
    "-c",
    "--config",
    "--configfile",
    "--",
)
HELP = """\
usage: tinysweep run [MODEL ...] [TARGET ...] [OPTION ...]

Finds, verifies and times the fastest version of each model. If it is interrupted, the same command carries on.

  MODEL                   an .onnx, .gguf, .pt2, .py, .pkl or .thneed file, or else the config's workloads
  --shape NAME=SIZES      an ONNX input's shape, as input_ids=1x128, or a dimension's size or range, as sequence=1..512
  --inputs FILE.npz       real inputs, by name
  --budget SECONDS        for the search on each model and device; 0 takes first choices, and more carries on
  --configfile FILE       your own config, which `tinysweep init` starts
  --config KEY=VALUE ...  as devices=cpu,cuda or out=results/mine
  --cores N               for the jobs that time nothing (4)
  --slurm                 submit the jobs to a cluster
  -n                      list what would run
  -k                      go on with the other workloads when one fails
  -F                      measure again

  TARGET                  without one, everything but `export`, `ablation` and `paper`
    winners               the file that tinysweep.tuned applies
    export                each model as a C library
    ablation              each model's time with each technique added in turn
    sweep_DEVICE          one device's measurements
    tables                the measurements and their tables
    figures               from what is stored, with no measuring
    paper                 the figures of the published results

Other options go to Snakemake: see `snakemake --help`."""


def _writable(folder: Path) -> bool:
    nearest = next(place for place in (folder, *folder.parents) if os.path.exists(place))
    return nearest.is_dir() and os.access(nearest, os.W_OK)


def _check_targets(flags: ConfigFlags) -> None:
    """Snakemake would take a misspelt one for a file. A word after most flags is that flag's, and is left alone."""
    own_snakefile = any(word.partition("=")[0] in ("-s", "--snakefile") for word in flags.others)
    if own_snakefile or any(key.startswith("device_defs") for key in flags.settings):
        return  # there are then targets that cannot be seen from here
    devices = reduce(merged, map(read_config, [WORKFLOW / "config.yaml", *flags.files]))["device_defs"]
    known = [*TARGETS, *(f"sweep_{device}" for device in (devices if isinstance(devices, dict) else ()))]
    for before, word in pairwise(["", *flags.others]):
        is_target = not before or before in SWITCHES or before.isdigit() or TARGET.fullmatch(before)
        is_unknown = NAME.fullmatch(word) and word not in (*known, "sweep") and not os.path.exists(word)
        if is_target and is_unknown and get_close_matches(word.lower(), known, 1, 0.7):
            raise UserError(f"{word!r} is not a target: {nearest(word, known)}")


def snakemake_arguments(arguments: Sequence[str]) -> list[str]:
    """Models that are named by their files become one more config file."""
    workloads, rest = split_models(arguments)
    flags = read_flags(rest)
    # Snakemake reads these before it reaches the Snakefile, and answers a bad or an empty one with a traceback.
    configs = {file: config for file in flags.files if (config := read_config(file))}
    flags.files = list(configs)
    if workloads:
        outs = [*(config.get("out") for config in configs.values()), flags.settings.get("out")]
        workloads = named_apart(workloads, next(filter(None, reversed(outs)), None))
        text = json.dumps(model_config(workloads, list(configs.values())), ensure_ascii=False).encode()
        flags.files.append(Path(f".snakemake/tinysweep-{hashlib.sha256(text).hexdigest()[:12]}.json").absolute())
        write_atomically(flags.files[-1], text)
    _check_targets(flags)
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
    if {"-h", "--help"} & set(arguments):
        print(HELP)
        return 0
    arguments = _with_executor(snakemake_arguments(arguments))
    if all(word.partition("=")[0] in DISPLAYED for word in arguments if word.startswith("-")):
        arguments, os.environ["TINYSWEEP_DISPLAY"] = ["--logger=tinysweep", *arguments], "1"
    if not _writable(Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache").expanduser().absolute()):
        os.environ["XDG_CACHE_HOME"] = str(Path(".snakemake/cache").absolute())
    command = [sys.executable, "-P", "-m", "snakemake", "--snakefile", SNAKEFILE, *FLAGS]
    return os.execv(sys.executable, [*command, *arguments])
