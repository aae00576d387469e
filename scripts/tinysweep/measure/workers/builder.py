"""The service that turns candidates into binaries. It runs in workers, since tinygrad and compilers can hang."""

import errno
import hashlib
import os
from functools import cached_property, lru_cache
from math import prod
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from tinysweep.bridge.targets import target_of
from tinysweep.config.devices import DeviceDef
from tinysweep.core.candidate import Axis, Invalid, Tiling
from tinysweep.core.opts import Opts, opts_text
from tinysweep.core.program import Limits, Program
from tinysweep.core.records import Status
from tinysweep.devices import CompileError
from tinysweep.devices.cache import cached
from tinysweep.devices.previews import Preview, preview_of
from tinysweep.graph.ast import Ast
from tinysweep.measure.verify.cases import load_case
from tinysweep.measure.workers.worker import deadline

if TYPE_CHECKING:
    from tinysweep.bridge.lowering import Lowerer

DETAIL_LENGTH = 600


class Binary(NamedTuple):
    program: Program
    binary: bytes
    code: str  # equal for equal source and launches
    detail: str = ""
    preview: Preview | None = None
    parts: tuple["Binary", ...] = ()  # instead: one for each kernel of a region


class Refusal(NamedTuple):
    status: Status
    detail: str
    code: str = ""


def brief(error: object) -> str:
    """A compiler's message on one line, errors first."""
    lines = str(error).splitlines()
    return " ".join(" ".join([line for line in lines if "error" in line.lower()] or lines).split())[:DETAIL_LENGTH]


def code_of(program: Program) -> str:
    return hashlib.sha256(program.model_dump_json().encode()).hexdigest()[:16]


def _check_fit(program: Program, limits: Limits) -> None:
    """What a driver would refuse at the launch, where there is no driver."""
    for launch in program.launches if limits.local_threads else ():
        if (threads := prod(launch.local_size or (1,))) > limits.local_threads:
            raise Invalid(f"its work-group has {threads} threads, and the limit is {limits.local_threads}")
        if launch.shared_bytes > limits.local_bytes:
            raise Invalid(f"it takes {launch.shared_bytes} bytes of local memory, and there are {limits.local_bytes}")


@lru_cache(maxsize=4)
def _ast(case: Path) -> Ast:
    return load_case(case).ast


class Builder:
    def __init__(self, device: DeviceDef, limits: Limits) -> None:
        self._target, self._limits = target_of(device), limits
        self._is_timed = device.unit == "time"  # a preview predicts a time

    @cached_property
    def _lowerer(self) -> "Lowerer":
        from tinysweep.bridge.lowering import Lowerer

        return Lowerer(self._target.device, self._limits)

    def warm_up(self, lowering: bool) -> None:
        _ = lowering and self._lowerer

    def _compile(self, program: Program, case: Path) -> bytes:
        """Kept with the kernel's case, which is made afresh whenever the compiler or the package changes."""
        return cached(lambda: self._target.compile(program, self._limits), code_of(program), folder=case / "binaries")

    def build(self, case: Path, recipe: Tiling | Program, seen: frozenset[str], flops: int = 0) -> Binary | Refusal:
        """Code that is among `seen` is not compiled again. With `flops`, a generated kernel gets a preview."""
        lowerer, detail = self._lowerer if isinstance(recipe, Tiling) else None, ""
        try:
            with deadline("compiling"):
                if isinstance(recipe, Program):
                    program = recipe
                else:
                    assert lowerer is not None
                    program, applied = lowerer.lower(_ast(case), recipe)
                    detail = opts_text(applied, recipe.staged)
                if self._target.device.compile_only:
                    _check_fit(program, self._limits)
                if (code := code_of(program)) in seen:
                    return Refusal("duplicate", "", code)
                preview = preview_of(program, flops, self._limits) if lowerer and flops and self._is_timed else None
                binary = self._compile(preview.added_to(program) if preview else program, case)
                return Binary(program, binary, code, detail, preview)
        except Invalid as error:
            return Refusal("invalid", str(error)[:DETAIL_LENGTH])
        except CompileError as error:
            if os.strerror(errno.ENOSPC) in str(error):  # not the candidate's fault, so it must not become its row
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC)) from error
            return Refusal("compile_error", brief(error))

    def axes(self, case: Path, opts: Opts) -> tuple[Axis, ...] | None:
        """None where the Opts do not apply."""
        try:
            return self._lowerer.axes(_ast(case), opts)
        except Invalid:
            return None

    def beam_moves(self, case: Path, opts: Opts) -> list[Opts]:
        return self._lowerer.beam_moves(_ast(case), opts)
