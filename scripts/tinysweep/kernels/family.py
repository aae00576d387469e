"""What a family of parametrised kernels is, and how its source file is specialised."""

import math
import re
from collections.abc import Callable, Iterable, Mapping
from itertools import zip_longest
from pathlib import Path
from typing import Any, TypeVar

from tinysweep.core.dtypes import DTYPES
from tinysweep.core.fused import FusedProblem
from tinysweep.core.problem import Conv, Fused, Operand, Position, Step, Windowed
from tinysweep.core.program import Limits, Program

Params = Mapping[str, int]
Defines = dict[str, int | str]
T = TypeVar("T")
P = TypeVar("P", bound=Fused | FusedProblem)
LOCAL_INCLUDE = re.compile(r'^[ \t]*#[ \t]*include[ \t]*"([^"]+)"', re.MULTILINE)
ELEMENT_TYPES = {name: dtype.element for name, dtype in DTYPES.items()}


class Declined(Exception):
    """The family cannot compute this problem on this device. The message says why."""


class Family:
    """`space` gives parameter sets that fit the device, the most promising first, or raises Declined.

    `build` makes the program for one of them. It also gets the number of buffers that the kernel has,
    which is the argument number of the first scratch buffer. With `only`, other problems reach neither.
    """

    def __init__(
        self,
        name: str,
        space: Callable[[P, Limits], Iterable[Params]],
        build: Callable[[P, Limits, Params, int], Program],
        only: type[P] | None = None,
    ) -> None:
        self.name, self._only = name, only
        self._space: Callable[[Any, Limits], Iterable[Params]] = space
        self.build: Callable[[Any, Limits, Params, int], Program] = build

    def space(self, problem: Fused | FusedProblem, limits: Limits) -> Iterable[Params]:
        if self._only and not isinstance(problem, self._only):
            raise Declined("not a convolution" if self._only is Conv else "not a matrix product")
        return self._space(problem, limits)


def distinct(candidates: Iterable[Params]) -> list[Params]:
    return list({tuple(sorted(params.items())): params for params in candidates}.values())


def output_buffers(problem: Fused) -> tuple[int, ...]:
    """The arguments for what each language's header calls OUTPUT_PARAMETERS."""
    return (problem.out.buffer, *(extra.buffer for extra in problem.extras))


def specialise(path: Path, defines: Mapping[str, int | str]) -> str:
    """The file as one self-contained text: the `#define`s, then the source with its own headers pasted in."""
    seen: set[Path] = set()

    def paste(file: Path) -> str:
        if file in seen:
            return ""
        seen.add(file)

        def header(found: re.Match[str]) -> str:
            beside = file.parent / found[1]
            return paste(beside.resolve()) if beside.is_file() else found[0]

        return LOCAL_INCLUDE.sub(header, file.read_text("utf-8-sig", errors="replace"))

    return "".join(f"#define {name} {value}\n" for name, value in defines.items()) + paste(path.resolve())


def operand_defines(name: str, operand: Operand, axes: str) -> Defines:
    """For name "A" and axes "PQMK": A_TYPE, A_OFFSET and the strides A_P, A_Q, A_M and A_K."""
    assert operand.computed is None, "`with_computed_factors` packs it first"
    strides = {f"{name}_{axis}": stride for axis, stride in zip(axes, operand.strides, strict=True)}
    return {f"{name}_TYPE": ELEMENT_TYPES[operand.dtype], f"{name}_OFFSET": operand.offset, **strides}


def out_defines(out: Operand) -> Defines:
    strides = ", ".join(map(str, out.strides))
    return {"OUT_TYPE": ELEMENT_TYPES[out.dtype], "OUT_OFFSET": out.offset, "OUT_STRIDES": strides}


def conv_defines(conv: Windowed) -> Defines:
    pairs = {
        ("IN_HEIGHT", "IN_WIDTH"): conv.in_size,
        ("OUT_HEIGHT", "OUT_WIDTH"): conv.out_size,
        ("WINDOW_Y", "WINDOW_X"): conv.window,
        ("STRIDE_Y", "STRIDE_X"): conv.stride,
        ("DILATION_Y", "DILATION_X"): conv.dilation,
        ("PAD_Y", "PAD_X"): conv.padding,
        ("IN_CHANNELS", "OUT_CHANNELS"): (conv.in_channels, conv.out_channels),
        ("BATCH", "GROUPS"): (conv.batch, conv.groups),
    }
    return {
        **{name: value for names, values in pairs.items() for name, value in zip(names, values, strict=True)},
        **operand_defines("IMAGE", conv.image, "NGCYX"),
        **operand_defines("WEIGHT", conv.weight, "GOCYX"),
    }


def epilogue_defines(problem: Fused) -> Defines:
    """The fused tail, as two macros.

    EXTRAS(X) calls X(name, type, offset, strides...) for each extra operand, with one stride per output axis.
    EPILOGUE is a function body over `acc` and those names, written with LET and the op_* of the language's header.
    """
    return {"EXTRAS(X)": loads_of(problem.extras), "EPILOGUE": body_of(problem.epilogue, "acc", "return")}


def loads_of(operands: Iterable[Operand]) -> str:
    return " ".join(
        f"X({', '.join(map(str, (f'e{i}', ELEMENT_TYPES[each.dtype], each.offset, *each.strides)))})"
        for i, each in enumerate(operands)
    )


def positions_of(positions: Iterable[Position]) -> str:
    return " ".join(f"X(p{i}, {', '.join(map(str, (each.offset, *each.strides)))})" for i, each in enumerate(positions))


def let_step(name: str, step: Step) -> str:
    return f"LET({name}, op_{step.op}({', '.join(map(_argument, step.args))}))"


def body_of(steps: Iterable[Step], start: str, ending: str) -> str:
    """The steps as statements, then `ending` with the last one's value, or with `start` if there are none."""
    lets = [let_step(f"t{i}", step) for i, step in enumerate(steps)]
    return " ".join([*lets, f"{ending} {f't{len(lets) - 1}' if lets else start};"])


def _argument(arg: str | float) -> str:
    if isinstance(arg, str):
        return arg
    if math.isinf(arg):
        return f"op_const({'-' if arg < 0 else ''}OP_INFINITY)"
    return f"op_const({float(arg)!r}f)"


def in_turns(*lists: Iterable[T]) -> list[T]:
    """The first of each, then the second of each, and so on."""
    return [item for turn in zip_longest(*lists) for item in turn if item is not None]


def best_first(scored: Iterable[tuple[float, Params]]) -> list[Params]:
    return [params for _, params in sorted(scored, key=lambda pair: pair[0])]
