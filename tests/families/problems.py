"""Problems for the kernel families, from short descriptions of their layouts."""

from math import prod

from tinysweep.core.problem import Conv, Matmul, Operand, Step

# relu(acc + bias) + residual
TAIL = (Step(op="add", args=("acc", "e0")), Step(op="max", args=("t0", 0.0)), Step(op="add", args=("t1", "e1")))


def operand(buffer, axes, sizes, order, half=False, offset=0):
    """A dense operand whose memory has the axes in `order`; the others are broadcast."""
    size = dict(zip(axes, sizes, strict=True))
    strides = [prod(size[b] for b in order.partition(a)[2]) if a in order and size[a] > 1 else 0 for a in axes]
    return Operand(buffer=buffer, dtype="float16" if half else "float32", strides=tuple(strides), offset=offset)


def result(axes, sizes, order, half, bias):
    out = {"out": operand(0, axes, sizes, order, "o" in half)}
    extras = (operand(3, axes, sizes, bias), operand(4, axes, sizes, order, offset=3))
    return {**out, "extras": extras, "epilogue": TAIL} if bias else out


def matmul(m, n, k, a="pqmk", b="pqkn", out="pqmn", batch=(1, 1), half="", bias="", offset=0):
    """`half` names the float16 operands among a, b and o(ut); `bias` is the axis of a fused tail's bias."""
    return Matmul(
        batch=batch,
        m=m,
        n=n,
        k=k,
        a=operand(1, "pqmk", (*batch, m, k), a, "a" in half, offset),
        b=operand(2, "pqkn", (*batch, k, n), b, "b" in half, offset),
        **result("pqmn", (*batch, m, n), out, half, bias),
    )


def conv(c, o, size, window, stride=(1, 1), pad=(0, 0), dilation=(1, 1), batch=1, groups=1, half="", **layout):
    shape = zip(size, window, stride, pad, dilation, strict=True)
    out_size = tuple((n + 2 * p - d * (w - 1) - 1) // s + 1 for n, w, s, p, d in shape)
    return Conv(
        batch=batch,
        groups=groups,
        in_channels=c,
        out_channels=o,
        in_size=size,
        out_size=out_size,
        window=window,
        stride=stride,
        dilation=dilation,
        padding=pad,
        image=operand(1, "ngcyx", (batch, groups, c, *size), layout.get("image", "ngcyx"), "a" in half),
        weight=operand(2, "gocij", (groups, o, c, *window), layout.get("weight", "gocij"), "b" in half),
        **result("ngoyx", (batch, groups, o, *out_size), layout.get("out", "ngoyx"), half, layout.get("bias", "")),
    )


def shaped_operands(p):
    """The output, the factors and the extras, each with its shape."""
    if isinstance(p, Matmul):
        factors = [(p.a, (*p.batch, p.m, p.k)), (p.b, (*p.batch, p.k, p.n))]
    else:
        image = (p.batch, p.groups, p.in_channels, *p.in_size)
        factors = [(p.image, image), (p.weight, (p.groups, p.out_channels, p.in_channels, *p.window))]
    return [(p.out, p.out_shape), *factors, *((extra, p.out_shape) for extra in p.extras)]
