"""`kind: conv2d`."""

import numpy as np

from tinysweep.config.workloads import ConvDef
from tinysweep.graph.bounded import Array
from tinysweep.workloads.built import Built, Inputs

Pair = tuple[int, int]


def convolve(image: Array, weight: Array, padding: Pair, stride: Pair = (1, 1), dilation: Pair = (1, 1)) -> Array:
    """NCHW by OIHW, in NumPy. The shapes imply the groups."""
    padded = np.pad(image, ((0, 0), (0, 0), *((size, size) for size in padding)))
    reach = [gap * (taps - 1) + 1 for gap, taps in zip(dilation, weight.shape[2:], strict=True)]
    windows = np.lib.stride_tricks.sliding_window_view(padded, reach, axis=(2, 3))
    windows = windows[:, :, :: stride[0], :: stride[1], :: dilation[0], :: dilation[1]]
    groups = image.shape[1] // weight.shape[1]
    windows = windows.reshape(len(image), groups, -1, *windows.shape[2:])
    out: Array = np.einsum(
        "ngcyxij,gocij->ngoyx", windows, weight.reshape(groups, -1, *weight.shape[1:]), optimize=True
    )
    return out.reshape(len(image), -1, *out.shape[3:])


def build(definition: ConvDef) -> Built:
    inputs = Inputs()
    image, image_values = inputs.normal(*definition.input, dtype=definition.dtype)
    weight, weight_values = inputs.normal(*definition.weight, dtype=definition.dtype)
    stride, padding, dilation = definition.stride, definition.padding, definition.dilation
    order = (0, 2, 3, 1) if definition.output_layout == "nhwc" else (0, 1, 2, 3)
    out = image.conv2d(weight, groups=definition.groups, stride=stride, dilation=dilation, padding=padding)
    return Built(
        [out.permute(order).contiguous() if definition.output_layout == "nhwc" else out],
        lambda: [convolve(image_values, weight_values, padding, stride, dilation).transpose(order)],
        {"input": image},
    )
