"""Operators that tinygrad gets wrong without a word, or schedules badly.

Each mend takes tinygrad's own and the opset's version first.
"""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import count
from math import inf, prod
from typing import Any

import numpy as np
from tinygrad import Tensor, dtypes
from tinygrad.nn.onnx import OnnxDataType, onnx_ops
from tinygrad.uop import GroupOp, Ops

from tinysweep.bridge.onnx.graph import laid_out, tensor_of
from tinysweep.bridge.onnx.quantised import dynamic_quantize, quantize

Stock = Callable[..., Any]
REPEATING = {("asymmetric", "floor"), ("half_pixel", "round_prefer_floor"), ("half_pixel", "round_prefer_ceil")}
SPLIT_SUM = 32768  # terms, from which tinygrad splits a sum


def _attention(
    stock: Stock,
    version: int,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    mask: Tensor | None = None,
    past_key: Tensor | None = None,
    past_value: Tensor | None = None,
    *,
    is_causal: int = 0,
    q_num_heads: int = 0,
    kv_num_heads: int = 0,
    qk_matmul_output_mode: int = 0,
    scale: float | None = None,
    softcap: float = 0,
    softmax_precision: int = 0,
) -> tuple[Tensor, ...]:
    """tinygrad pairs grouped heads wrongly, leaves the past out of the causal mask, and caps after it masks."""
    if is_flat := query.ndim == 3:
        parts = ((query, q_num_heads), (key, kv_num_heads), (value, kv_num_heads))
        query, key, value = (part.unflatten(2, (heads, -1)).transpose(1, 2) for part, heads in parts)
    new = key.shape[2]
    if past_key is not None and past_value is not None:
        key, value = past_key.cat(key, dim=2), past_value.cat(value, dim=2)
    group, length = int(query.shape[1] // key.shape[1]), key.shape[2]
    scale = int(query.shape[-1]) ** -0.5 if scale is None else scale
    scores = query @ key.repeat_interleave(group, 1).transpose(2, 3) * scale
    masked = capped = (scores / softcap).tanh() * softcap if softcap > 0 else scores
    if is_causal:
        masked = Tensor.ones(*scores.shape[2:], dtype=dtypes.bool, buffer=False).tril(length - new).where(masked, -inf)
    if mask is not None:
        bias = mask.where(0, -inf) if mask.dtype == dtypes.bool else mask
        masked = masked + bias.cast(scores.dtype).pad((0, length - mask.shape[-1]), value=-inf)
    weights = masked.cast(OnnxDataType(softmax_precision).to_dtype() if softmax_precision else masked.dtype).softmax()
    if mask is not None:  # a row that sees nothing gives zeros
        weights = (masked.max(-1, keepdim=True) == -inf).where(0, weights)
    weights = weights.cast(query.dtype)
    out = weights @ value.repeat_interleave(group, 1)
    stages = (scores, capped, masked, weights)
    return out.transpose(1, 2).flatten(2) if is_flat else out, key, value, stages[qk_matmul_output_mode]


def _over_later_axes(stock: Stock, version: int, x: Tensor, **opts: int) -> Any:
    """Before opset 13, Softmax and its like work on `axis` and all that follow it as one."""
    axis = opts.get("axis", 1 if version < 13 else -1) % x.ndim
    if version >= 13 or axis == x.ndim - 1:
        return stock(x, axis=axis)
    return stock(x.reshape(prod(x.shape[:axis]), -1), axis=1).reshape(x.shape)


def _same_padding(weight: int, stock: Stock, version: int, *inputs: Any, **opts: Any) -> Any:
    """tinygrad's automatic padding ignores dilation, and crops where a stride leaves pixels over."""
    if (mode := opts.get("auto_pad")) in ("SAME_UPPER", "SAME_LOWER"):
        sizes, window = np.array(inputs[0].shape[2:]), np.array(opts.get("kernel_shape") or inputs[weight].shape[2:])
        reach = (window - 1) * opts.get("dilations", 1) + 1
        total = np.maximum(0, reach - 1 - (sizes - 1) % opts.get("strides", 1))
        before = (total + (mode == "SAME_LOWER")) // 2
        opts |= {"auto_pad": "NOTSET", "pads": [*before.tolist(), *(total - before).tolist()]}
    return stock(*inputs, **opts)


def _average_pool(stock: Stock, version: int, x: Tensor, **opts: Any) -> Any:
    if opts.get("ceil_mode") and opts.get("count_include_pad") and max(opts.get("dilations", [1])) > 1:
        raise NotImplementedError("its results are wrong with `dilations`, `ceil_mode` and `count_include_pad` at once")
    return _same_padding(1, stock, version, x, **opts)


def _on_a_copy(stock: Stock, version: int, x: Tensor, *rest: Any, **opts: Any) -> Any:
    """tinygrad writes into the operand, which may be a weight or the caller's input."""
    return stock(x.clone(), *rest, **opts)


def _scatter_nd(stock: Stock, version: int, x: Tensor, indices: Any, updates: Tensor, reduction: str = "none") -> Any:
    """tinygrad takes a step for each index, which for thousands never ends. Here each row looks for its updates."""
    joins = {"add": ("sum", 0), "mul": ("prod", 1), "max": ("max", x.dtype.min), "min": ("min", x.dtype.max)}
    if reduction not in ("none", *joins):
        raise NotImplementedError(f"it has no reduction {reduction!r}")
    if not updates.numel():
        return x
    indices = indices if isinstance(indices, Tensor) else np.array(indices)
    sizes = tuple(map(int, x.shape[: indices.shape[-1]]))
    places: Any = sum(indices[..., axis] % n * prod(sizes[axis + 1 :]) for axis, n in enumerate(sizes))
    rows, places = x.reshape(prod(sizes), -1), places.reshape(-1)
    new = updates.reshape(len(places), -1)
    if reduction == "none" and isinstance(places, np.ndarray):
        known = np.full(len(rows), -1, np.int32)
        known[places] = np.arange(len(places))
        last = tensor_of(known)
    else:
        hits = Tensor.arange(len(rows)).unsqueeze(1) == (places if isinstance(places, Tensor) else tensor_of(places))
        if reduction in joins:
            join, neutral = joins[reduction]
            terms = rows.unsqueeze(1).cat(hits.unsqueeze(2).where(new, neutral), dim=1)
            return getattr(terms, join)(1).cast(x.dtype).reshape(x.shape)
        last = hits.where(Tensor.arange(len(new)), -1).max(1)
    gather: Any = onnx_ops["Gather"]
    return (last < 0).unsqueeze(1).where(rows, _gather(gather, version, new, last)).reshape(x.shape).contiguous()


def _from_the_front(adds: bool, stock: Stock, version: int, x: Tensor, axes: Sequence[int] | int | None = None) -> Any:
    """tinygrad takes the axes one by one, so that a negative one shifts the others."""
    if axes is None:
        return stock(x)
    listed = np.ravel(axes).tolist()
    return stock(x, [axis % (x.ndim + adds * len(listed)) for axis in listed])


def _upsample(stock: Stock, version: int, x: Tensor, scales: Sequence[float], mode: str = "nearest") -> Any:
    """It counts from the pixels' corners, and tinygrad from their centres."""
    resize: Any = onnx_ops["Resize"]
    way = {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}
    return _resize(resize, version, x, None, scales, mode=mode, **way)


def _resize(stock: Stock, version: int, x: Tensor, *inputs: Any, **opts: Any) -> Any:
    """Repeating pixels is a view. tinygrad works out each one's place in floats, which no family follows."""
    out, scales = stock(x, *inputs, **opts), (*inputs, None, None)[1] or ()
    way = opts.get("coordinate_transformation_mode", "half_pixel"), opts.get("nearest_mode", "round_prefer_floor")
    is_plain = opts.get("mode", "nearest") == "nearest" and opts.get("keep_aspect_ratio_policy", "stretch") == "stretch"
    if not (is_plain and way in REPEATING and x.numel() and all(float(scale).is_integer() for scale in scales)):
        return out
    if any(new % old or not new for new, old in zip(out.shape, x.shape, strict=True)):
        return out
    for axis, (new, old) in enumerate(zip(out.shape, x.shape, strict=True)):
        x = x.repeat_interleave(new // old, axis) if new > old else x
    return x


def _conv_transpose(
    stock: Stock, version: int, x: Tensor, weight: Tensor, bias: Tensor | None = None, **opts: Any
) -> Any:
    """Windows that tile the output are a pointwise convolution and a shuffle, which is many times faster."""
    out, window = stock(x, weight, bias, **opts), weight.shape[2:]
    is_plain = opts.get("group", 1) == 1 and not any(opts.get("pads", ())) and max(opts.get("dilations", [1])) == 1
    tiled = tuple(size * taps for size, taps in zip(x.shape[2:], window, strict=True))
    if not (is_plain and x.ndim == 4 and opts.get("strides") == window and out.shape[2:] == tiled):
        return out
    parts = (weight.flatten(1).T @ x.flatten(2)).contiguous().reshape(len(x), -1, *window, *x.shape[2:])
    out = parts.permute(0, 1, 4, 2, 5, 3).reshape(out.shape)
    return out if bias is None else out + bias.reshape(-1, 1, 1)


def _conv_integer(stock: Stock, version: int, x: Tensor, weight: Tensor, *zeros: Tensor | None, **opts: Any) -> Any:
    """The weight's zero points are one for each filter, and tinygrad lays them along the last axis."""
    own, filters = (Tensor(0) if zero is None else zero for zero in (*zeros, None, None)[:2])
    filters = filters.reshape(-1, *[1] * (weight.ndim - 1)) if filters.ndim else filters
    return _same_padding(1, stock, version, x, weight, own, filters, **opts)


def _mod(stock: Stock, version: int, x: Tensor, y: Tensor, fmod: int = 0) -> Any:
    """tinygrad gives NaN for an infinite divisor."""
    if not x.is_floating_point():
        return stock(x, y, fmod)
    return (y.isinf() & x.isfinite()).where(x if fmod else (x * y < 0).where(y, x), stock(x, y, fmod))


def _widened(stock: Stock, version: int, x: Tensor, *rest: Any, **opts: Any) -> Any:
    """Its sums overflow float16."""
    return stock(x.float() if x.dtype == dtypes.float16 else x, *rest, **opts).cast(x.dtype)


def _log_sum_exp(stock: Stock, version: int, x: Tensor, *axes: Any, keepdims: int = 1, **opts: Any) -> Any:
    """tinygrad does not take the maximum out first, and so overflows."""
    reduce_max: Any = onnx_ops["ReduceMax"]
    largest = reduce_max(x, *axes, **opts)
    largest = largest.isfinite().where(largest, 0)
    rest = _widened(stock, version, x - largest, *axes, keepdims=keepdims, **opts)
    return rest + largest.reshape(rest.shape)


def _hamming(stock: Stock, version: int, size: int, **opts: Any) -> Any:
    """Its constant was 25/46, and is now 0.54."""
    hann: Any = onnx_ops["HannWindow"]
    return stock(size, **opts) if version < 29 else 0.08 + 0.92 * hann(size, **opts)


def _image(stock: Stock, version: int, data: Sequence[int], **opts: Any) -> Any:
    """tinygrad takes the width for the height."""
    pixels = stock(bytes(data), **opts)
    return pixels.reshape(pixels.shape[1], pixels.shape[0], -1)


def _gather(stock: Stock, version: int, x: Tensor, indices: Any, axis: int = 0) -> Any:
    """tinygrad joins one slice for each constant index, and a model's positions are hundreds in a row.

    Any other look-up is a sum to it, which it would split in a long table and store in hundreds of parts.
    """
    if isinstance(indices, Tensor) and axis == 0 and (size := int(x.shape[0])) >= SPLIT_SUM:
        places, (result, *later) = (indices < 0).where(indices + size, indices), x.split(SPLIT_SUM - 1)
        result = stock(result, places)
        for start, part in zip(count(SPLIT_SUM - 1, SPLIT_SUM - 1), later):
            is_before = (places < start).reshape(*indices.shape, *[1] * (x.ndim - 1))
            result = is_before.where(result, stock(part, places - start))
        return result
    if isinstance(indices, list) and len(indices) > 1:
        first = indices[0] % x.shape[axis]
        if indices == list(range(first, first + len(indices))):
            return x[(*[slice(None)] * (axis % x.ndim), slice(first, first + len(indices)))]
    return stock(x, indices, axis)


def _ends_a_sum(tensor: Tensor) -> bool:
    """Whether it is all of a reduction's result, but for moves and elementwise steps."""
    passed = GroupOp.Elementwise | GroupOp.Movement - {Ops.SHRINK}
    seen, pending = set(), [tensor.uop]
    while pending:
        if (uop := pending.pop()).op is Ops.REDUCE:
            return True
        pending += uop.src if uop.op in passed and uop not in seen else ()
        seen.add(uop)
    return False


def _concat(stock: Stock, version: int, *parts: Tensor, axis: int) -> Any:
    """tinygrad would fuse a product into the join, as a ViT's patches with its class token, which no family takes."""
    return stock(*(part.contiguous() if _ends_a_sum(part) else part for part in parts), axis=axis)


def _cast(stock: Stock, version: int, x: Tensor, *rest: Any, **opts: Any) -> Any:
    """No family follows 64-bit arithmetic, so a mask that is worked out in it is stored before a product reads it."""
    out = stock(x, *rest, **opts)
    is_worked_out = x.dtype == dtypes.int64 != out.dtype and x.ndim > 1 and x.uop.base.op in (Ops.ADD, Ops.MUL)
    return laid_out(out, False) if is_worked_out else out


def _refused(*_: object, **__: object) -> None:
    raise NotImplementedError("its results are wrong")


MENDED: dict[str, Callable[..., Any]] = {
    "Attention": _attention,
    "AveragePool": _average_pool,
    **dict.fromkeys(("Hardmax", "LogSoftmax", "Softmax"), _over_later_axes),
    **dict.fromkeys(("Conv", "MaxPool"), partial(_same_padding, 1)),
    "Cast": _cast,
    "Concat": _concat,
    "ConvInteger": _conv_integer,
    "ConvTranspose": _conv_transpose,
    "DynamicQuantizeLinear": dynamic_quantize,
    "Gather": _gather,
    "HammingWindow": _hamming,
    "ImageDecoder": _image,
    "LpNormalization": lambda stock, version, x, **opts: (x == 0).where(0, stock(x, **opts)),  # not 0 / 0
    "LRN": _widened,
    "MatMulInteger": lambda stock, version, *inputs: stock(*(Tensor(0) if each is None else each for each in inputs)),
    "Mod": _mod,
    "QLinearConv": partial(_same_padding, 3),
    "QuantizeLinear": quantize,
    "ReduceLogSumExp": _log_sum_exp,
    "Resize": _resize,
    "ScatterND": _scatter_nd,
    "Size": lambda stock, version, x: tensor_of(np.array(x.numel(), np.int64)),
    "Squeeze": partial(_from_the_front, False),
    "TensorScatter": _on_a_copy,
    "Unsqueeze": partial(_from_the_front, True),
    "Upsample": _upsample,
    **dict.fromkeys(("ai.onnx.preview.training.Adagrad", "ai.onnx.preview.training.Momentum"), _refused),
}
