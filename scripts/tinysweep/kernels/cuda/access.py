"""What every CUDA family needs: the types that it takes, its launches, and the defines of its output."""

from collections.abc import Container, Sequence

from tinysweep.core.dtypes import DTYPES, Dtype
from tinysweep.core.fused import Attention
from tinysweep.core.linear import Linear
from tinysweep.core.problem import Conv, Matmul, Operand
from tinysweep.core.program import Launch, Limits, TensorMap
from tinysweep.kernels.cuda.card import generation
from tinysweep.kernels.family import Declined, Defines, epilogue_defines, out_defines
from tinysweep.kernels.reach import factors, vector_width


def extras(problem: Matmul | Conv) -> dict[str, tuple[Operand, tuple[int, ...]]]:
    """The epilogue's operands and their shapes, by the names that output.cuh gives their pointers."""
    return {f"e{number}_data": (extra, problem.out_shape) for number, extra in enumerate(problem.extras)}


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
        **out_defines(problem.out),
        "STORE_WIDTH": vector_width(problem.out, problem.out_shape, along),
        **epilogue_defines(problem),
    }
