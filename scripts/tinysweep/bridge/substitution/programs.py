"""A winner's launches, as programs that tinygrad takes to be compiled."""

import hashlib
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import NamedTuple, NoReturn

from tinygrad.engine.realize import runtime_cache
from tinygrad.renderer import Estimates
from tinygrad.uop.ops import KernelInfo, Ops, ProgramInfo, UOp

from tinysweep.bridge.substitution.runtimes import Runtimes
from tinysweep.core.errors import UserError
from tinysweep.core.program import Launch
from tinysweep.core.winners import Winner
from tinysweep.devices import CompileError, host
from tinysweep.graph.regions import Wiring


@dataclass(frozen=True)
class WinnerInfo(ProgramInfo):
    launch: Launch | None = field(default=None, repr=False)  # None for several that run as one
    runtimes: Runtimes | None = field(default=None, repr=False, compare=False)
    code: str = ""  # tinygrad finds a runtime by a hash of this object's text

    def __reduce__(self) -> NoReturn:
        raise UserError("a TinyJit that holds winners cannot be pickled: ship its function and winners.json instead")


def is_winner(program: UOp) -> bool:
    return isinstance(program.arg, WinnerInfo)


def program_of(info: WinnerInfo, estimates: Estimates, source: str) -> UOp:
    sink = UOp(Ops.SINK, arg=KernelInfo(info.name, estimates=estimates))
    return UOp(
        Ops.PROGRAM, src=(sink, UOp(Ops.LINEAR), UOp(Ops.SOURCE, arg=source), UOp(Ops.BINARY, arg=b"\0")), arg=info
    )


def calls_of(programs: Iterable[UOp], buffers: Sequence[UOp]) -> tuple[UOp, ...]:
    """`buffers` are the region's, then its scratch."""
    return tuple(program.call(*(buffers[number] for number in program.arg.launch.numbers)) for program in programs)


class WinnerPrograms(NamedTuple):
    setup: tuple[UOp, ...]
    launches: tuple[UOp, ...]


class Programs:
    def __init__(self, runtimes: Runtimes) -> None:
        self._runtimes, self._device = runtimes, runtimes.device.device
        self._loaded: dict[int, WinnerPrograms] = {}  # by the id of a winner, which the block keeps alive

    def _program(self, winner: Winner, wiring: Wiring, launch: Launch, place: int) -> UOp:
        """Set-up launches have the places below 0."""
        outline, name, numbers = wiring.outline, f"{winner.name}_{winner.strategy}", launch.numbers
        # What a launch is said to write, `free_intermediates` may free: so only the set-up writes what it prepares.
        kept = winner.program.prepared if place >= 0 else set()
        scratch = {number for number in numbers if number >= len(outline.buffers)}
        info = WinnerInfo(
            name=name + "_setup" * (place < 0),
            global_size=launch.global_size,
            local_size=launch.local_size or (1, 1, 1),  # with none, tinygrad would search for one
            globals=tuple(range(len(numbers))),
            outs=tuple(p for p, number in enumerate(numbers) if number in outline.outputs or number in scratch - kept),
            ins=tuple(p for p, number in enumerate(numbers) if number in outline.inputs or number in kept),
            target=self._runtimes.device.renderer.target,
            launch=launch,
            runtimes=self._runtimes,
            code=hashlib.sha256(f"{place} {self._runtimes.winners.limits} {winner.program}".encode()).hexdigest(),
        )
        traffic = outline.bytes if len(wiring.asts) == 1 else sum(buffer.bytes for buffer in wiring.buffers)
        estimates = Estimates() if place else Estimates(sum(ast.flops for ast in wiring.asts), traffic, traffic)
        return program_of(info, estimates, winner.program.source)

    def _programs(self, winner: Winner, wiring: Wiring) -> WinnerPrograms:
        setup, launches = winner.program.setup, winner.program.launches
        every = [self._program(winner, wiring, each, p) for p, each in enumerate((*setup, *launches), -len(setup))]
        return WinnerPrograms(tuple(every[: len(setup)]), tuple(every[len(setup) :]))

    def _compile(self, winner: Winner) -> bytes:
        try:
            return self._runtimes.compile(winner.program)
        except CompileError as error:
            raise UserError(f"the winner for {winner.name} does not compile here: {error}") from None

    def _unloaded(self, loaded: WinnerPrograms) -> list[UOp]:
        return [each for each in (*loaded.setup, *loaded.launches) if (each.key, self._device) not in runtime_cache]

    def load(self, wanted: Sequence[tuple[Winner, Wiring]]) -> list[WinnerPrograms]:
        """Runtimes stay in tinygrad's cache under keys of their own, so a later block compiles nothing again."""
        distinct = {id(winner): (winner, wiring) for winner, wiring in wanted if id(winner) not in self._loaded}
        new = {key: self._programs(*each) for key, each in distinct.items()}
        if missing := [key for key, loaded in new.items() if self._unloaded(loaded)]:
            with ThreadPoolExecutor(host.all_threads()) as pool:
                binaries = list(pool.map(self._compile, (distinct[key][0] for key in missing)))
            for key, binary in zip(missing, binaries, strict=True):
                for program in self._unloaded(new[key]):
                    runtime_cache[program.key, self._device] = self._runtimes.load(binary, program.arg.launch)
        self._loaded |= new
        return [self._loaded[id(winner)] for winner, _ in wanted]
