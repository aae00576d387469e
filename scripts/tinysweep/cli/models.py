"""`tinysweep run model.onnx`: the config that a model's file on the command line stands for."""

import argparse
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from tinysweep.errors import UserError

KINDS = {".onnx": "onnx", ".py": "python", ".pkl": "jit", ".pickle": "jit"}
TAKE_A_SCRIPT = ("-s", "--snakefile", "--jobscript", "--js")  # Snakemake's
# A model can have hundreds of kernels, so the budgets are for the whole of it.
TUNING = {
    "strategies": ["library", "search"],
    "strategy_defs": {
        "library": {"total_seconds": 180, "cap_seconds": 30},
        "search": {"total_seconds": 360, "cap_seconds": 30},
    },
}


def split_models(arguments: Sequence[str]) -> tuple[dict[str, dict[str, Any]], list[str]]:
    """The workloads that the arguments name by file, and the arguments that are Snakemake's."""
    parser = argparse.ArgumentParser("tinysweep run MODEL", add_help=False, allow_abbrev=False)
    parser.add_argument("--shape", action="append", default=[], metavar="NAME=SIZES")
    parser.add_argument("--inputs", metavar="FILE.npz")
    options, words = parser.parse_known_args(arguments)
    workloads, rest = dict[str, dict[str, Any]](), []
    for before, word in zip(["", *words], words, strict=False):
        path = Path(word).expanduser()
        is_setting = word.startswith("-") or ("=" in word and not path.is_file())
        if path.suffix.lower() not in KINDS or is_setting or before in TAKE_A_SCRIPT:
            rest.append(word)
            continue
        if not path.is_file():
            raise UserError(f"there is no such file as {word}")
        name = re.sub(r"[^A-Za-z0-9_.-]+", "_", path.stem).lstrip(".-")[:100] or "model"
        definition: dict[str, Any] = {"kind": KINDS[path.suffix.lower()], "path": str(path.resolve())}
        if workloads.setdefault(name, definition) != definition:
            raise UserError(f"two of the models would be called {name!r}: rename one, or define them in a config file")
    onnx = [definition for definition in workloads.values() if definition["kind"] == "onnx"]
    if (options.shape or options.inputs) and not onnx:
        raise UserError("--shape and --inputs go with an .onnx file, as in `tinysweep run model.onnx --shape x=1x64`")
    if slips := [shape for shape in options.shape if "=" not in shape]:
        raise UserError(f"--shape takes a name and its sizes, as in input_ids=1x64, and got {slips[0]!r}")
    for definition in onnx:
        definition |= {"shapes": dict(shape.rsplit("=", 1) for shape in options.shape)} if options.shape else {}
        definition |= {"inputs": str(Path(options.inputs).expanduser().resolve())} if options.inputs else {}
    return workloads, rest


def model_config(workloads: Mapping[str, dict[str, Any]], own: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
    """It goes after the user's `own` configs, and leaves the strategies to them if they say anything of those."""
    chosen = any(key in config for config in own for key in TUNING)
    return {"workloads": list(workloads), "workload_defs": dict(workloads), **({} if chosen else TUNING)}
