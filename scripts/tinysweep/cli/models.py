"""`tinysweep run model.onnx`: the config that a model's file on the command line stands for."""

import argparse
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import chain, count
from pathlib import Path
from typing import Any

from tinysweep.config.model_files import model_workload, stem_name
from tinysweep.config.reading import validated
from tinysweep.config.settings import Settings
from tinysweep.config.workloads import GgufDef, OnnxDef, WorkloadDef
from tinysweep.core.errors import Damaged, UserError
from tinysweep.core.paths import Paths
from tinysweep.core.records import Run, Schedule

OPTIONS = {
    "shapes": (["onnx"], "--shape goes with an .onnx file, as in `tinysweep run model.onnx --shape x=1x64`"),
    "inputs": (["onnx", "thneed"], "--inputs goes with an .onnx or a .thneed file"),
}
TAKE_A_SCRIPT = ("-s", "--snakefile", "--jobscript", "--js")  # Snakemake's
# A model can have hundreds of kernels, so one budget is for the whole of it.
TUNING = {"strategies": ["library", "search"], "budget": 90}
RECORDED_TUNING = {
    "strategies": ["local_sizes"],
    "strategy_defs": {"local_sizes": {"total_seconds": 180, "cap_seconds": 10}},
}


def _numbered(name: str) -> Iterator[str]:
    return chain([name], (f"{name[:90]}_{number}" for number in count(2)))


def _origin(definition: Mapping[str, Any]) -> list[object]:
    return [definition.get(key) or None for key in ("kind", "path", "shapes", "ranged", "inputs")]


def _holders(paths: Paths, name: str) -> Iterator[Mapping[str, Any]]:
    """The definitions that the results have under this name."""
    for path in paths.records.glob(f"*/{name}/schedule.json"):
        with suppress(Damaged):
            if definition := Schedule.load(path).definition:
                yield definition
            elif paths.run.exists():  # a record without one
                yield Run.load(paths.run).config.get("workload_defs", {}).get(name, {})


def named_apart(workloads: Mapping[str, dict[str, Any]], out: object) -> dict[str, dict[str, Any]]:
    """Another file of the same name, or the same file at another shape, gets a number, and replaces no result."""
    settings, named = validated(Settings, {"out": out, "workload_defs": workloads}, "the config"), {}
    _check_files(settings.workload_defs)
    for wanted, definition in workloads.items():
        origin = _origin(settings.workload_defs[wanted].model_dump(mode="json"))
        free = (name for name in _numbered(stem_name(Path(definition["path"]))) if name not in named)
        name = next(n for n in free if all(_origin(held) == origin for held in _holders(Paths(settings.out), n)))
        named[name] = definition
    return named


def split_models(arguments: Sequence[str]) -> tuple[dict[str, dict[str, Any]], list[str]]:
    """The workloads that the arguments name by file, and the arguments that are Snakemake's."""
    parser = argparse.ArgumentParser("tinysweep run MODEL", add_help=False, allow_abbrev=False)
    parser.add_argument("--shape", action="append", default=[], metavar="NAME=SIZES")
    parser.add_argument("--inputs", metavar="FILE.npz")
    parser.add_argument("--budget", metavar="SECONDS")
    options, words = parser.parse_known_args(arguments)
    workloads, rest = dict[str, dict[str, Any]](), []
    for before, word in zip(["", *words], words, strict=False):
        is_setting = word.startswith("-") or ("=" in word and not Path(word).expanduser().is_file())
        if is_setting or before in TAKE_A_SCRIPT or not (named := model_workload(word)):
            rest.append(word)
            continue
        name, definition = named
        workloads[next(each for each in _numbered(name) if workloads.get(each, definition) == definition)] = definition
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
    end = rest.index("--") if "--" in rest else len(rest)
    return workloads, [*rest[:end], *[f"--config=budget={options.budget}"] * (options.budget is not None), *rest[end:]]


def _check_files(workloads: Mapping[str, WorkloadDef]) -> None:
    """At once, and not after the device has been probed."""
    for name, definition in workloads.items():
        if isinstance(definition, GgufDef) and definition.path:
            from tinysweep.gguf_models.file import GgufFile
            from tinysweep.gguf_models.llama import Llama

            Llama.of(GgufFile(definition.path))
        if isinstance(definition, OnnxDef):
            from tinysweep.graph.onnx_inputs import given_inputs

            try:
                given_inputs(definition, {})
            except UserError as error:
                raise UserError(f"{name}: {error}") from None


def model_config(workloads: Mapping[str, dict[str, Any]], own: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
    """It goes after the user's `own` configs, and leaves them the strategies and devices if they speak of those."""
    config: dict[str, Any] = {"workloads": list(workloads), "workload_defs": dict(workloads)}
    recorded = all(definition["kind"] == "thneed" for definition in workloads.values())
    if recorded and not any("devices" in each for each in own):
        config["devices"] = ["cl"]  # `auto` would pass over a driver for the CPU
    if not any(key in each for each in own for key in ("strategies", "strategy_defs")):
        tuning = RECORDED_TUNING if recorded else TUNING
        config |= {key: value for key, value in tuning.items() if not any(key in each for each in own)}
    return config
