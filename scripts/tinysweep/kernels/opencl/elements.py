"""The element types that elements.h has."""

from collections.abc import Iterable

from tinysweep.core.dtypes import FLOATS
from tinysweep.core.problem import Operand, Step
from tinysweep.kernels.family import Declined

KNOWN_FLOATS = ("float32", "float16")


def require_known_types(operands: Iterable[Operand], steps: Iterable[Step]) -> None:
    used = {operand.dtype for operand in operands} | {step.op for step in steps}
    for name, dtype in FLOATS.items():
        if name not in KNOWN_FLOATS and used & {name, dtype.rounding}:
            raise Declined(f"OpenCL has no {name}")
