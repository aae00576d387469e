"""Puts a winner's launches where a scheduled kernel was, as programs that tinygrad takes to be compiled."""

import hashlib
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import zip_longest
from typing import NoReturn

from tinygrad import Tensor, dtypes
from tinygrad.engine.realize import get_call_arg_uops, runtime_cache
from tinygrad.renderer import Estimates
from tinygrad.schedule import create_linear_with_vars
from tinygrad.tensor import transform_to_call
from tinygrad.uop.ops import KernelInfo, Ops, ProgramInfo, UOp

from tinysweep.backend import host
from tinysweep.backend.compilers import CompileError
from tinysweep.backend.deployment.runtimes import Runtimes
from tinysweep.backend.tracing import plain_ast
from tinysweep.errors import UserError
from tinysweep.graph.ast import Ast
from tinysweep.program import Launch
from tinysweep.winners import Winner

ALIGNMENT = 16  # bytes: the widest access that needs it


@dataclass(frozen=True)
class _WinnerInfo(ProgramInfo):
    launch: Launch | None = field(default=None, repr=False)
    code: str = ""  # tinygrad finds a runtime by a hash of this object's text

    def __reduce__(self) -> NoReturn:
        raise UserError("a TinyJit that holds winners cannot be pickled: ship its function and winners.json instead")


def is_winner(program: UOp) -> bool:
    return isinstance(program.arg, _WinnerInfo)


def _numbers(launch: Launch) -> list[int]:
    return [arg if isinstance(arg, int) else arg.buffer for arg in launch.args]


def _is_aligned(argument: UOp) -> bool:
    """A slice of a tensor can start anywhere, and winners were proved on whole buffers."""
    if argument.op in (Ops.BUFFER, Ops.PARAM):
        return True
    view = argument.contiguous_view()
    return view is not None and view[1] * view[0].dtype.itemsize % ALIGNMENT == 0


class Substitution:
    def __init__(self, winners: Mapping[str, Winner], runtimes: Runtimes) -> None:
        self._winners, self._runtimes, self._device = winners, runtimes, runtimes.device.device
        self._asts: dict[object, Ast | None] = {}
        self._programs: dict[str, list[UOp]] = {}  # by key: one for each launch

    def _match(self, call: UOp) -> Ast | None:
        """The call's AST, if it has a winner. A winner suits only one value of a symbolic size."""
        sink, arguments = call.src[0], get_call_arg_uops(call)
        if sink.op is not Ops.SINK or any(argument.device != self._device for argument in arguments):
            return None
        if (seen := (sink, *((argument.max_numel(), argument.dtype) for argument in arguments))) not in self._asts:
            self._asts[seen] = None
            with suppress(UserError):  # a custom kernel
                if not sink.variables() and (ast := plain_ast(call, {})).key in self._winners:
                    self._asts[seen] = ast
        return self._asts[seen] if self._asts[seen] and all(map(_is_aligned, arguments)) else None

    def ends_in_winner(self, tensor: Tensor) -> bool:
        """Whether the last kernel of `tensor.realize()` would be a hit. The tensor stays as it is."""
        linear, _ = create_linear_with_vars(transform_to_call(UOp.sink(tensor.uop))[0])
        return any(self._match(call) for call in linear.src[-1:])

    def _program(self, ast: Ast, place: int, binary: bytes | None) -> UOp:
        """With a binary, its runtime is loaded too."""
        winner = self._winners[ast.key]
        launch, name = winner.program.launches[place], f"{winner.name}_{winner.strategy}"
        numbers = _numbers(launch)
        info = _WinnerInfo(
            name=name,
            global_size=launch.global_size,
            local_size=launch.local_size or (1, 1, 1),  # with none, tinygrad would search for one
            globals=tuple(range(len(numbers))),
            outs=tuple(p for p, number in enumerate(numbers) if number in ast.outputs or number >= len(ast.buffers)),
            ins=tuple(p for p, number in enumerate(numbers) if number in ast.inputs),
            target=self._runtimes.device.renderer.target,
            launch=launch,
            code=hashlib.sha256(f"{place} {self._runtimes.winners.limits} {winner.program}".encode()).hexdigest(),
        )
        estimates = Estimates() if place else Estimates(ast.flops, ast.bytes, ast.bytes)
        sink = UOp(Ops.SINK, arg=KernelInfo(name, estimates=estimates))
        parts = (sink, UOp(Ops.LINEAR), UOp(Ops.SOURCE, arg=winner.program.source), UOp(Ops.BINARY, arg=b"\0"))
        program = UOp(Ops.PROGRAM, src=parts, arg=info)
        if binary is not None:
            runtime_cache[program.key, self._device] = self._runtimes.load(binary, launch)
        return program

    def _compile(self, ast: Ast) -> bytes:
        winner = self._winners[ast.key]
        try:
            return self._runtimes.compile(winner.program)
        except CompileError as error:
            raise UserError(f"the winner for {winner.name} does not compile here: {error}") from None

    def _load(self, asts: Sequence[Ast]) -> None:
        """Runtimes stay in tinygrad's cache under keys of their own, so a later block compiles nothing again."""
        new = {ast.key: ast for ast in asts if ast.key not in self._programs}
        unloaded = [a for a in new.values() if (self._program(a, 0, None).key, self._device) not in runtime_cache]
        with ThreadPoolExecutor(host.all_threads() if unloaded else 1) as pool:
            binaries = dict(zip((ast.key for ast in unloaded), pool.map(self._compile, unloaded), strict=True))
        for key, ast in new.items():
            places = range(len(self._winners[key].program.launches))
            self._programs[key] = [self._program(ast, place, binaries.get(key)) for place in places]

    def apply(self, linear: UOp) -> tuple[UOp, int, int]:
        """Also gives the numbers of hits and misses."""
        kernels = [call for call in linear.src if call.src[0].op in (Ops.SINK, Ops.PROGRAM)]
        kernels = [call for call in kernels if not is_winner(call.src[0])]  # an inner block's
        matched = {call: ast for call in kernels if (ast := self._match(call))}
        if not matched:
            return linear, 0, len(kernels)
        self._load(list(matched.values()))
        # Kernels run one after another, so they can share their scratch.
        sizes = zip_longest(*(self._winners[ast.key].program.scratch for ast in matched.values()), fillvalue=1)
        scratch = [UOp.new_buffer(self._device, max(1, *each), dtypes.uint8) for each in sizes]
        calls: list[UOp] = []
        for call in linear.src:
            if call not in matched:
                calls.append(call)
                continue
            buffers = [*get_call_arg_uops(call), *scratch]
            for program in self._programs[matched[call].key]:
                calls.append(program.call(*(buffers[number] for number in _numbers(program.arg.launch))))
        hits = sum(call in matched for call in kernels)
        return linear.replace(src=tuple(calls)), hits, len(kernels) - hits
