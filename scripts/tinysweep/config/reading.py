"""Reads YAML and checks it against a model, with one plain message for the first mistake."""

import json
import re
from collections.abc import Hashable, Mapping, Sequence
from contextlib import suppress
from difflib import get_close_matches
from pathlib import Path
from typing import Any, TypeVar

import yaml
from pydantic import ValidationError
from pydantic_core import ErrorDetails

from tinysweep.config.section import Section, file_hint, nearest
from tinysweep.core.errors import UserError

S = TypeVar("S", bound=Section)
# By the first word of the type of pydantic's error.
WANTED = {"model": "a map of settings", "dict": "a map of settings", "int": "a whole number", "float": "a number"}


class _Loader(yaml.SafeLoader):
    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Hashable, Any]:
        seen = set()
        for key, _ in node.value:
            if isinstance(key, yaml.ScalarNode) and key.value in seen:
                raise yaml.MarkedYAMLError(problem=f"{key.value!r} is given twice", problem_mark=key.start_mark)
            seen.add(str(key.value))
        return super().construct_mapping(node, deep)

    def as_typed(self, node: yaml.ScalarNode) -> object:
        """To YAML 1.1, 010 is eight and 1:30 is ninety. What would not print as typed is text, for its key to read."""
        with suppress(ValueError):
            if str(number := json.loads(node.value)) == node.value:
                return number
        return node.value


for _kind in ("int", "float", "timestamp"):
    _Loader.add_constructor(f"tag:yaml.org,2002:{_kind}", _Loader.as_typed)


def read_yaml(path: Path) -> Any:
    try:
        text = path.read_text("utf-8-sig")
        for number, line in enumerate(text.split("\n"), 1):
            if "\xa0" in line.partition("#")[0]:  # YAML takes it for a letter
                raise UserError(f"{path}, line {number}: it has a no-break space, as from a web page: use a plain one")
        return yaml.load(text, _Loader)
    except OSError as error:
        raise UserError(f"cannot read {path}: {error.strerror}{file_hint(path)}") from None
    except yaml.MarkedYAMLError as error:
        where = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        problem = "YAML allows no tab here: use spaces" if "'\\t'" in str(error.problem) else error.problem
        problem = "a file holds only one YAML document" if "another document" in str(problem) else problem
        raise UserError(f"{path}{where}: {problem}") from None
    except (yaml.YAMLError, UnicodeError):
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
    cause = error["msg"].removeprefix("Value error, ").replace("Input should", "it should")
    match error["type"]:
        case kind if wanted := WANTED.get(kind.partition("_")[0]):
            cause = f"it should be {wanted}"
        case "missing" if isinstance(error["loc"][-1], int):
            return f"{where} is {error['input']!r}: it lists too few"
        case "missing":
            return f"{where} needs {error['loc'][-1]!r}"
        case "union_tag_not_found":
            slips = [key for key in place if get_close_matches(str(key).lower(), ["kind"])]
            return f"{where} needs a 'kind'" + (f", and has {slips[0]!r}" if slips else "")
        case "union_tag_invalid":
            return f"{where}.kind is {context['tag']!r}, which is not a kind: {nearest(context['tag'], choices)}"
        case "too_short" | "too_long":
            limit = f"least {context['min_length']}" if "min_length" in context else f"most {context['max_length']}"
            cause = f"it should list at {limit}"
        case "literal_error":
            hint = nearest(error["input"], re.findall(r"'(.*?)'", context["expected"]))
            cause += f": {hint}" * hint.endswith("?")
    return f"{where}: {cause}" if isinstance(error["input"], dict) else f"{where} is {error['input']!r}: {cause}"


def validated(model: type[S], raw: object, whole: str, folders: Sequence[Path] = ()) -> S:
    """`whole` is what messages call the top level. Relative paths may also be beside one of `folders`."""
    try:
        return model.model_validate(raw, context={"folders": folders})
    except ValidationError as error:
        raise UserError(_message(error.errors()[0], raw, whole)) from None
