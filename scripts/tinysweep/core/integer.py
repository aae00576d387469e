"""The problems of a quantised model. No peer takes these."""

from typing import Literal

from tinysweep.core.problem import Fused, Operand, Windowed


class ByteProduct(Windowed):
    """A convolution of bytes, each less its zero point. A matrix product is one with a window of one pixel.

    The sum, with `bias`, is exact in int32, and is then rounded to float32 as `acc`. An int32 output has no epilogue.
    Bytes are stored saturated. The zero points and the bias have the axes of `out`, and vary at most by channel.
    """

    kind: Literal["byte_product"] = "byte_product"
    image_zero: Operand | int = 0  # the same for all of the image
    weight_zero: Operand | int = 0
    bias: Operand | None = None


class ByteMap(Fused):
    """Bytes that are an elementwise function of `extras`, with no `acc`: a quantisation, or a quantised sum."""

    kind: Literal["byte_map"] = "byte_map"
    out_shape: tuple[int, ...]
