"""The whole config: three lists of names, and three maps that say what the names mean."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator, Field, ValidationError
from pydantic_core import ErrorDetails

from tinysweep.config.devices import DeviceDef, TimingSettings
from tinysweep.config.figures import FigureSettings
from tinysweep.config.section import Many, Name, Section, lower, nearest
from tinysweep.config.strategies import DefaultDef, StrategyDef
from tinysweep.config.workloads import WorkloadDef
from tinysweep.errors import UserError
from tinysweep.records import DEFAULT


def _lower_kind(fields: object) -> object:
    return {**fields, "kind": lower(fields["kind"])} if isinstance(fields, dict) and "kind" in fields else fields


def _usable_folder(path: Path) -> Path:
    if "{" in str(path) or "}" in str(path):
        raise ValueError("Snakemake would read its braces as wildcards")
    path = path.expanduser()
    if not (existing := next(place for place in (path, *path.absolute().parents) if place.exists())).is_dir():
        raise ValueError(f"{existing} is a file")
    return path


class Settings(Section):
    out: Annotated[Path, BeforeValidator(str), AfterValidator(_usable_folder)] = Path("results/local")
    devices: Many[Name] = ("auto",)
    workloads: Many[Name] = ()
    strategies: Many[Name] = ()
    timing: TimingSettings = Field(default_factory=TimingSettings)
    figures: FigureSettings = Field(default_factory=FigureSettings)
    device_defs: dict[Name, DeviceDef] = Field(default_factory=dict)
    workload_defs: dict[Name, Annotated[WorkloadDef, BeforeValidator(_lower_kind)]] = Field(default_factory=dict)
    strategy_defs: dict[Name, Annotated[StrategyDef, BeforeValidator(_lower_kind)]] = Field(default_factory=dict)

    @property
    def auto_devices(self) -> bool:
        return self.devices == ("auto",)


def _message(error: ErrorDetails, raw: Mapping[str, Any]) -> str:
    keys, place = [], raw
    for key in error["loc"]:  # pydantic's path also names union members, which the user never wrote
        if (isinstance(place, Mapping) and key in place) or (isinstance(place, list) and isinstance(key, int)):
            keys.append(str(key))
            place = place[key]  # type: ignore[index]
    where, context = ".".join(keys) or "the config", error.get("ctx", {})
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


def _resolve(key: str, names: Sequence[str], defined: Sequence[str]) -> tuple[str, ...]:
    folded = {name.lower(): name for name in defined}
    for name in names:
        if name.lower() not in folded:
            raise UserError(f"{key} has {name!r}, which is not defined: {nearest(name, list(defined))}")
    return tuple(dict.fromkeys(name if name in defined else folded[name.lower()] for name in names))


def _check_references(settings: Settings) -> None:
    for section, names in (("workload_defs", settings.workloads), ("strategy_defs", settings.strategies)):
        for name in names:
            definition = getattr(settings, section)[name]
            for kind in ("device", "workload"):
                defined = list(getattr(settings, f"{kind}_defs"))
                _resolve(f"{section}.{name}.only.{kind}s", getattr(definition.only, f"{kind}s", None) or (), defined)
            for path in definition.user_files:
                if not path.is_file():
                    raise UserError(f"{section}.{name} names {path}, and there is no such file")


def parse_settings(raw: Mapping[str, Any], folders: Sequence[Path] = ()) -> Settings:
    """Checks a merged config and spells its names out. Relative paths may also be beside one of `folders`."""
    try:
        settings = Settings.model_validate(dict(raw), context={"folders": folders})
    except ValidationError as error:
        raise UserError(_message(error.errors()[0], raw)) from None
    if DEFAULT in settings.strategy_defs and settings.strategy_defs[DEFAULT].kind != DEFAULT:
        raise UserError(f"strategy_defs.{DEFAULT} is tinygrad's own heuristic, and cannot be redefined")
    strategy_defs = {DEFAULT: DefaultDef(kind="default"), **settings.strategy_defs}

    def spelt(key: str, names: Sequence[str], defined: Mapping[str, object]) -> tuple[str, ...]:
        everything = [name.lower() for name in names] == ["all"] and "all" not in defined
        return tuple(defined) if everything else _resolve(key, names, list(defined))

    auto = [name.lower() for name in settings.devices] == ["auto"]
    settings = settings.model_copy(
        update={
            "devices": ("auto",) if auto else _resolve("devices", settings.devices, list(settings.device_defs)),
            "workloads": spelt("workloads", settings.workloads, settings.workload_defs),
            "strategies": tuple(dict.fromkeys((DEFAULT, *spelt("strategies", settings.strategies, strategy_defs)))),
            "strategy_defs": strategy_defs,
        }
    )
    for key in ("devices", "workloads"):
        if not getattr(settings, key):
            raise UserError(f"{key} is empty, so there is nothing to measure")
    _check_references(settings)
    return settings
