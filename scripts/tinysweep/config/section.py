"""What every part of the config shares: unknown keys are errors, and plain slips mean what they plainly mean."""

import os
import re
from collections.abc import Sequence
from difflib import get_close_matches
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar, get_args, get_origin

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, ValidationInfo, model_validator

T = TypeVar("T")
SIZES = re.compile(r"\(?\d+(?: *[x×,] *\d+)+\)?")
NAME = re.compile(r"[A-Za-z0-9_][A-Za-z0-9_.-]{0,99}")


def nearest(word: object, choices: list[str]) -> str:
    folded = {choice.lower(): choice for choice in choices}
    near = get_close_matches(str(word).lower(), folded, 1)
    return f"did you mean {folded[near[0]]!r}?" if near else f"the choices are {', '.join(choices)}"


def file_hint(missing: Path) -> str:
    """The end of a message, where a file beside it has nearly its name."""
    try:
        names = [file.name for file in missing.parent.iterdir() if file.is_file() and file != missing]
    except OSError:
        return ""
    return "".join(f": did you mean {name!r}?" for name in get_close_matches(missing.name, names, 1, 0.75))


def _as_list(value: object) -> object:
    if isinstance(value, str):
        return [part.strip() for part in value.split(",") if part.strip()]
    return listed(value)


def _safe_name(value: object) -> object:
    """Names become folders and Snakemake targets."""
    if isinstance(value, bool) or not isinstance(value, str | int) or not NAME.fullmatch(str(value)):
        raise ValueError("a name has up to 100 letters, digits, '_', '.' and '-', and starts with none of the last two")
    return str(value)


def _existing_file(value: Path, info: ValidationInfo) -> Path:
    """Looks in the working folder, then beside each config file."""
    folders = [Path.cwd(), *(info.context or {}).get("folders", ())]
    places = [folder / os.path.expanduser(value) for folder in folders]
    found = next((place for place in places if place.is_file()), places[0])
    # An ONNX model's external data may lie beside a link to it, and a link's target may lack the telling suffix.
    return found.parent.resolve() / found.name if found.suffix.lower() in (".onnx", ".pt2") else found.resolve()


def _number(value: object) -> object:
    if isinstance(value, bool):
        raise ValueError("it should be a number")
    if isinstance(value, str) and re.fullmatch(r"[-+]?\d+\.?\d*[eE][-+]?\d+", value):  # text to YAML 1.1
        return float(value)
    return value


def listed(value: object) -> Sequence[object]:
    """For lists whose items may hold commas."""
    return value if isinstance(value, list | tuple) else [value]


def lower(value: object) -> object:
    return value.strip().lower() if isinstance(value, str) else value


# A list, which may also be written as one item or as "a,b".
Many = Annotated[tuple[T, ...], BeforeValidator(_as_list)]
Name = Annotated[str, BeforeValidator(_safe_name)]
File = Annotated[Path, AfterValidator(_existing_file)]
Count = Annotated[int, BeforeValidator(_number), Field(gt=0)]
Index = Annotated[int, BeforeValidator(_number), Field(ge=0)]
Amount = Annotated[float, BeforeValidator(_number), Field(gt=0)]
Seconds = Annotated[float, BeforeValidator(_number), Field(ge=0)]


def _choices(annotation: object) -> list[object]:
    parts = get_args(annotation)
    return list(parts) if get_origin(annotation) is Literal else [each for part in parts for each in _choices(part)]


def _holds_sizes(annotation: object) -> bool:
    return get_origin(annotation) is tuple and get_args(annotation)[0] in (Count, Index)


def _as_spelt(value: object, annotation: object) -> object:
    """A key's fixed choice may be in any case, or a number as text. Its sizes may be 1x3x8x8 or (1, 3, 8, 8)."""
    if isinstance(value, str) and _holds_sizes(annotation) and SIZES.fullmatch(value):
        return re.findall(r"\d+", value)
    folded = {str(choice).lower(): choice for choice in _choices(annotation)}
    return folded.get(value.strip().lower(), value) if isinstance(value, str) else value


class Section(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False, defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, fields: Any) -> Any:
        if not isinstance(fields, dict):
            return fields
        for key in fields:
            if key not in cls.model_fields:
                raise ValueError(f"{key!r} is not a setting here: {nearest(key, list(cls.model_fields))}")
        return {
            key: _as_spelt(value, cls.model_fields[key].annotation)
            for key, value in fields.items()
            if value is not None
        }


class Definition(Section):
    """Of a workload or a strategy."""

    @property
    def user_files(self) -> tuple[Path, ...]:
        """All that its keys name. They must exist, and an edit to one reruns it."""
        return tuple(each for _, value in self for each in listed(value) if isinstance(each, Path))


class Only(Section):
    """Where something applies. What is left out is not restricted."""

    devices: Many[Name] | None = None
    targets: Many[Annotated[str, AfterValidator(str.upper)]] | None = None  # tinygrad's device names

    def allows(self, device: str, target: str) -> bool:
        named = self.devices is None or device.lower() in map(str.lower, self.devices)
        return named and (self.targets is None or target in self.targets)
