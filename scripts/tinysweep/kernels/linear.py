"""A `Linear` problem as its kernels see it, in any language."""

from tinysweep.core.linear import FORMATS, Linear
from tinysweep.kernels.family import Defines, operand_defines


def linear_defines(problem: Linear) -> Defines:
    """Its sizes, its activations, and its format as gguf.h takes it."""
    blocks = FORMATS[problem.format]
    return {
        "M": problem.m,
        "N": problem.n,
        "K": problem.k,
        **operand_defines("X", problem.x, "MK"),
        "FORMAT": problem.format,
        "BLOCK": blocks.size,
        "BLOCK_BYTES": blocks.bytes,
        "BITS": blocks.bits,
        "GROUP": blocks.group,
        "ZERO": blocks.zero,
        "HAS_MINIMUM": int(blocks.has_minimum),
    }
