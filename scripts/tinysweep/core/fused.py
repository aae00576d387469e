"""The problems that may span several kernels. No peer takes them but as part of a whole model."""

from math import prod
from typing import Annotated, Literal

from pydantic import Field

from tinysweep.core.indexed import IndexedProduct, ScatterKernel
from tinysweep.core.integer import ByteMap, ByteProduct
from tinysweep.core.linear import Linear
from tinysweep.core.problem import Chain, Expression, Fused, Matmul, Operand, Problem
from tinysweep.core.program import Frozen


class Lookup(Frozen):
    """Moves the start of one load's row by `index` × `stride`, and then keeps it within 0 and `last`.

    The steps discard what is loaded from a row that had to be kept within them.
    """

    load: int
    index: str | None  # a value that is the same all along a row
    stride: int
    last: int


class RowStore(Frozen):
    out: Operand
    value: str


class Rows(Expression):
    """One short program for each row, which lies along the last axis. No row depends on another.

    Besides elementwise steps it has `sum` and `largest`, whose value is the same all along the row. A store whose
    stride along the row is 0 takes one value from each.
    """

    kind: Literal["rows"] = "rows"
    lookups: tuple[Lookup, ...] = ()
    stores: tuple[RowStore, ...]

    @property
    def length(self) -> int:
        return self.shape[-1]

    @property
    def count(self) -> int:
        return prod(self.shape[:-1])


class Growth(Frozen):
    """A variable, and the buffer that holds it. At each value below `most`, attention has one key fewer."""

    buffer: int
    least: int
    most: int


class Attention(Fused):
    """out[.., i, e] = epilogue(sum over j of weight[.., i, j] * value[.., j, e]), after three batch axes.

    The weights are the softmax along j of `scores`, whose `acc` is the sum over d of query[.., i, d] * key[.., j, d].
    """

    kind: Literal["attention"] = "attention"
    batch: tuple[int, int, int]
    queries: int
    keys: int
    depth: int  # of a query and a key
    width: int  # of a value
    query: Operand
    key: Operand
    value: Operand
    scores: Expression
    causal: int | None = None  # query i sees the keys up to i + causal
    zero_if_masked: bool = False  # a query that sees no key gives zeros, and not NaN
    growth: Growth | None = None  # `keys` and `causal` are those at its `most`

    @property
    def out_shape(self) -> tuple[int, ...]:
        return (*self.batch, self.queries, self.width)

    @property
    def factors(self) -> dict[str, Operand]:
        return {"query": self.query, "key": self.key, "value": self.value}

    @property
    def flops(self) -> int:
        """Of the two products, less what a causal mask hides."""
        reach = self.keys if self.causal is None else self.causal
        pairs = sum(min(max(query + reach + 1, 0), self.keys) for query in range(self.queries))
        return 2 * prod(self.batch) * pairs * (self.depth + self.width)


class Siblings(Frozen):
    """Products that share a factor, and of which none reads another's result. Buffers have the region's numbers."""

    kind: Literal["siblings"] = "siblings"
    products: tuple[Matmul, ...]


class Twins(Frozen):
    """Products in one kernel that differ only in their buffers. Their sums go to the first scratch buffers, in float32.

    `result` loads those, and `out` holds its values densely.
    """

    kind: Literal["twins"] = "twins"
    products: tuple[Problem, ...]
    result: Expression
    out: Operand


FusedProblem = Annotated[
    Chain | Rows | Attention | Siblings | Twins | Linear | ByteProduct | ByteMap | IndexedProduct | ScatterKernel,
    Field(discriminator="kind"),
]
