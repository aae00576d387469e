"""A convolution as wgmma_boxes.cuh reads it: patches of a channels-last image, one for each 64 rows of the product."""

from dataclasses import replace
from math import prod

from tinysweep.core.problem import Conv, Operand
from tinysweep.core.program import TensorMap
from tinysweep.kernels.cuda import pack
from tinysweep.kernels.cuda.pack import BOX
from tinysweep.kernels.cuda.product import CudaProduct, as_product
from tinysweep.kernels.family import Declined
from tinysweep.kernels.rounding import ceil_div

LONGEST_BOX, LONGEST_STEP = 256, 8  # of the copy engine
FEWEST_CHANNELS = 16  # a step of the sum is padded to 64


def _count(conv: Conv, patch: tuple[int, int]) -> int:
    return conv.batch * prod(map(ceil_div, conv.out_size, patch))


def _patch(conv: Conv) -> tuple[int, int]:
    """The smallest of those that cover the output with the fewest."""
    most = [min(size, LONGEST_BOX // stride) for size, stride in zip(conv.out_size, conv.stride, strict=True)]
    every = ((y, x) for x in range(min(most[1], BOX), 0, -1) for y in range(1, min(most[0], BOX // x) + 1))
    return min(every, key=lambda patch: (_count(conv, patch), prod(patch)))


def tensor_maps(conv: Conv) -> list[TensorMap]:
    """Of the image and the weights."""

    def mapped(operand: Operand, sizes: tuple[int, ...], axes: tuple[int, ...], box: tuple[int, ...]) -> TensorMap:
        if found := pack.map_along(operand, sizes, [operand.strides[axis] for axis in axes], box):
            return found
        raise Declined("bulk copies need an image and weights whose channels are last, and aligned to 16 bytes")

    (y, x), (down, across), channels = _patch(conv), conv.stride, conv.in_channels
    image = mapped(
        conv.image, (channels, *conv.in_size[::-1], conv.batch), (2, 4, 3, 0), (BOX, x * across, y * down, 1)
    )
    weight = mapped(conv.weight, (channels, conv.out_channels, *conv.window[::-1]), (2, 1, 4, 3), (BOX, BOX, 1, 1))
    return [image.model_copy(update={"steps": (1, across, down, 1)}), weight]


def in_patches(conv: Conv) -> CudaProduct:
    product = as_product(conv)
    if conv.groups > 1 or conv.in_channels < FEWEST_CHANNELS or max(conv.stride) > LONGEST_STEP:
        raise Declined(f"it needs one group, {FEWEST_CHANNELS} channels and strides of at most {LONGEST_STEP}")
    if not product.defines["PIXELS_ARE_M"]:
        raise Declined("its output's channels are not last")
    tensor_maps(conv)
    patch = _patch(conv)
    m, k = BOX * _count(conv, patch), BOX * ceil_div(conv.in_channels, BOX) * prod(conv.window)
    return replace(product, m=m, k=k, defines=product.defines | {"M": m, "PATCH_Y": patch[0], "PATCH_X": patch[1]})
