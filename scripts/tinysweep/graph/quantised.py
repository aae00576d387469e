"""The references for quantised weights, and for activations that are rounded to bytes."""

import numpy as np

from tinysweep.core.linear import QUANTISED, ROUNDED_TOGETHER
from tinysweep.graph.bounded import Array, Bounded, epsilon

LARGEST_CODE, NEAR_TIE, LEAST_SCALE = 127, 1e-4, 1e-30
RUN = 8192  # blocks


def dequantised(data: Array, name: str) -> Array:
    """By the format's own package, in long rows, since it takes only sixteen at a time."""
    import gguf

    kind = gguf.GGMLQuantizationType[name]
    step = RUN * gguf.GGML_QUANT_SIZES[kind][1]
    return np.concatenate([gguf.dequantize(data[None, n : n + step], kind)[0] for n in range(0, len(data), step)])


def weights_at(data: Array, name: str, index: Array) -> Array:
    blocks = QUANTISED[name]
    first, last = max(int(index.min()), 0) // blocks.size, max(int(index.max()), 0) // blocks.size
    values = dequantised(data[first * blocks.bytes : (last + 1) * blocks.bytes], name)
    return values.take(index - first * blocks.size, mode="clip")


def rounded_to_bytes(activations: Array) -> Bounded:
    """As `int8_activations` defines it: to the nearest 127th of each group's largest size, and either way at a tie."""
    groups = np.pad(activations.astype(np.float64), (0, -activations.size % ROUNDED_TOGETHER))
    groups = groups.reshape(-1, ROUNDED_TOGETHER)
    with np.errstate(all="ignore"):
        step = np.maximum(np.abs(groups).max(axis=1, keepdims=True), LEAST_SCALE) / LARGEST_CODE
        codes = np.rint(groups / step)
        error = step * ((np.abs(groups / step - codes) > 0.5 - NEAR_TIE) + np.abs(codes) * epsilon("float32"))
        return Bounded((codes * step).ravel()[: activations.size], error.ravel()[: activations.size])
