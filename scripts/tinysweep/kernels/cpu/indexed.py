"""Any sum of products, by indexed.c.

With few rows the gather limits it, and with a short sum the last pass.
"""

from tinysweep.core.indexed import IndexedProduct, Scatter
from tinysweep.core.problem import COMPUTED, Fused, Operand
from tinysweep.core.program import Launch, Limits, Program
from tinysweep.kernels.computed import ONCE
from tinysweep.kernels.cpu.product import PACKED, Factor, Product
from tinysweep.kernels.cpu.source import FLOAT_BYTES, source, threaded
from tinysweep.kernels.cpu.tiling import tilings
from tinysweep.kernels.family import Family, Params
from tinysweep.kernels.gathers import accesses_of, buffers_of, gather_defines, parameter_defines, scatter_defines

MOST = 8


def _product(problem: IndexedProduct) -> Product:
    """B is given a step that no kernel could read in place, so every tiling packs it."""
    m, n, k = problem.m, problem.n, problem.k

    def matrices(*strides: int) -> Operand:
        return Operand(buffer=COMPUTED, dtype="float32", strides=(strides[0], 0, 0, *strides[1:]))

    a, b = Factor(matrices(m * k, k, 1), m), Factor(matrices(0, 0, 0), n)
    return Product((problem.batch, 1, 1), a, b, k, Fused(out=matrices(m * n, n, 1)))


def space(problem: IndexedProduct, limits: Limits) -> list[Params]:
    found = [params for params in tilings(_product(problem), limits, swaps=(0,)) if params["PACK_B"] == PACKED][:MOST]
    if not all(load.constant for load in problem.a.value.loads):
        return found
    once: list[Params] = [{**params, ONCE: 1} for params in found]
    return [*once[:3], found[0], *once[3:]]


def build(problem: IndexedProduct, limits: Limits, params: Params, buffers: int) -> Program:
    (a, sums, workspace), product, gathered = (
        range(buffers, buffers + 3),
        _product(problem),
        buffers_of(problem.b.loads),
    )

    def scattering(entry: str, scatter: Scatter, own: int) -> Launch:
        return threaded(
            entry, limits, *(own if each == COMPUTED else each for each in buffers_of(accesses_of(scatter)))
        )

    defines = {
        **product.defines(limits, params),
        **scatter_defines("COPY", problem.a),
        **parameter_defines("GATHERED", gathered),
        **gather_defines("GATHERED", problem.b, gathered),
        **scatter_defines("RESULT", problem.result),
    }
    copy, once = scattering("copy_a", problem.a, a), params.get(ONCE, 0)
    rest = threaded("product", limits, sums, a, workspace, *gathered), scattering("make_result", problem.result, sums)
    rows = problem.batch * problem.m * FLOAT_BYTES
    return Program(
        source=source("indexed.c", product.tail, limits, defines),
        setup=(copy,) * once,
        launches=rest if once else (copy, *rest),
        scratch=(rows * problem.k, rows * problem.n, product.workspace_bytes(limits, params)),
    )


FAMILY = Family("indexed", space, build)
