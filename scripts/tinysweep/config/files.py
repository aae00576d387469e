"""Reads config files more strictly than Snakemake does, and merges them over the shipped defaults."""

from collections.abc import Hashable, Mapping, Sequence
from functools import reduce
from pathlib import Path
from typing import Any

import yaml

from tinysweep.config.settings import Settings, parse_settings
from tinysweep.errors import UserError

PACKAGE = Path(__file__).parent.parent
# The Snakefile and its defaults: inside an installed package, or at the top of a checkout.
WORKFLOW = PACKAGE / "workflow" if (PACKAGE / "workflow/Snakefile").is_file() else PACKAGE.parent.parent


class _NoRepeats(yaml.SafeLoader):
    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Hashable, Any]:
        seen = set()
        for key, _ in node.value:
            if isinstance(key, yaml.ScalarNode) and key.value in seen:
                raise yaml.MarkedYAMLError(problem=f"{key.value!r} is given twice", problem_mark=key.start_mark)
            seen.add(str(key.value))
        return super().construct_mapping(node, deep)


def read_yaml(path: Path) -> Any:
    try:
        return yaml.load(path.read_bytes(), _NoRepeats)
    except OSError as error:
        raise UserError(f"cannot read {path}: {error.strerror}") from None
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        problem = "YAML allows no tab here: use spaces" if "'\\t'" in str(error.problem) else error.problem
        raise UserError(f"{path}{line}: {problem}") from None
    except yaml.YAMLError:
        raise UserError(f"{path} is not UTF-8 text: save it as UTF-8") from None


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
        if isinstance(value, Mapping) and isinstance(base.get(key), Mapping):
            result[key] = merged(base[key], value)
        elif value is not None or not isinstance(base.get(key), Mapping):
            result[key] = value
    return result
