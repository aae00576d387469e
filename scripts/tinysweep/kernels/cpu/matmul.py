"""Any matrix product, by matmul.c.

With few rows, reading the other operand limits it. It never splits the depth, so with few tiles some threads idle.
"""

from tinysweep.core.problem import Matmul
from tinysweep.core.program import Limits, Program
from tinysweep.kernels.cpu.product import matmul_product
from tinysweep.kernels.cpu.tiling import tilings
from tinysweep.kernels.family import Family, Params


def space(problem: Matmul, limits: Limits) -> list[Params]:
    return tilings(matmul_product(problem), limits)


def build(problem: Matmul, limits: Limits, params: Params, buffers: int) -> Program:
    return matmul_product(problem).oriented(params["SWAP"]).program(limits, params, buffers)


FAMILY = Family("matmul", space, build, only=Matmul)
