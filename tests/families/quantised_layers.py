"""Small quantised layers, as Tensor operations. Each gives its outputs and its inputs."""

import numpy as np
from tinygrad import Tensor

rng = np.random.default_rng(0)


def given(values):
    return Tensor(np.asarray(values)).realize()


def drawn(dtype, *shape, extreme=False):
    limits = np.iinfo(dtype)
    values = rng.choice([limits.min, limits.max], shape) if extreme else rng.integers(limits.min, limits.max + 1, shape)
    return given(values.astype(dtype))


def requantised(sums, depth, dtype, scales=()):
    """About a third of the results saturate."""
    scale = 1 / (50 * depth**0.5)
    scale = given(scale * rng.uniform(0.5, 2, scales).astype(np.float32)) if scales else scale
    limits, zero = np.iinfo(dtype), drawn(dtype, 1)
    return ((sums * scale).round() + zero).clamp(limits.min, limits.max).cast(dtype)


def conv(channels, outputs, size, window, types="uu", out="uint8", groups=1, batch=1, layout="nhwc", **options):
    """`types` are the image's and the weights', unsigned or signed. With "c", there are scales and zeros by channel."""

    def build():
        own, weights = ({"u": "uint8", "s": "int8"}[each] for each in types[:2])
        extreme, spread = out == "int32", (outputs, 1, 1) if "c" in types else ()
        x = drawn(own, *((batch, *size, channels) if layout == "nhwc" else (batch, channels, *size)), extreme=extreme)
        image = (x.permute(0, 3, 1, 2) if layout == "nhwc" else x).int() - drawn(own, 1, extreme=extreme)
        w = drawn(weights, outputs, channels // groups, *window, extreme=extreme).int()
        w = w - drawn(weights, *spread, 1, extreme=extreme)
        bias = given(rng.integers(-(2**30), 2**30, outputs, np.int32) >> (0 if extreme else 18))
        y = image.conv2d(w, bias, groups, **options)
        if out != "int32":
            y = y.float().relu() * 0.01 if out == "float32" else requantised(y, w[0].numel(), out, spread)
        return [(y.permute(0, 2, 3, 1) if layout == "nhwc" else y).contiguous()], {"x": x}

    return build


def matmul(left, right, types="us", out="int32", constant=True):
    def build():
        dtypes = [{"u": "uint8", "s": "int8"}[each] for each in types]
        a, b = (
            drawn(dtype, *shape, extreme=out == "int32") for dtype, shape in zip(dtypes, (left, right), strict=True)
        )
        y = (a.int() - 7) @ b.int()
        return [y if out == "int32" else requantised(y, left[-1], out)], {"a": a} | ({} if constant else {"b": b})

    return build


def residual():
    """The sum is quantised, added to another tensor and quantised again, in one kernel."""
    x, other = drawn("uint8", 11, 20), drawn("uint8", 11, 9)
    y = requantised((x.int() - drawn("uint8", 1)) @ (drawn("uint8", 20, 9).int() - 130), 20, "uint8")
    total = (y.int() - 100) * 0.7 + (other.int() - drawn("uint8", 1)) * 0.4
    return [(total.round() + 3).clamp(0, 255).cast("uint8")], {"x": x, "other": other}


# Those that store int32 have only extreme bytes, and biases that float32 cannot hold.
PRODUCTS = {
    "pointwise": conv(24, 40, (5, 7), (1, 1)),
    "pointwise sums": conv(70, 19, (3, 5), (1, 1), "us", "int32", batch=2),
    "first layer": conv(3, 16, (11, 9), (3, 3), "ssc", "int8", stride=2, padding=1),
    "window sums": conv(17, 33, (6, 7), (3, 2), "uuc", "int32", padding=(1, 0, 2, 1)),
    "dilated groups": conv(12, 10, (9, 8), (2, 3), "suc", "float32", groups=2, dilation=2, padding=2),
    "strided pointwise": conv(16, 8, (8, 7), (1, 1), "ss", "int32", stride=2),
    "channels first": conv(5, 9, (6, 5), (3, 3), layout="nchw", padding=1),
    "channels first pointwise": conv(8, 5, (4, 9), (1, 1), "us", "int32", layout="nchw", batch=2),
    "depthwise": conv(40, 40, (9, 7), (3, 3), "uuc", groups=40, padding=1),
    "depthwise sums": conv(19, 19, (10, 13), (3, 3), "ssc", "int32", groups=19, batch=2, stride=2, padding=1),
    "wide depthwise": conv(16, 16, (9, 9), (5, 3), "us", "float32", groups=16, dilation=(1, 2)),
    "channels first depthwise": conv(6, 6, (5, 5), (3, 3), groups=6, layout="nchw", padding=1),
    "many squares": conv(130, 75, (15, 15), (1, 1), "uuc", "int32"),
    "vector": matmul((1, 131), (131, 37), "uu", "uint8"),
    "batches": matmul((2, 3, 7, 21), (3, 21, 10), "su", constant=False),
    "residual": residual,
}
