"""The whole config: three lists of names, and three maps that say what the names mean."""

import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any

from pydantic import BeforeValidator, Field

from tinysweep.config.devices import TARGETS, DeviceDef, TimingSettings
from tinysweep.config.figures import FigureSettings
from tinysweep.config.reading import validated
from tinysweep.config.rules import load_rules
from tinysweep.config.section import Many, Name, Only, Seconds, Section, file_hint, lower, nearest
from tinysweep.config.strategies import Budgeted, DefaultDef, OptsDef, RulesDef, StrategyDef
from tinysweep.config.workloads import WorkloadDef
from tinysweep.core.errors import UserError
from tinysweep.core.records import DEFAULT


def _lower_kind(fields: object) -> object:
    return {**fields, "kind": lower(fields["kind"])} if isinstance(fields, dict) and "kind" in fields else fields


def _usable_folder(value: object) -> Path:
    if isinstance(value, bool | list | dict) or not str(value).strip() or re.search(r"[\0\n]", str(value)):
        raise ValueError("it should be one folder's path")
    if "{" in str(value) or "}" in str(value):
        raise ValueError("Snakemake would read its braces as wildcards")
    path = Path(os.path.expanduser(str(value)))
    if str(path).startswith("~"):
        raise ValueError("there is no such user")
    if not (existing := next(place for place in (path, *path.absolute().parents) if os.path.exists(place))).is_dir():
        raise ValueError(f"{existing} is a file")
    return path


class Settings(Section):
    out: Annotated[Path, BeforeValidator(_usable_folder)] = Path("results/local")
    devices: Many[Name] = ("auto",)
    workloads: Many[Name] = ()
    strategies: Many[Name] = ()
    budget: Seconds | None = None  # for all strategies, on each workload and device, in place of their own
    timing: TimingSettings = Field(default_factory=TimingSettings)
    figures: FigureSettings = Field(default_factory=FigureSettings)
    device_defs: dict[Name, DeviceDef] = Field(default_factory=dict)
    workload_defs: dict[Name, Annotated[WorkloadDef, BeforeValidator(_lower_kind)]] = Field(default_factory=dict)
    strategy_defs: dict[Name, Annotated[StrategyDef, BeforeValidator(_lower_kind)]] = Field(default_factory=dict)

    @property
    def auto_devices(self) -> bool:
        return self.devices == ("auto",)


def _resolve(key: str, names: Sequence[str], defined: Sequence[str]) -> tuple[str, ...]:
    folded = {name.lower(): name for name in defined}
    for name in names:
        if name.lower() not in folded:
            raise UserError(f"{key} has {name!r}, which is not defined: {nearest(name, list(defined))}")
    return tuple(dict.fromkeys(name if name in defined else folded[name.lower()] for name in names))


def _check_only(key: str, only: Only, settings: Settings) -> None:
    """A misspelt name would quietly rule everything out."""
    known = {"devices": [*settings.device_defs], "workloads": [*settings.workload_defs], "targets": TARGETS}
    for kind, defined in known.items():
        _resolve(f"{key}.only.{kind}", getattr(only, kind, None) or (), defined)


def _check_references(settings: Settings) -> None:
    if "probe.json" in settings.workloads:
        raise UserError("workload_defs.probe.json would lie where a device's record does: choose another name")
    for section, names in (("workload_defs", settings.workloads), ("strategy_defs", settings.strategies)):
        for name in names:
            definition = getattr(settings, section)[name]
            _check_only(f"{section}.{name}", definition.only, settings)
            if isinstance(definition, OptsDef):
                for label, config in definition.configs.items():
                    _check_only(f"{section}.{name}.configs.{label}", config.only, settings)
            for path in definition.user_files:
                if not path.is_file():
                    raise UserError(f"{section}.{name} names {path}, and there is no such file{file_hint(path)}")
            if isinstance(definition, RulesDef):
                load_rules(definition.file)
            if isinstance(definition, Budgeted) and (other := definition.as_long_as):
                leader = settings.strategy_defs[other] if other in settings.strategies else None
                if leader is None or getattr(leader, "as_long_as", None):
                    own = [s for s in settings.strategies if not getattr(settings.strategy_defs[s], "as_long_as", None)]
                    raise UserError(
                        f"{section}.{name}.as_long_as is {other!r}, which is not one of `strategies` with its own "
                        f"budget: {nearest(other, own)}"
                    )


def parse_settings(raw: Mapping[str, Any], folders: Sequence[Path] = ()) -> Settings:
    """Checks a merged config and spells its names out. Relative paths may also be beside one of `folders`."""
    settings = validated(Settings, dict(raw), "the config", folders)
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
