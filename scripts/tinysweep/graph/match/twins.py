"""Recognises a kernel with several sums of one shape, as tinygrad makes of a gated layer: act(x @ gate) * (x @ up)."""

import re
from collections.abc import Collection
from math import prod

from tinysweep.core.fused import Twins
from tinysweep.core.problem import Conv, Expression, Matmul, Step
from tinysweep.graph.ast import Ast
from tinysweep.graph.axes import Unmatched
from tinysweep.graph.hoisting import Parts
from tinysweep.graph.match import match
from tinysweep.graph.match.fused import match_rows

BUFFER = re.compile(r'"buffer":\d+')


def match_twins(ast: Ast, constants: Collection[int]) -> Twins:
    """Raises Unmatched with the reason."""
    sums, stores = ast.find("REDUCE"), ast.find("STORE")
    if len(sums) < 2 or len(stores) > 1 or ast.in_place:
        raise Unmatched("it is not several sums with one result")
    [store], [slot], root = stores, ast.outputs, len(ast.nodes) - 1
    target, sizes = ast.nodes[store].src[0], [ast.buffers[slot].size] * len(sums)
    address = ast.nodes[target].src[1]
    if not ast.fills(slot) or any(ast.ranges[total] != ast.ranges[target] for total in sums):
        raise Unmatched("its sums are not one for each element of its result")
    rest, products = Parts(ast, *sizes), list[Matmul | Conv]()
    for number, total in enumerate(sums):
        alone = Parts(ast, *sizes)
        alone.nodes[store] = ast.nodes[store]._replace(src=(alone.put(alone.scratch(number, address)), total))
        products.append(match(alone.part(root), constants))
        rest.nodes[total] = rest.scratch(number, address)
    if len({BUFFER.sub("", product.model_dump_json()) for product in products}) > 1:
        raise Unmatched("its products differ in shape or in layout")
    rows = match_rows([rest.part(root)], [range(len(ast.buffers) + len(sums))])
    if not rows or rows.lookups:
        raise Unmatched("what follows its products is not elementwise")
    [stored] = rows.stores
    dense = [prod(rows.shape[axis + 1 :]) for axis in range(len(rows.shape))]
    if any(size > 1 and step != own for size, step, own in zip(rows.shape, dense, stored.out.strides, strict=True)):
        raise Unmatched("its result is not dense")
    steps = (*rows.steps, Step(op="mul", args=(stored.value, 1.0)))  # an expression's value is its last step's
    result = Expression(shape=rows.shape, loads=rows.loads, positions=rows.positions, steps=steps)
    return Twins(products=tuple(products), out=stored.out, result=result)
