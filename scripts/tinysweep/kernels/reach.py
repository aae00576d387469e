"""How a GPU's kernels reach their operands: by vectors of what width, and whether 32-bit offsets will do."""

from collections.abc import Sequence

from tinysweep.core.dtypes import DTYPES
from tinysweep.core.problem import Conv, Expression, Matmul, Operand
from tinysweep.kernels.family import Declined

Axis = tuple[int, int]  # size and stride
ELEMENT_BYTES = {name: dtype.bytes for name, dtype in DTYPES.items()}
VECTOR_BYTES = 16
INDEX_LIMIT = 2**31 - 2**24  # offsets are ints, and tiles overhang their operands a little


def axes(operand: Operand, shape: Sequence[int]) -> list[Axis]:
    return list(zip(shape, operand.strides, strict=True))


def extent(operand: Operand, shape: Sequence[int]) -> int:
    """In elements, from its first to its last."""
    return 1 + sum((size - 1) * abs(stride) for size, stride in axes(operand, shape))


def dense_run(run: Sequence[Axis]) -> tuple[int, list[Axis]]:
    """How many elements follow each other in memory along these axes (outermost first), and the axes that are left."""
    length, rest = 1, [axis for axis in run if axis[0] > 1]
    while rest and rest[-1][1] == length:
        length *= rest.pop()[0]
    return length, rest


def vector_width(operand: Operand, shape: Sequence[int], along: Sequence[int]) -> int:
    """The most elements that an aligned vector can hold, when an index counts through the axes `along`."""
    every = axes(operand, shape)
    length, rest = dense_run([every[i] for i in along])
    rest += [axis for i, axis in enumerate(every) if i not in along and axis[0] > 1]
    width = VECTOR_BYTES // ELEMENT_BYTES[operand.dtype]
    while any(number % width for number in (length, operand.offset, *(stride for _, stride in rest))):
        width //= 2
    return width


def factors(problem: Matmul | Conv) -> list[tuple[Operand, tuple[int, ...]]]:
    """The two operands that are multiplied, each with its shape."""
    if isinstance(problem, Matmul):
        return [
            (problem.a, (*problem.batch, problem.m, problem.k)),
            (problem.b, (*problem.batch, problem.k, problem.n)),
        ]
    return [
        (problem.image, (problem.batch, problem.groups, problem.in_channels, *problem.in_size)),
        (problem.weight, (problem.groups, problem.out_channels, problem.in_channels, *problem.window)),
    ]


def require_int_offsets(problem: Matmul | Conv) -> None:
    results = [(operand, problem.out_shape) for operand in (problem.out, *problem.extras)]
    require_reach(factors(problem) + results)


def require_int_loads(expression: Expression) -> None:
    require_reach([(load, expression.shape) for load in expression.loads])


def require_reach(operands: Sequence[tuple[Operand, tuple[int, ...]]]) -> None:
    for operand, shape in operands:
        if operand.offset + extent(operand, shape) > INDEX_LIMIT:
            raise Declined("an operand is too large for 32-bit offsets")
