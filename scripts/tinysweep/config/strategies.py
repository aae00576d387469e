"""The `strategy_defs:` section."""

import re
from contextlib import suppress
from math import prod
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from tinysweep.config.arithmetic import calculate
from tinysweep.config.rules import SHIPPED
from tinysweep.config.section import Amount, Count, Definition, File, Index, Many, Name, Only, Section, listed
from tinysweep.core.opts import MAX_GRID, expand
from tinysweep.core.program import Arithmetic, Frozen


def _identifier(text: str) -> str:
    if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", text):
        raise ValueError("it is not a C identifier")
    return text


def _readable(texts: tuple[str, ...]) -> tuple[str, ...]:
    expand(texts)
    return texts


def _ascending(kernels: tuple[int, ...]) -> tuple[int, ...]:
    if len(set(kernels)) < 2:
        raise ValueError("a region has two kernels or more: choose a single one with `only: {kernels: [...]}`")
    return tuple(sorted(set(kernels)))


def _number_if_possible(value: object) -> object:
    """Values from the command line arrive as text."""
    if isinstance(value, bool) or (isinstance(value, str) and re.fullmatch(r"-?[1-9]\d*|0", value)):
        return int(value)
    if isinstance(value, str) and "\n" in value:
        raise ValueError("a param's value is one line")
    return value


Identifier = Annotated[str, AfterValidator(_identifier)]
Param = Annotated[int | float | str, BeforeValidator(_number_if_possible)]
OptTexts = Annotated[tuple[str, ...], BeforeValidator(listed), AfterValidator(_readable)]
LaunchSize = Annotated[tuple[Count | str, ...], BeforeValidator(listed), Field(min_length=1, max_length=3)]


class StrategyOnly(Only):
    workloads: Many[Name] | None = None
    kernels: Many[Index] | None = None

    def allows_workload(self, *names: str | None) -> bool:
        return self.workloads is None or any(name and name.lower() in map(str.lower, self.workloads) for name in names)


class Strategy(Definition):
    only: StrategyOnly = Field(default_factory=StrategyOnly)

    @property
    def takes_regions(self) -> bool:
        return False


class Budgeted(Strategy):
    seconds: Amount = 30  # for each distinct kernel
    total_seconds: Amount | None = None  # instead: for a whole workload, shared by each kernel's part of its time
    cap_seconds: Amount | None = None  # the most of `total_seconds` that one kernel may take
    as_long_as: Name | None = None  # instead: for each kernel, the time that another strategy took


class Budget(Frozen):
    """The config's `budget`, as one strategy gets it."""

    seconds: float  # for all the strategies
    later: int  # how many follow this one
    hints: Path  # a cache: for each kernel's key, the library's best config so far


class DefaultDef(Strategy):
    kind: Literal["default"]


class OptList(Section):
    opts: OptTexts = ()
    stage_local: bool = False
    only: Only = Field(default_factory=Only)

    @model_validator(mode="before")
    @classmethod
    def _bare_list(cls, value: Any) -> Any:
        return value if isinstance(value, dict) else {"opts": value}


class OptsDef(Strategy):
    kind: Literal["opts"]
    configs: dict[Annotated[str, BeforeValidator(str)], OptList] = Field(min_length=1)
    stage_local: bool = False


class RulesDef(Strategy):
    kind: Literal["rules"]
    path: File | None = None
    shipped: Literal["cpu", "cuda", "dsp"] | None = None

    @model_validator(mode="after")
    def _one_file(self) -> Self:
        if (self.path is None) == (self.shipped is None):
            raise ValueError("rules need either `path` or `shipped`")
        return self

    @property
    def file(self) -> Path:
        return self.path or SHIPPED / f"{self.shipped}.yaml"

    @property
    def user_files(self) -> tuple[Path, ...]:
        return (self.file,)


class BeamDef(Budgeted):
    kind: Literal["beam"]
    width: Count = 2


class SearchDef(Budgeted):
    kind: Literal["search"]
    seed: Index = 0
    method: Literal["guided", "survey", "random"] = "guided"


class LibraryDef(Budgeted):
    kind: Literal["library"]
    configs: Many[str] | None = None  # only these, as the tables name them
    fuse: bool = True  # also try regions of several kernels

    @property
    def takes_regions(self) -> bool:
        return self.fuse


class LocalSizesDef(Budgeted):
    kind: Literal["local_sizes"]
    opts: OptTexts | None = None  # or `default`
    local_size: Annotated[tuple[Count, ...], Field(min_length=3, max_length=3)] | None = None  # only this one


class SourceDef(Strategy):
    kind: Literal["source"]
    path: File
    entry: Identifier
    params: dict[Identifier, Annotated[Many[Param], Field(min_length=1)]] = Field(default_factory=dict)
    global_size: LaunchSize | None = None
    local_size: LaunchSize | None = None
    shared_bytes: Index | str = 0
    images: dict[Index, tuple[Count | str, Count | str]] = Field(default_factory=dict)  # buffer: height and width
    threaded: bool = False
    arithmetic: Arithmetic = "plain"
    region: Annotated[Many[Index], AfterValidator(_ascending)] | None = None  # the kernels that it replaces together

    @property
    def takes_regions(self) -> bool:
        return self.region is not None

    @model_validator(mode="after")
    def _workable(self) -> Self:
        if (count := prod(map(len, self.params.values()))) > MAX_GRID:
            raise ValueError(f"params has {count:,} combinations, and the limit is {MAX_GRID:,}")
        first = {name: values[0] for name, values in self.params.items()}
        extents = (size for extent in self.images.values() for size in extent)
        for size in (*(self.global_size or ()), *(self.local_size or ()), self.shared_bytes, *extents):
            with suppress(ZeroDivisionError):  # that is one candidate's fault, not the config's
                calculate(size, first)
        return self


StrategyDef = Annotated[
    DefaultDef | OptsDef | RulesDef | BeamDef | SearchDef | LibraryDef | LocalSizesDef | SourceDef,
    Field(discriminator="kind"),
]
