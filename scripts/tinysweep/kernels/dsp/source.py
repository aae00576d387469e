"""What both of the DSP's families need to turn their C file into a source."""

from collections.abc import Mapping
from pathlib import Path

from tinysweep.core.dtypes import BYTES, DTYPES
from tinysweep.core.integer import ByteProduct
from tinysweep.core.problem import Fused
from tinysweep.kernels.dsp.fixed_point import fixed_point
from tinysweep.kernels.family import Declined, Defines, epilogue_defines, out_defines, specialise
from tinysweep.kernels.quantised import before_rounding, byte_defines

VECTOR_BYTES = 128
SCALAR_STEPS = frozenset({"add", "mul", "max", "min", "reciprocal", "less", "where", "round", "trunc"})


def check_epilogue(problem: ByteProduct) -> None:
    if others := sorted({step.op for step in problem.epilogue} - SCALAR_STEPS):
        raise Declined(f"its epilogue has {others[0]}")
    for dtype in (DTYPES[each.dtype] for each in (problem.out, *problem.extras)):
        if dtype.rounding or dtype.bytes > 4:
            raise Declined(f"its epilogue has {dtype.name}")


def _in_integers(tail: Fused, axis: int) -> Defines:
    """For bytes that are the sums times one number."""
    args = tail.epilogue[0].args if [step.op for step in tail.epilogue] == ["mul"] else ()
    scales = [arg for arg in args if isinstance(arg, float)]
    fits = "acc" in args and scales and tail.out.dtype in BYTES and tail.out.strides[axis] == 1
    if not (fixed := fixed_point(scales[0]) if fits else None):
        return {}
    corrections = " ".join(f"X({total}, {lack})" for total, lack in fixed.corrections)
    return {"MULTIPLIER": fixed.multiplier, "RIGHT_SHIFT": fixed.shift, "CORRECTIONS(X)": corrections}


def dsp_source(file: str, problem: ByteProduct, axis: int, defines: Mapping[str, int]) -> str:
    """`axis` is the output's, along which the lanes run."""
    (tail, zero), strides = before_rounding(problem), problem.image.strides
    sizes = problem.batch, problem.groups, problem.in_channels, *problem.in_size
    reaches = [(size - 1) * stride for size, stride in zip(sizes, strides, strict=True)]
    own: Defines = {
        "IMAGE_EXTENT": 1 + sum(reaches),
        "GROUP_EXTENT": 1 + sum(reaches) - reaches[1],
        **out_defines(tail.out),
        "OUT_ZERO": zero,
    }
    every = {**byte_defines(problem), **defines, **own, **epilogue_defines(tail), **_in_integers(tail, axis)}
    return specialise(Path(__file__).with_name(file), every)
