"""Float32 matmuls on Hopper's tensor cores, with each operand split into narrow parts. wgmma.cu does the work.

Tensor cores round their own additions toward zero, so every 64 terms are added to the total in ordinary float32. An
infinite operand gives NaN where float32 might give infinity.

  PARTS=2   float16, in three products, after scaling each row of A and column of B by a power of two.
            Values below about 2⁻¹⁷ of their row's or column's largest start to lose digits.
  PARTS=3   bfloat16, in six products: any spread of values, short of the very ends of float32's range.
"""

from tinysweep.core.problem import Matmul
from tinysweep.core.program import Limits
from tinysweep.kernels.cuda import access, wgmma
from tinysweep.kernels.family import Declined, Family, Params

# A split product is a few times less exact than a float32 one, and only a long sum's own rounding hides that.
SHORTEST_SUM = 128
NARROWEST = 64  # below this, splitting an operand costs more than multiplying it


def space(problem: Matmul, limits: Limits) -> list[Params]:
    access.require_dtype(problem, "float32")
    halves, thirds = wgmma.ranked(problem, limits, parts=2), wgmma.ranked(problem, limits, parts=3)
    if problem.k < SHORTEST_SUM or min(problem.m, problem.n) < NARROWEST:
        raise Declined(f"splitting needs sums of {SHORTEST_SUM} terms, and {NARROWEST} rows and columns")
    # Three bfloat16 parts take twice the products, but need no scaling: they win where the data defeats two parts.
    return halves[:4] + thirds[:2]


FAMILY = Family("split", space, wgmma.build, only=Matmul)
