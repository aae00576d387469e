"""How kernels reach their operands: vector widths, and the defines and arguments that every family passes."""

from collections.abc import Container, Sequence

from tinysweep.core.dtypes import DTYPES, Dtype
from tinysweep.core.fused import Attention
from tinysweep.core.linear import Linear
from tinysweep.core.problem import Conv, Expression, Matmul, Operand
from tinysweep.core.program import Launch, Limits, TensorMap
from tinysweep.kernels.cuda.card import generation
from tinysweep.kernels.family import Declined, Defines, epilogue_defines, operand_defines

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


def extras(problem: Matmul | Conv) -> dict[str, tuple[Operand, tuple[int, ...]]]:
    """The epilogue's operands and their shapes, by the names that output.cuh gives their pointers."""
    return {f"e{number}_data": (extra, problem.out_shape) for number, extra in enumerate(problem.extras)}


def require_int_offsets(problem: Matmul | Conv) -> None:
    results = [(operand, problem.out_shape) for operand in (problem.out, *problem.extras)]
    require_reach(factors(problem) + results)


def require_int_loads(expression: Expression) -> None:
    require_reach([(load, expression.shape) for load in expression.loads])


def require_reach(operands: Sequence[tuple[Operand, tuple[int, ...]]]) -> None:
    for operand, shape in operands:
        if operand.offset + extent(operand, shape) > INDEX_LIMIT:
            raise Declined("an operand is too large for 32-bit offsets")


def require_dtype(problem: Matmul | Conv, dtype: str) -> None:
    if any(operand.dtype != dtype for operand, _ in factors(problem)):
        raise Declined(f"both operands must be {dtype}")


def tensor_core_type(problem: Matmul | Conv, limits: Limits) -> Dtype:
    """The type of both operands, if this card's tensor cores multiply it."""
    dtype, other = (DTYPES[operand.dtype] for operand in problem.factors.values())
    if dtype != other or dtype.tensor_cores is None:
        names = " or both ".join(name for name, each in DTYPES.items() if each.tensor_cores)
        raise Declined(f"both operands must be {names}")
    if generation(limits) < dtype.tensor_cores:
        raise Declined(f"{dtype.name} needs the tensor cores of sm_{dtype.tensor_cores}, and this is {limits.arch}")
    return dtype


def launch(
    entry: str,
    args: tuple[int | TensorMap, ...],
    blocks: int,
    threads: int,
    shared_bytes: int = 0,
    overlaps: bool = False,
    early: Container[int] = (),
) -> Launch:
    """Every kernel numbers its blocks and its threads along one axis.

    One that `overlaps` calls `await_inputs`, and before that reads only the buffers `early`.
    """
    places = tuple(place for place, arg in enumerate(args) if (arg if isinstance(arg, int) else arg.buffer) in early)
    sizes = {"global_size": (blocks, 1, 1), "local_size": (threads, 1, 1)}
    return Launch(entry=entry, args=args, shared_bytes=shared_bytes, overlaps=overlaps, early=places, **sizes)


def output_defines(problem: Matmul | Conv | Attention | Linear, along: Sequence[int]) -> Defines:
    """For output.cuh, in a kernel whose innermost index counts through the output axes `along`."""
    widths = (vector_width(extra, problem.out_shape, along) for extra in problem.extras)
    return {
        "EXTRA_WIDTHS": " ".join(f"constexpr int e{number}_width = {each};" for number, each in enumerate(widths)),
        **operand_defines("OUT", problem.out.model_copy(update={"strides": ()}), ""),
        "OUT_STRIDES": ", ".join(map(str, problem.out.strides)),
        "STORE_WIDTH": vector_width(problem.out, problem.out_shape, along),
        **epilogue_defines(problem),
    }
