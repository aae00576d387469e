"""Puts a winner's launches where a scheduled kernel was, as programs that tinygrad takes to be compiled."""

import hashlib
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from itertools import zip_longest
from typing import NoReturn

from tinygrad import Tensor, dtypes
from tinygrad.engine.realize import get_call_arg_uops, runtime_cache
from tinygrad.renderer import Estimates
from tinygrad.schedule import create_linear_with_vars
from tinygrad.tensor import transform_to_call
from tinygrad.uop.ops import AxisType, KernelInfo, Ops, ProgramInfo, UOp

from tinysweep.bridge.substitution.runtimes import Runtimes
from tinysweep.bridge.tracing import plain_ast
from tinysweep.core.errors import UserError
from tinysweep.core.program import Launch
from tinysweep.core.winners import Winner
from tinysweep.devices import CompileError, host
from tinysweep.graph.ast import Ast

ALIGNMENT = 16  # bytes: the widest access that needs it
CUSTOM = "it is a custom kernel"


@dataclass
class Miss:
    name: str
    cause: str
    once: bool = False  # so far, only one schedule has had it, and no TinyJit replays it

    @property
    def reason(self) -> str:
        return self.cause + "; it ran only once, as kernels that make weights do" * self.once


@dataclass(frozen=True)
class _WinnerInfo(ProgramInfo):
    launch: Launch | None = field(default=None, repr=False)
    code: str = ""  # tinygrad finds a runtime by a hash of this object's text

    def __reduce__(self) -> NoReturn:
        raise UserError("a TinyJit that holds winners cannot be pickled: ship its function and winners.json instead")


def is_winner(program: UOp) -> bool:
    return isinstance(program.arg, _WinnerInfo)


def kernel_name(call: UOp) -> str:
    """In tinygrad's style, before any Opts."""
    if isinstance(info := call.src[0].arg, ProgramInfo):
        return str(info.function_name)
    uops = call.src[0].toposort()
    ranges = sorted((u for u in uops if u.op is Ops.RANGE), key=lambda u: (u.arg[-1] is AxisType.REDUCE, u.arg[:-1]))
    return "_".join(["r" if any(uop.op is Ops.REDUCE for uop in uops) else "E", *(r.src[0].render() for r in ranges)])


def _identity(call: UOp) -> object:
    return call.src[0], *((argument.max_numel(), argument.dtype) for argument in get_call_arg_uops(call))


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
        self._found: dict[object, Ast | str] = {}
        self._misses: dict[object, Miss] = {}
        self._programs: dict[str, list[UOp]] = {}  # by key: one for each launch

    def _find(self, call: UOp) -> Ast | str:
        if call.src[0].variables():
            return "it has a symbolic size or offset, and a winner is for fixed ones"
        try:
            ast = plain_ast(call, {})
        except UserError:
            return CUSTOM
        return ast if ast.key in self._winners else "no swept kernel has its operations, shapes, dtypes and constants"

    def _match(self, call: UOp) -> Ast | str:
        """The call's AST if it has a winner, or else the reason."""
        arguments = get_call_arg_uops(call)
        if call.src[0].op is not Ops.SINK:
            return CUSTOM
        if any(argument.device != self._device for argument in arguments):
            return f"it is sharded, or is not on {self._device}"
        if (identity := _identity(call)) not in self._found:
            self._found[identity] = self._find(call)
        if isinstance(self._found[identity], Ast) and not all(map(_is_aligned, arguments)):
            return f"a buffer is a slice that is not aligned to {ALIGNMENT} bytes"
        return self._found[identity]

    def _missed(self, reasons: Sequence[tuple[UOp, str]]) -> list[Miss]:
        """A kernel has one Miss for each reason, which learns when a later schedule has that kernel too."""
        keys = [(_identity(call), reason) for call, reason in reasons]
        for key, (call, reason) in dict(zip(keys, reasons, strict=True)).items():
            if key in self._misses:
                self._misses[key].once = False
            else:
                self._misses[key] = Miss(kernel_name(call), reason, once=True)
        return [self._misses[key] for key in keys]

    def ends_in_winner(self, tensor: Tensor) -> bool:
        """Whether the last kernel of `tensor.realize()` would be a hit. The tensor stays as it is."""
        linear, _ = create_linear_with_vars(transform_to_call(UOp.sink(tensor.uop))[0])
        return any(isinstance(self._match(call), Ast) for call in linear.src[-1:])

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

    def apply(self, linear: UOp) -> tuple[UOp, int, list[Miss]]:
        """Also gives the number of hits, and the misses."""
        kernels = [call for call in linear.src if call.src[0].op in (Ops.SINK, Ops.PROGRAM)]
        kernels = [call for call in kernels if not is_winner(call.src[0])]  # an inner block's
        found = [(call, self._match(call)) for call in kernels]
        matched = {call: ast for call, ast in found if isinstance(ast, Ast)}
        missed = self._missed([(call, reason) for call, reason in found if isinstance(reason, str)])
        if not matched:
            return linear, 0, missed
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
        return linear.replace(src=tuple(calls)), len(kernels) - len(missed), missed
