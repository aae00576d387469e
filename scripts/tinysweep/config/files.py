"""Reads config files more strictly than Snakemake does, and merges them over the shipped defaults."""

from collections.abc import Mapping, Sequence
from functools import reduce
from pathlib import Path
from typing import Any

from tinysweep.config.reading import read_yaml
from tinysweep.config.settings import Settings, parse_settings
from tinysweep.core.errors import UserError

PACKAGE = Path(__file__).parent.parent
# The Snakefile and its defaults: inside an installed package, or at the top of a checkout.
WORKFLOW = PACKAGE / "workflow" if (PACKAGE / "workflow/Snakefile").is_file() else PACKAGE.parent.parent
SNAKEFILE = str(WORKFLOW / "Snakefile")
DEFINITIONS = ("device_defs", "workload_defs", "strategy_defs")


def read_config(path: Path) -> dict[str, Any]:
    fields = read_yaml(path)
    if not isinstance(fields, dict | None):
        raise UserError(f"{path} should be a map of settings, such as `workloads: [fastvit_stage1]`")
    return fields or {}


def load_settings(files: Sequence[Path], changes: Mapping[str, Any]) -> Settings:
    """The defaults, then each file, then `changes`."""
    raw = reduce(merged, [*map(read_config, files), changes], read_config(WORKFLOW / "config.yaml"))
    return parse_settings(raw, [file.parent for file in files])


def merged(base: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    """Maps merge and lists replace, as in Snakemake. An empty section is no change; a new `kind` starts afresh."""
    if str(changes.get("kind", base.get("kind"))).lower() != str(base.get("kind", changes.get("kind"))).lower():
        return dict(changes)
    result = dict(base)
    for key, value in changes.items():
        if key in DEFINITIONS and isinstance(value, Mapping):  # `CPU` is `cpu` there too
            known = {str(name).lower(): name for name in base.get(key) or () if name not in value}
            value = {known.get(str(name).lower(), name): each for name, each in value.items()}
        if isinstance(value, Mapping) and isinstance(base.get(key), Mapping):
            result[key] = merged(base[key], value)
        elif value not in (None, []) or not isinstance(base.get(key), Mapping):
            result[key] = value
    return result
