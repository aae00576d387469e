"""Keeps a quantised model's activations as bytes. Left alone, tinygrad stores them as int32, less their zero points."""

from collections.abc import Callable, Sequence
from typing import Any

from tinygrad import Tensor, dtypes
from tinygrad.nn.onnx import OnnxDataType

from tinysweep.bridge.onnx.graph import laid_out

CONVOLUTIONS = frozenset({"ConvInteger", "QLinearConv"})
QUANTISING = ("QuantizeLinear", "DynamicQuantizeLinear", "QLinear")  # how their names start


def stored(operator: str, results: Sequence[Any], channels_last: bool) -> Sequence[Any]:
    """An operator's results, each with a buffer of its own if it quantises."""
    return [laid_out(each, channels_last) for each in results] if operator.startswith(QUANTISING) else results


def quantize(
    stock: Callable[..., Any], version: int, x: Tensor, scale: Tensor, zero: Tensor | None = None, **opts: int
) -> Any:
    """For uint8, tinygrad rounds ties down and not to even. It also fixes the order of the result's buffer."""
    dtype = OnnxDataType(opts.get("output_dtype") or OnnxDataType.UINT8).to_dtype() if zero is None else zero.dtype
    if opts.get("block_size") or dtype not in (dtypes.uint8, dtypes.int8):
        return stock(x, scale, 0 if zero is None else zero, **opts)

    def spread(values: Tensor) -> Tensor:
        later = x.ndim - 1 - opts.get("axis", 1) % max(1, x.ndim)
        return values.reshape(-1, *[1] * later) if values.numel() > 1 else values.reshape(())

    rounded = (x / spread(scale)).round()
    return (rounded if zero is None else rounded + spread(zero)).clamp(dtype.min, dtype.max).cast(dtype)


def dynamic_quantize(stock: Callable[..., Any], version: int, x: Tensor) -> tuple[Tensor, ...]:
    """tinygrad divides by a scale of 0 where all of x is 0, and finds the scale again for every element."""
    low, high = x.min().minimum(0), x.max().maximum(0)
    scale = (high == low).where(1, (high - low) / 255).contiguous()
    zero = quantize(stock, version, -low, scale).contiguous()
    return quantize(stock, version, x, scale, zero), scale, zero
