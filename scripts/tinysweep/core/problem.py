"""The mathematics of a scheduled kernel that a library family or a peer can compute. Strides are in elements."""

from math import prod
from typing import Annotated, Literal

from pydantic import Field, field_validator

from tinysweep.core.dtypes import DtypeName, RoundingOp
from tinysweep.core.program import Frozen, Program

MaskOp = Literal["less", "unequal", "not", "and", "or"]
WholeOp = Literal["round", "trunc", "min", "differs"]  # only the integer and the indexed problems have these
FloatOp = Literal["add", "mul", "max", "reciprocal", "exp2", "log2", "sqrt", "gelu", "where"]
StepOp = FloatOp | RoundingOp | MaskOp | WholeOp
RowOp = Literal["sum", "largest"]  # over a row, and only in `Rows`
COMPUTED = -1  # in place of a buffer's number
AROUND = 1 << 20  # the number of the first scratch that an `Around` has, beyond any region's buffers


class Operand(Frozen):
    """A strided view of one of the kernel's buffers. A stride of 0 broadcasts.

    A factor of a product may instead be a view of `computed`'s values, as they would lie densely in `dtype`.
    """

    buffer: int
    dtype: DtypeName
    strides: tuple[int, ...]
    offset: int = 0
    constant: bool = False  # a weight: the same in every run, so a set-up launch may read it
    computed: "Expression | None" = None


class Step(Frozen):
    """One float32 operation. Step `i` defines `t<i>`; its arguments are `acc`, `e<i>`, `t<i>` or numbers.

    `half` rounds to float16 and `bfloat` to bfloat16, and so they give infinity beyond those ranges.
    """

    op: StepOp | RowOp
    args: tuple[str | float, ...]

    @field_validator("args")
    @classmethod
    def _infinities(cls, args: tuple[str | float, ...]) -> tuple[str | float, ...]:
        """JSON holds them as text, like the names."""
        return tuple(float(arg) if arg in ("Infinity", "-Infinity") else arg for arg in args)


class Position(Frozen):
    """A whole number that follows from an element's place, as an address does."""

    strides: tuple[int, ...]
    offset: int = 0


class Expression(Frozen):
    """An elementwise function of `loads` (`e0`, ...) and `positions` (`p0`, ...), which have the axes of `shape`.

    Its value is the last step's, or with no steps `e0`, rounded to the type of the operand that views it.
    """

    shape: tuple[int, ...]
    loads: tuple[Operand, ...]
    steps: tuple[Step, ...] = ()
    positions: tuple[Position, ...] = ()

    @property
    def size(self) -> int:
        return prod(self.shape)


class Around(Frozen):
    """The rest of a region of which a problem is only a part. Both number its scratch from AROUND on."""

    before: Program
    after: Program | None = None
    scratch: tuple[int, ...]  # sizes in bytes


class Fused(Frozen):
    """A sum of products in float32, then an elementwise epilogue of that sum (`acc`) and of `extras` (`e0`, ...).

    The last step's value is stored; with no steps, `acc` is. `extras` have the axes of `out`, and never alias it.
    """

    out: Operand
    extras: tuple[Operand, ...] = ()
    epilogue: tuple[Step, ...] = ()
    around: Around | None = None

    @property
    def factors(self) -> dict[str, Operand]:
        """The operands that are multiplied, by their fields' names."""
        return {}

    @property
    def is_plain(self) -> bool:
        """Whether every factor is loaded, and none computed."""
        return not any(factor.computed for factor in self.factors.values())


class Matmul(Fused):
    """out[p, q, m, n] = epilogue(sum over k of a[p, q, m, k] * b[p, q, k, n]), with two batch axes p and q.

    Of m and n, n has the smaller stride in `out`. A matrix-vector product always has m = 1.
    A pointwise convolution is a Matmul: with NCHW output m is the channel and n the pixel, with NHWC the reverse.
    """

    kind: Literal["matmul"] = "matmul"
    batch: tuple[int, int] = (1, 1)
    m: int
    n: int
    k: int
    a: Operand
    b: Operand

    @property
    def out_shape(self) -> tuple[int, ...]:
        return (*self.batch, self.m, self.n)

    @property
    def factors(self) -> dict[str, Operand]:
        return {"a": self.a, "b": self.b}

    @property
    def flops(self) -> int:
        return 2 * prod(self.out_shape) * self.k


class Windowed(Fused):
    """out[n, g, o, y, x] = epilogue(sum over c, i, j of image[n, g, c, Y, X] * weight[g, o, c, i, j]).

    Y = y * stride[0] + i * dilation[0] - padding[0], and X likewise. Outside `in_size` the image is zero.
    Channels are counted per group, so a depthwise convolution has in_channels = out_channels = 1.
    """

    batch: int = 1
    groups: int = 1
    in_channels: int
    out_channels: int
    in_size: tuple[int, int]
    out_size: tuple[int, int]
    window: tuple[int, int]
    stride: tuple[int, int] = (1, 1)
    dilation: tuple[int, int] = (1, 1)
    padding: tuple[int, int] = (0, 0)  # top and left; the sizes imply the rest
    image: Operand
    weight: Operand

    @property
    def out_shape(self) -> tuple[int, ...]:
        return (self.batch, self.groups, self.out_channels, *self.out_size)

    @property
    def factors(self) -> dict[str, Operand]:
        return {"image": self.image, "weight": self.weight}

    @property
    def flops(self) -> int:
        return 2 * prod(self.out_shape) * self.in_channels * prod(self.window)

    def span(self, axis: int, outputs: int) -> int:
        """How many rows (axis 0) or columns (axis 1) of the padded image a run of outputs reads."""
        return (outputs - 1) * self.stride[axis] + (self.window[axis] - 1) * self.dilation[axis] + 1


class Conv(Windowed):
    """A convolution of floats."""

    kind: Literal["conv"] = "conv"


class Link(Fused):
    """One layer of a chain. Its input, output and extras have the axes batch, channel, y and x.

    Its weight has the axes channel, depth, i and j. A pointwise link sums over `depth` channels of one pixel. A
    depthwise one sums over a window of its own channel, with zeros beyond the image.
    """

    input: Operand
    weight: Operand
    channels: int
    depth: int
    depthwise: bool = False
    window: tuple[int, int] = (1, 1)
    padding: tuple[int, int] = (0, 0)

    @property
    def in_channels(self) -> int:
        return self.channels if self.depthwise else self.depth


class Chain(Frozen):
    """Depthwise links in a row, then pointwise ones, over the same pixels. Negative buffers are a region's internals.

    The first pointwise link reads the last depthwise one. A later one reads the same, or an earlier pointwise link.
    """

    kind: Literal["chain"] = "chain"
    batch: int
    size: tuple[int, int]
    links: tuple[Link, ...]


Problem = Annotated[Matmul | Conv, Field(discriminator="kind")]
