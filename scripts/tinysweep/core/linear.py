"""A linear layer whose weights stay as small as a GGUF file has them: in 16 bits, or in quantised blocks."""

from typing import Literal, NamedTuple

from tinysweep.core.problem import Fused, Operand

ROUNDED_TOGETHER = 32  # the activations that share a scale, under `int8_activations`


class Blocks(NamedTuple):
    """A weight is scale × (code - zero) + minimum. Each `group` has one scale and minimum, or subscales of those."""

    size: int
    bytes: int
    bits: int
    group: int = 32
    zero: int = 0
    has_minimum: bool = False


FORMATS = {
    "F16": Blocks(32, 64, 16),
    "BF16": Blocks(32, 64, 16),
    "Q8_0": Blocks(32, 34, 8, zero=128),
    "Q4_0": Blocks(32, 18, 4, zero=8),
    "Q4_1": Blocks(32, 20, 4, has_minimum=True),
    "Q5_0": Blocks(32, 22, 5, zero=16),
    "Q5_1": Blocks(32, 24, 5, has_minimum=True),
    "Q4_K": Blocks(256, 144, 4, has_minimum=True),
    "Q5_K": Blocks(256, 176, 5, has_minimum=True),
    "Q6_K": Blocks(256, 210, 6, group=16, zero=32),
}
FLOAT_FORMATS = {"float16": "F16", "bfloat16": "BF16"}
QUANTISED = {name: blocks for name, blocks in FORMATS.items() if name not in FLOAT_FORMATS.values()}


class Linear(Fused):
    """out[m, n] = epilogue(sum over k of x[m, k] * weight[n, k]). The weights are constant, and fill their buffer."""

    kind: Literal["linear"] = "linear"
    m: int
    n: int
    k: int
    x: Operand
    weight: int  # the buffer
    format: str
    rounded: int | None = None  # the buffer that `int8_activations` would round: that of x

    @property
    def out_shape(self) -> tuple[int, ...]:
        return self.m, self.n

    @property
    def factors(self) -> dict[str, Operand]:
        return {"x": self.x}

    @property
    def flops(self) -> int:
        return 2 * self.m * self.n * self.k
