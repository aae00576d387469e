"""Reads YAML and checks it against a model, with one plain message for the first mistake."""

from collections.abc import Hashable, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar

import yaml
from pydantic import ValidationError
from pydantic_core import ErrorDetails

from tinysweep.config.section import Section, nearest
from tinysweep.errors import UserError

S = TypeVar("S", bound=Section)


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


def _message(error: ErrorDetails, raw: Any, whole: str) -> str:
    keys: list[str] = []
    place: Any = raw
    for key in error["loc"]:  # pydantic's path also names union members, which the user never wrote
        parts = dict(enumerate(place)) if isinstance(place, list) else place
        if isinstance(parts, Mapping) and key in parts:
            keys.append(str(key))
            place = parts[key]
    where, context = ".".join(keys) or whole, error.get("ctx", {})
    choices = [word.strip("' ") for word in context.get("expected_tags", "").split(",")]
    match error["type"]:
        case "missing":
            return f"{where} needs {error['loc'][-1]!r}"
        case "union_tag_not_found":
            return f"{where} needs a 'kind'"
        case "union_tag_invalid":
            return f"{where}.kind is {context['tag']!r}, which is not a kind: {nearest(context['tag'], choices)}"
    cause = error["msg"].removeprefix("Value error, ").replace("Input should", "it should")
    cause = "it should be a map of settings" if error["type"] in ("model_type", "model_attributes_type") else cause
    return f"{where}: {cause}" if isinstance(error["input"], dict) else f"{where} is {error['input']!r}: {cause}"


def validated(model: type[S], raw: object, whole: str, folders: Sequence[Path] = ()) -> S:
    """`whole` is what messages call the top level. Relative paths may also be beside one of `folders`."""
    try:
        return model.model_validate(raw, context={"folders": folders})
    except ValidationError as error:
        raise UserError(_message(error.errors()[0], raw, whole)) from None
