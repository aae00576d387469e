"""Any matrix product, by matmul.c."""

from tinysweep.core.problem import Conv, Matmul
from tinysweep.core.program import Limits, Program
from tinysweep.kernels.cpu.product import matmul_product
from tinysweep.kernels.cpu.tiling import tilings
from tinysweep.kernels.family import Declined, Family, Params


def space(problem: Matmul | Conv, limits: Limits) -> list[Params]:
    if not isinstance(problem, Matmul):
        raise Declined("not a matrix product")
    return tilings(matmul_product(problem), limits)


def build(problem: Matmul | Conv, limits: Limits, params: Params, buffers: int) -> Program:
    assert isinstance(problem, Matmul)
    return matmul_product(problem).oriented(params["SWAP"]).program(limits, params, buffers)


FAMILY = Family("matmul", space, build)
