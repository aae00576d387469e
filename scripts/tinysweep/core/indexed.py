"""Any sum of products, as a matrix product between steps that find their elements by formula."""

from typing import Literal

from tinysweep.core.dtypes import DtypeName
from tinysweep.core.problem import RowOp, Step
from tinysweep.core.program import Frozen

IndexOp = Literal["add", "mul", "div", "mod", "max", "less", "unequal", "and", "or", "where", "table"]
Index = str | int  # `batch`, `lane`, `tap`, `x<n>` or a number


class IndexStep(Frozen):
    """One operation on int32. Step `n` defines `x<n>`. Truths are 0 and 1, and `div` and `mod` round down."""

    op: IndexOp
    args: tuple[Index, ...]
    table: tuple[int, ...] = ()  # what `table` looks its argument up in


class IndexedAccess(Frozen):
    """The element at `address` + channel × `step`, or zero where that is not `valid`."""

    buffer: int  # COMPUTED for the product's own matrices
    dtype: DtypeName
    size: int
    address: Index
    step: int = 0
    valid: Index = 1
    constant: bool = False
    as_bits: bool = False  # an int32 that only `differs` reads, since float32 would round it


class Gather(Frozen):
    """A value for each lane, tap and channel: the last step's, or with no steps `e0`.

    Only addresses change with the channel, and they do so evenly, so `index` is worked out once for all channels.
    """

    taps: int = 1
    channels: int = 1
    index: tuple[IndexStep, ...] = ()
    loads: tuple[IndexedAccess, ...] = ()  # `e0`, ...
    positions: tuple[Index, ...] = ()  # `p0`, ...
    steps: tuple[Step, ...] = ()
    guard: Index = 1  # where this is 0, so is the value


class Scatter(Frozen):
    """Stores `value` for each lane and channel. Its `acc` is the `fold` of `terms` over their taps."""

    lanes: int
    value: Gather
    out: IndexedAccess  # by `value`'s index
    terms: Gather | None = None
    fold: RowOp = "sum"


class ScatterKernel(Frozen):
    """A kernel with no product: a spatial pooling, a resize, a concatenation or a padding."""

    kind: Literal["scatter"] = "scatter"
    scatter: Scatter


class IndexedProduct(Frozen):
    """`a` stores dense matrices [batch, m, k]. `b` has n lanes, and k is its taps, each with all its channels.

    Their product is dense too, [batch, m, n], and `result` makes the output from it.
    """

    kind: Literal["indexed"] = "indexed"
    batch: int
    m: int
    n: int
    a: Scatter
    b: Gather
    result: Scatter

    @property
    def k(self) -> int:
        return self.b.taps * self.b.channels

    @property
    def flops(self) -> int:
        return 2 * self.batch * self.m * self.n * self.k
