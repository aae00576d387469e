"""Matches a kernel or a region, or else its heavy part, around which tinygrad renders the rest.

That is for C alone, since each of tinygrad's CUDA kernels defines the same types again.
"""

from collections.abc import Collection, Sequence
from math import prod

from tinysweep.bridge.lowering import ENTRY, Lowerer
from tinysweep.config.devices import DeviceDef
from tinysweep.core.candidate import Tiling
from tinysweep.core.fused import Attention
from tinysweep.core.problem import Around, Conv, Matmul
from tinysweep.core.program import Limits, Program
from tinysweep.graph.ast import Ast
from tinysweep.graph.hoisting import FACTOR, hoisted_product, hoisted_queries, with_scratch
from tinysweep.graph.match.fused import FusedMatch, Slots, match_fused
from tinysweep.graph.match.kernel import KernelMatch, match_kernel


def _rendered(ast: Ast, entry: str, numbers: Sequence[int], limits: Limits) -> Program:
    program = Lowerer(DeviceDef(target="CPU"), limits).lower(ast, Tiling(None)).program
    [launch] = program.launches
    launch = launch.model_copy(update={"entry": entry, "args": tuple(numbers[slot] for slot in launch.numbers)})
    return Program(source=program.source.replace(ENTRY, entry), launches=(launch,))


def kernel_or_part(maths: Ast, constants: Collection[int], limits: Limits) -> KernelMatch:
    found = match_kernel(maths, constants)
    if found.problem or found.fused or limits.language != "c" or not (parts := hoisted_product(maths, constants)):
        return found
    (before, product, after), numbers = parts, with_scratch(maths, range(len(maths.buffers)), 2)
    around = Around(
        before=_rendered(before, "before_it", numbers, limits),
        after=_rendered(after, "after_it", numbers, limits),
        scratch=(4 * product.k, 4 * product.n),
    )
    return found._replace(fused=product.model_copy(update={"around": around}))


def region_or_part(
    asts: Sequence[Ast], problems: Sequence[Matmul | Conv | None], slots: Slots, limits: Limits | None
) -> FusedMatch:
    found = match_fused(asts, problems, slots)
    if found.problem or not limits or limits.language != "c" or not (parts := hoisted_queries(asts[0])):
        return found
    (before, scores), numbers = parts, with_scratch(asts[0], slots[0], 1)
    problem, may_grow, _ = match_fused([scores, *asts[1:]], problems, [numbers, *slots[1:]])
    if not (isinstance(problem, Attention) and problem.query.buffer == FACTOR and not problem.query.computed):
        return FusedMatch(None, may_grow or found.may_grow)
    size = prod(before.extent(place) for place in before.find("RANGE"))
    around = Around(before=_rendered(before, "before_it", numbers, limits), scratch=(4 * size,))
    return FusedMatch(problem.model_copy(update={"around": around}), True)
