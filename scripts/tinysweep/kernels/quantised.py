"""A ByteProduct as its kernels see it, in any language: its macros, and the two launches that every family has."""

from collections.abc import Sequence
from math import prod

from tinysweep.core.dtypes import BYTES
from tinysweep.core.integer import ByteProduct
from tinysweep.core.problem import Fused, Operand, Step
from tinysweep.core.program import Launch, Program, on_threads
from tinysweep.kernels.family import ELEMENT_TYPES, Defines, Params, conv_defines, output_buffers

PACK_ONCE = "PACK_ONCE"  # 1 packs the weights in a set-up launch, and 0 in every run


def pixels(problem: ByteProduct) -> int:
    return problem.batch * prod(problem.out_size)


def depth(problem: ByteProduct) -> int:
    return problem.in_channels * prod(problem.window)


def depthwise_obstacle(problem: ByteProduct, most_taps: int) -> str | None:
    """Why the lanes cannot run along its groups."""
    if not problem.in_channels == problem.out_channels == 1 < problem.groups:
        return "not depthwise"
    if problem.image.strides[1] != 1:
        return "its channels are not contiguous"
    return "its window is too large" if depth(problem) > most_taps else None


def _offset(name: str, offset: Operand | int | None) -> str:
    if not isinstance(offset, Operand):
        return f"({offset or 0})"
    place = f"{offset.offset}" + (
        f" + (g) * {offset.strides[1]} + (o) * {offset.strides[2]}" if any(offset.strides) else ""
    )
    return f"((const {ELEMENT_TYPES[offset.dtype]} *){name})[{place}]"


def before_rounding(problem: Fused) -> tuple[Fused, str]:
    """Takes a last rounding and zero point off the epilogue, for the store to do in integers.

    The zero point is an expression of the output `o`, whose fields are the extras.
    """
    steps, zero = problem.epilogue, "0"
    if len(steps) > 1 and steps[-1].op == "add" and (last := f"t{len(steps) - 2}") in steps[-1].args:
        other = steps[-1].args[steps[-1].args[0] == last]
        extra = problem.extras[int(other[1:])] if isinstance(other, str) and other.startswith("e") else None
        if extra and extra.dtype in BYTES and not any(extra.strides):
            steps, zero = steps[:-1], _offset(f"o.{other}", extra)
        elif isinstance(other, float) and other in range(-128, 256):
            steps, zero = steps[:-1], f"({int(other)})"
    before = f"t{len(steps) - 2}" if len(steps) > 1 else "acc"
    if problem.out.dtype not in BYTES or not steps or steps[-1] != Step(op="round", args=(before,)):
        return problem, "0"
    return problem.model_copy(update={"epilogue": steps[:-1]}), zero


def _has_even_pixels(problem: ByteProduct, operand: Operand) -> bool:
    batch, _, _, down, along = operand.strides
    height, width = problem.out_size
    rows_follow = height == 1 or down == width * along
    return rows_follow and (problem.batch == 1 or batch == height * width * along)


def byte_defines(problem: ByteProduct) -> Defines:
    spans = (problem.span(axis, problem.out_size[axis]) - problem.in_size[axis] for axis in (0, 1))
    return {
        **conv_defines(problem),
        "IMAGE_ZERO": _offset("image_zero", problem.image_zero),
        "WEIGHT_ZERO(g, o)": _offset("weight_zero", problem.weight_zero),
        "BIAS(g, o)": _offset("bias", problem.bias),
        "PADDED": int(any(problem.padding) or max(spans) > 0),
        "EVEN_PIXELS": int(all(_has_even_pixels(problem, each) for each in (problem.out, *problem.extras))),
    }


def with_packing(problem: ByteProduct, space: Sequence[Params]) -> list[Params]:
    """Constant weights are packed once. The first candidate also comes without, for weights that may change."""
    zero, every_run = problem.weight_zero, [{**params, PACK_ONCE: 0} for params in space]
    if not problem.weight.constant or (isinstance(zero, Operand) and not zero.constant):
        return list(every_run)
    once: list[Params] = [{**params, PACK_ONCE: 1} for params in space]
    return [*once[:3], *every_run[:1], *once[3:]]


def packing_program(
    problem: ByteProduct, source: str, params: Params, buffers: int, scratch: tuple[int, ...], threads: int
) -> Program:
    """`pack` fills the first scratch buffer, and `multiply` gets them all."""

    def buffer(offset: Operand | int | None, otherwise: Operand) -> int:
        """An offset that is a number still has its parameter, which nothing reads."""
        return (offset if isinstance(offset, Operand) else otherwise).buffer

    def launch(entry: str, *args: int) -> Launch:
        return on_threads(entry, args, threads)

    image, weight = problem.image, problem.weight
    inputs = image.buffer, buffer(problem.image_zero, image), buffer(problem.bias, image)
    pack = launch("pack", buffers, weight.buffer, buffer(problem.weight_zero, weight))
    multiply = launch("multiply", *output_buffers(problem), *inputs, *range(buffers, buffers + len(scratch)))
    if params[PACK_ONCE]:
        return Program(source=source, setup=(pack,), launches=(multiply,), scratch=scratch)
    return Program(source=source, launches=(pack, multiply), scratch=scratch)
