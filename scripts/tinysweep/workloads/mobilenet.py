"""`kind: mobilenet`: one inverted-residual block of MobileNetV2 in uint8, with channels in innermost blocks of 32.

Activations are [y, x, block, 32], and weights end in 32 output channels too. Sums are int32, and are scaled back to
uint8 by an integer multiply and a shift.
"""

import numpy as np
from tinygrad import Tensor, dtypes

from tinysweep.config.workloads import MobilenetDef
from tinysweep.graph.bounded import Array
from tinysweep.workloads.built import Built

SIZE, LANES, BLOCKS = 28, 32, 6  # 32 channels are expanded to 192
ZERO, STEPS = 128, 32  # the uint8 that stands for 0, and how many steps make 1 in the input
SHIFT = 16
EXPAND, DEPTHWISE, PROJECT = 160, 300, 60  # multipliers that spread each layer's sums over uint8's range


def _rescaled(sums: Tensor, multiplier: int, zero: int) -> Tensor:
    """With a zero of 0, the clip is also the ReLU."""
    return (((sums * multiplier + (1 << SHIFT - 1)) >> SHIFT) + zero).clip(0, 255).cast(dtypes.uint8).contiguous()


def _block(image: Tensor, expand: Tensor, depthwise: Tensor, project: Tensor) -> Tensor:
    def centred(values: Tensor) -> Tensor:
        return values.int() - ZERO

    x = ((image * STEPS).round() + ZERO).clip(0, 255).cast(dtypes.uint8).contiguous()
    products = centred(x).reshape(SIZE, SIZE, 1, LANES, 1) * centred(expand)
    wide = _rescaled(products.sum(-2), EXPAND, 0)
    windows = wide.pad(((1, 1), (1, 1), None, None)).unfold(0, 3, 1).unfold(1, 3, 1)
    products = windows.int() * centred(depthwise).permute(0, 3, 1, 2)
    wide = _rescaled(products.sum((-2, -1)), DEPTHWISE, 0)
    products = wide.reshape(SIZE, SIZE, BLOCKS * LANES, 1).int() * centred(project)
    narrow = _rescaled(products.sum(-2), PROJECT, ZERO)
    return (centred(narrow) + x.int()).clip(0, 255).cast(dtypes.uint8)


def _reference(image: Array, expand: Array, depthwise: Array, project: Array) -> Array:
    def rescaled(sums: Array, multiplier: int, zero: int) -> Array:
        return np.asarray(np.clip(np.floor(sums * multiplier / 2**SHIFT + 0.5) + zero, 0, 255), np.int64)

    expand, depthwise, project = (weight.astype(np.int64) - ZERO for weight in (expand, depthwise, project))
    x = np.clip(np.round(image * STEPS) + ZERO, 0, 255).astype(np.int64)
    wide = rescaled(np.einsum("yxc,bco->yxbo", x - ZERO, expand), EXPAND, 0)
    windows = np.lib.stride_tricks.sliding_window_view(np.pad(wide, ((1, 1), (1, 1), (0, 0), (0, 0))), (3, 3), (0, 1))
    wide = rescaled(np.einsum("yxbcij,bijc->yxbc", windows, depthwise), DEPTHWISE, 0)
    narrow = rescaled(wide.reshape(SIZE, SIZE, -1) @ project, PROJECT, ZERO)
    return np.asarray(np.clip(narrow - ZERO + x, 0, 255), np.uint8)


def build(definition: MobilenetDef) -> Built:
    rng = np.random.default_rng(0)
    shapes = ((BLOCKS, LANES, LANES), (BLOCKS, 3, 3, LANES), (BLOCKS * LANES, LANES))
    image = rng.standard_normal((SIZE, SIZE, LANES), np.float32)
    arrays = [image, *(rng.integers(0, 256, shape, np.uint8) for shape in shapes)]
    tensors = [Tensor(values).realize() for values in arrays]
    return Built([_block(*tensors)], lambda: [_reference(*arrays)], {"input": tensors[0]})
