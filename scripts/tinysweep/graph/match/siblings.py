"""Recognises a region as products of one input, of which none needs another's result."""

from collections.abc import Sequence

from tinysweep.core.fused import Siblings
from tinysweep.core.problem import Conv, Matmul, Operand

MOST_SIBLINGS = 3


def _renumbered(product: Matmul, slots: Sequence[int]) -> Matmul:
    def moved(operand: Operand) -> Operand:
        return operand.model_copy(update={"buffer": slots[operand.buffer]})

    own = {name: moved(operand) for name, operand in {"out": product.out, **product.factors}.items()}
    return product.model_copy(update={**own, "extras": tuple(map(moved, product.extras))})


def match_siblings(problems: Sequence[Matmul | Conv | None], slots: Sequence[Sequence[int]]) -> Siblings | None:
    """`slots` are a region's, for each of its kernels."""
    pairs = zip(problems, slots, strict=True)
    products = tuple(_renumbered(each, own) for each, own in pairs if isinstance(each, Matmul) and each.is_plain)
    if not len(problems) == len(products) <= MOST_SIBLINGS or len({each.k for each in products}) > 1:
        return None
    read = {operand.buffer for each in products for operand in (each.a, each.b, *each.extras)}
    shared = set.intersection(*({each.a.buffer, each.b.buffer} for each in products))
    return Siblings(products=products) if shared and read.isdisjoint(each.out.buffer for each in products) else None
