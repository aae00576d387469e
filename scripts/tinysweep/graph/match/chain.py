"""Recognises a region as a chain of depthwise and pointwise layers, from the problems of its kernels."""

from collections.abc import Callable, Iterator, Sequence
from itertools import product
from math import prod

from tinysweep.core.problem import Chain, Conv, Link, Matmul, Operand

MOST_DEPTHWISE, MOST_POINTWISE, MOST_LINKS = 2, 3, 4
Shape = tuple[int, int, int]  # batch, height and width
Strides = Sequence[int]


def _link(
    problem: Matmul | Conv, slots: Sequence[int], shape: Shape, result: Callable[[Strides], Strides], **fields: object
) -> Callable[[Operand, Strides, Operand, Strides], Link]:
    """`result` gives an output's strides on a chain's axes."""

    def moved(operand: Operand, strides: Strides, is_weight: bool = False) -> Operand:
        sizes = (2, 2, 2, 2) if is_weight else (shape[0], 2, *shape[1:])
        steps = tuple(stride if size > 1 else 0 for size, stride in zip(sizes, strides, strict=True))
        return operand.model_copy(update={"buffer": slots[operand.buffer], "strides": steps})

    out, *extras = (moved(each, result(each.strides)) for each in (problem.out, *problem.extras))
    tail = {"out": out, "extras": tuple(extras), "epilogue": problem.epilogue}
    return lambda source, steps, weight, taps: Link.model_validate(
        {"input": moved(source, steps), "weight": moved(weight, taps, is_weight=True), **tail, **fields}
    )


def _depthwise(conv: Conv, slots: Sequence[int], shape: Shape) -> Iterator[Link]:
    def planes(strides: Strides) -> Strides:
        return (*strides[:2], *strides[3:])

    plain = conv.in_channels == conv.out_channels == 1 and conv.stride == conv.dilation == (1, 1)
    centred = all(0 <= padding < window for padding, window in zip(conv.padding, conv.window, strict=True))
    if plain and centred and conv.in_size == conv.out_size and shape == (conv.batch, *conv.out_size):
        fields = {"channels": conv.groups, "window": conv.window, "padding": conv.padding}
        link = _link(conv, slots, shape, planes, depth=1, depthwise=True, **fields)
        yield link(conv.image, planes(conv.image.strides), conv.weight, planes(conv.weight.strides))


def _pointwise(matmul: Matmul, slots: Sequence[int], shape: Shape) -> Iterator[Link]:
    """Either factor may be the weights."""
    for source, weight, pixel, channel in ((matmul.a, matmul.b, 2, 3), (matmul.b, matmul.a, 3, 2)):
        pixels, channels = (matmul.out_shape[axis] for axis in (pixel, channel))
        batched = matmul.batch == (1, shape[0]) and pixels == prod(shape[1:])
        if any(weight.strides[:2]) or not (batched or (matmul.batch == (1, 1) and pixels == prod(shape))):
            continue

        def spread(s: Strides, pixel: int = pixel, batched: bool = batched) -> Strides:
            return s[1] if batched else s[pixel] * prod(shape[1:]), s[5 - pixel], s[pixel] * shape[2], s[pixel]

        link = _link(matmul, slots, shape, spread, channels=channels, depth=matmul.k)
        yield link(source, spread(source.strides), weight, (weight.strides[channel], weight.strides[pixel], 0, 0))


def _shapes(first: Matmul | Conv) -> list[Shape]:
    if isinstance(first, Conv):
        return [(first.batch, *first.out_size)]
    return [(first.batch[1], 1, pixels) for pixels in (first.m, first.n)]


def _is_chain(links: Sequence[Link]) -> bool:
    """Whatever a link reads of another's output, it reads just as it was written."""
    front = sum(link.depthwise for link in links)
    if front > MOST_DEPTHWISE or len(links) - front > MOST_POINTWISE or any(k.depthwise for k in links[front:]):
        return False
    made = {link.out.buffer for link in links}
    for place, link in enumerate(links):
        outs = [(each.out, each.channels) for each in links[:place]]
        if place > front:
            sources = [(links[front].input, links[front].depth), *outs[front:]]
        else:
            sources = outs[-1:] or [(link.input, link.in_channels)]
        extras = ((extra, link.channels) for extra in link.extras if extra.buffer in made)
        if (link.input, link.in_channels) not in sources or link.weight.buffer in made:
            return False
        if any(extra not in outs for extra in extras):
            return False
    return True


def match_chain(problems: Sequence[Matmul | Conv | None], slots: Sequence[Sequence[int]]) -> Chain | None:
    """`slots` are a region's, for each of its kernels."""
    known = [problem for problem in problems if problem and problem.is_plain]
    if len(known) < len(problems) or len(known) > MOST_LINKS:
        return None
    for shape in _shapes(known[0]):
        readings = (
            _depthwise(problem, own, shape) if isinstance(problem, Conv) else _pointwise(problem, own, shape)
            for problem, own in zip(known, slots, strict=True)
        )
        if links := next(filter(_is_chain, product(*readings)), None):
            return Chain(batch=shape[0], size=shape[1:], links=links)
    return None
