"""A large matrix product with one step of Strassen's method, by strassen.c.

Its error follows the largest terms of a quarter, and an infinity in one quarter can turn another into NaN.
"""

from dataclasses import replace

from tinysweep.core.problem import Matmul
from tinysweep.core.program import Limits, Program
from tinysweep.kernels.cpu.product import Product, matmul_product
from tinysweep.kernels.cpu.source import FLOAT_BYTES, LINE_FLOATS, source, threaded
from tinysweep.kernels.cpu.tiling import tilings
from tinysweep.kernels.family import Declined, Family, Params, output_buffers
from tinysweep.kernels.rounding import round_up

PRODUCTS = 7
SMALLEST = 1024
MOST_CANDIDATES = 6


def quarter_products(problem: Matmul) -> Product:
    whole = matmul_product(problem)
    a, b = (replace(factor, size=factor.size // 2, summed=True) for factor in (whole.a, whole.b))
    return replace(whole, batch=(PRODUCTS, 1, 1), a=a, b=b, depth=whole.depth // 2)


def space(problem: Matmul, limits: Limits) -> list[Params]:
    if problem.batch != (1, 1):
        raise Declined("not a single matrix product")
    sizes = (problem.m, problem.n, problem.k)
    if min(sizes) < SMALLEST:
        raise Declined(f"below {SMALLEST} a side, the extra additions cost more than the saved product")
    if any(size % 2 for size in sizes):
        raise Declined("an odd size cannot be halved")
    return tilings(quarter_products(problem), limits, swaps=(0,))[:MOST_CANDIDATES]


def build(problem: Matmul, limits: Limits, params: Params, buffers: int) -> Program:
    product = quarter_products(problem)
    products, workspace = buffers, buffers + 1
    pitch = round_up(product.b.size, LINE_FLOATS) + LINE_FLOATS
    return Program(
        source=source("strassen.c", problem, limits, product.defines(limits, params)),
        launches=(
            threaded("multiply", limits, products, problem.a.buffer, problem.b.buffer, workspace),
            threaded("combine", limits, *output_buffers(problem), products),
        ),
        scratch=(PRODUCTS * product.a.size * pitch * FLOAT_BYTES, product.workspace_bytes(limits, params)),
        arithmetic="strassen",
    )


FAMILY = Family("strassen", space, build, only=Matmul)
