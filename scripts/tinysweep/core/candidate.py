"""What a strategy proposes. Every candidate becomes a Program, and takes the same path from there."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from tinysweep.core.opts import Opts
from tinysweep.core.program import Program


class Invalid(Exception):
    """The candidate does not apply to this kernel on this device."""


class Axis(NamedTuple):
    size: int
    type: str  # LOOP, GLOBAL, REDUCE, LOCAL, UPCAST, ...
    strides: tuple[int, ...]  # in each access, outputs first; 0 where the access does not move with it
    masked: bool = False  # some access falls outside its buffer along it, as in a padded convolution
    work: tuple[int, ...] = ()  # for each group of operations that share their axes, its instructions; or 0 likewise


class Tiling(NamedTuple):
    opts: Opts | None  # None asks for tinygrad's heuristic
    staged: bool = False
    most_uops: int | None = None


@dataclass(frozen=True)
class Candidate:
    config: str  # unique among one strategy's candidates for one kernel
    recipe: Tiling | Program | Invalid
    params: Mapping[str, int | float | str] = field(default_factory=dict)
