"""`tinysweep run model.onnx`: the config that a model's file on the command line stands for."""

import argparse
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from tinysweep.config.model_files import model_workload
from tinysweep.errors import UserError

OPTIONS = {
    "shapes": (["onnx"], "--shape goes with an .onnx file, as in `tinysweep run model.onnx --shape x=1x64`"),
    "inputs": (["onnx", "thneed"], "--inputs goes with an .onnx or a .thneed file"),
}
TAKE_A_SCRIPT = ("-s", "--snakefile", "--jobscript", "--js")  # Snakemake's
# A model can have hundreds of kernels, so the budgets are for the whole of it.
TUNING = {
    "strategies": ["library", "search"],
    "strategy_defs": {
        "library": {"total_seconds": 180, "cap_seconds": 30},
        "search": {"total_seconds": 360, "cap_seconds": 30},
    },
}
RECORDED_TUNING = {
    "strategies": ["local_sizes"],
    "strategy_defs": {"local_sizes": {"total_seconds": 180, "cap_seconds": 10}},
}


def split_models(arguments: Sequence[str]) -> tuple[dict[str, dict[str, Any]], list[str]]:
    """The workloads that the arguments name by file, and the arguments that are Snakemake's."""
    parser = argparse.ArgumentParser("tinysweep run MODEL", add_help=False, allow_abbrev=False)
    parser.add_argument("--shape", action="append", default=[], metavar="NAME=SIZES")
    parser.add_argument("--inputs", metavar="FILE.npz")
    options, words = parser.parse_known_args(arguments)
    workloads, rest = dict[str, dict[str, Any]](), []
    for before, word in zip(["", *words], words, strict=False):
        is_setting = word.startswith("-") or ("=" in word and not Path(word).expanduser().is_file())
        if is_setting or before in TAKE_A_SCRIPT or not (named := model_workload(word)):
            rest.append(word)
            continue
        name, definition = named
        if workloads.setdefault(name, definition) != definition:
            raise UserError(f"two of the models would be called {name!r}: rename one, or define them in a config file")
    if slips := [shape for shape in options.shape if "=" not in shape]:
        raise UserError(f"--shape takes a name and its sizes, as in input_ids=1x64, and got {slips[0]!r}")
    given = {
        "shapes": dict(shape.rsplit("=", 1) for shape in options.shape),
        "inputs": options.inputs and str(Path(options.inputs).expanduser().resolve()),
    }
    for key, (kinds, usage) in OPTIONS.items():
        takers = [definition for definition in workloads.values() if definition["kind"] in kinds]
        if given[key] and not takers:
            raise UserError(usage)
        for definition in takers if given[key] else ():
            definition[key] = given[key]
    return workloads, rest


def model_config(workloads: Mapping[str, dict[str, Any]], own: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
    """It goes after the user's `own` configs, and leaves them the strategies and devices if they speak of those."""
    config: dict[str, Any] = {"workloads": list(workloads), "workload_defs": dict(workloads)}
    recorded = all(definition["kind"] == "thneed" for definition in workloads.values())
    if recorded and not any("devices" in each for each in own):
        config["devices"] = ["cl"]  # `auto` would pass over a driver for the CPU
    if not any(key in each for each in own for key in TUNING):
        config |= RECORDED_TUNING if recorded else TUNING
    return config
