"""Products of one input in one launch, as Q, K and V are. Each keeps its own layout and epilogue.

Each product's kernel becomes a function in a namespace of its own, and takes one stretch of the grid.
"""

import re
from functools import partial
from itertools import islice
from math import prod

from tinysweep.core.fused import Siblings
from tinysweep.core.program import Limits, Program
from tinysweep.kernels.cuda import access, mma, tiled
from tinysweep.kernels.family import ELEMENT_TYPES, Declined, Family, Params

FILLING = 128 * 128  # results for each multiprocessor, from which one product alone keeps the card busy
CANDIDATES = 8


def _space(family: Family, problem: Siblings, limits: Limits) -> list[Params]:
    """The tilings that suit the narrowest product, were it as many as they all are."""
    products = problem.products
    if min(prod(each.out_shape) for each in products) >= FILLING * limits.units:
        raise Declined("each product fills the card by itself")
    narrowest = min(products, key=lambda each: min(each.m, each.n))
    stand_in = narrowest.model_copy(update={"batch": (narrowest.batch[0] * len(products), narrowest.batch[1])})

    def fits(params: Params) -> bool:
        launches = [launch for each in products for launch in family.build(each, limits, params, 0).launches]
        return len(launches) == len(products) and all(each.shared_bytes <= limits.local_bytes for each in launches)

    return list(islice(filter(fits, family.space(stand_in, limits)), CANDIDATES))


def _build(family: Family, problem: Siblings, limits: Limits, params: Params, buffers: int) -> Program:
    source, calls, blocks, shared_bytes, early = "", "", 0, 0, set[int]()
    for number, product in enumerate(problem.products):
        program = family.build(product, limits, params, buffers)
        [launch], own = program.launches, f"#define SIBLING\n#define FIRST_BLOCK {blocks}\n{program.source}"
        macros = dict.fromkeys(re.findall(r"^#define (\w+)", own, re.MULTILINE))
        source += f"namespace product{number} {{\n{own}}}\n" + "".join(f"#undef {name}\n" for name in macros)
        operands = (product.out, *product.extras, product.a, product.b)
        args = ", ".join(f"(product{number}::{ELEMENT_TYPES[each.dtype]}*)buffer{each.buffer}" for each in operands)
        blocks, shared_bytes = blocks + launch.global_size[0], max(shared_bytes, launch.shared_bytes)
        early |= {launch.numbers[place] for place in launch.early}
        calls += f"  if (blockIdx.x < {blocks}) return product{number}::{launch.entry}({args});\n"
    threads = prod(launch.local_size or ())
    cluster = f"__cluster_dims__({params['SPLIT']}, 1, 1) " * params["CLUSTER"]
    parameters = ", ".join(f"void* __restrict__ buffer{number}" for number in range(buffers))
    source += f'extern "C" __global__ void {cluster}__launch_bounds__({threads}) siblings({parameters}) {{\n{calls}}}\n'
    together = access.launch("siblings", tuple(range(buffers)), blocks, threads, shared_bytes, True, early)
    return Program(source=source, launches=(together,))


FAMILIES = tuple(Family(each.name, partial(_space, each), partial(_build, each)) for each in (mma.FAMILY, tiled.FAMILY))
