"""One vector, or a few, times a matrix that is read once and never packed: matvec_dot.c and matvec_axpy.c."""

from math import prod

from tinysweep.core.problem import Matmul
from tinysweep.core.program import Limits, Program
from tinysweep.kernels.cpu.source import FLOAT_BYTES, LINE_FLOATS, cache_floats, registers, source, threaded
from tinysweep.kernels.family import Declined, Family, Params, distinct, operand_defines, output_buffers
from tinysweep.kernels.rounding import ceil_div, round_up

MOST_VECTORS = 6


def space(problem: Matmul, limits: Limits) -> list[Params]:
    if problem.m > MOST_VECTORS:
        raise Declined(f"more than {MOST_VECTORS} rows")
    if _is_dot(problem):
        return _dot_space(problem, limits)
    if problem.b.strides[3] == 1:
        return _axpy_space(problem, limits)
    raise Declined("neither axis of the matrix is contiguous")


def _is_dot(problem: Matmul) -> bool:
    return problem.b.strides[2] == 1


def _dot_space(problem: Matmul, limits: Limits) -> list[Params]:
    shapes = [(4, 1), (4, 2), (8, 1), (2, 4), (2, 2), (1, 8), (2, 1)]
    fitting = [(streams, nv) for streams, nv in shapes if problem.m * streams * nv <= registers(limits) - 4][:4]
    return [{"STREAMS": streams, "NV": nv, "PREFETCH": ahead} for ahead in (2048, 512, 0) for streams, nv in fitting]


def _axpy_space(problem: Matmul, limits: Limits) -> list[Params]:
    threads, lines = ceil_div(limits.units, prod(problem.batch)), ceil_div(problem.n, LINE_FLOATS)
    in_l1 = ceil_div(problem.m * problem.n, cache_floats(limits, 1) // 2)
    by_depth = (min(ceil_div(threads, in_l1), ceil_div(problem.k, 16)), min(in_l1, lines))
    by_outputs = (1, min(round_up(in_l1, threads), lines))
    splits = (by_outputs, by_depth) if problem.n >= 1024 * threads else (by_depth, by_outputs)
    return distinct(
        {"K_PARTS": k_parts, "N_PARTS": n_parts, "STREAMS": streams, "PREFETCH": ahead}
        for streams in (4, 8, 2)
        for k_parts, n_parts in splits
        for ahead in (0, 1)
    )


def build(problem: Matmul, limits: Limits, params: Params, buffers: int) -> Program:
    sizes = {"BATCH_P": problem.batch[0], "BATCH_Q": problem.batch[1], "M": problem.m, "N": problem.n, "K": problem.k}
    defines = {**params, **sizes, **operand_defines("A", problem.a, "PQMK"), **operand_defines("B", problem.b, "PQKN")}
    output, factors = output_buffers(problem), (problem.a.buffer, problem.b.buffer)
    if _is_dot(problem):
        launch = threaded("multiply", limits, *output, *factors)
        return Program(source=source("matvec_dot.c", problem, limits, defines), launches=(launch,))
    launches = [threaded("multiply", limits, *output, *factors, buffers)]
    if params["K_PARTS"] > 1:
        launches.append(threaded("reduce", limits, *output, buffers))
    sums = prod(problem.batch) * params["K_PARTS"] * problem.m * round_up(problem.n, LINE_FLOATS)
    return Program(
        source=source("matvec_axpy.c", problem, limits, defines),
        launches=tuple(launches),
        scratch=(sums * FLOAT_BYTES,),
    )


FAMILY = Family("matvec", space, build, only=Matmul)
