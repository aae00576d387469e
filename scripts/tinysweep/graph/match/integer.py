"""Reads the kernels of a quantised model: integer sums of byte products, and elementwise kernels that store bytes."""

from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

from tinysweep.core.dtypes import BYTES, DTYPES, FLOATS
from tinysweep.core.integer import ByteMap, ByteProduct
from tinysweep.core.problem import Conv, Matmul, Operand
from tinysweep.graph.ast import Ast
from tinysweep.graph.axes import SampledAxes, Unmatched
from tinysweep.graph.match.conv import as_conv
from tinysweep.graph.match.factor import ProductFactor, is_padding
from tinysweep.graph.match.matmul import as_matmul
from tinysweep.graph.match.reading import Loop, Reading, Terms, merged
from tinysweep.graph.match.whole_steps import WholeTranslation

MAP_AXES = 5
NOT_BYTES = "it sums in int32, and a factor is not a byte less its zero point"


class Offset(NamedTuple):
    """A zero point or a bias: a load's INDEX, or else a number."""

    load: int | None = None
    number: int = 0


def _widened_byte(ast: Ast, place: int) -> int | None:
    """The INDEX of a byte that is cast to int32."""
    node = ast.nodes[place]
    source = ast.nodes[node.src[0]] if node.op == "CAST" and node.dtype == "int32" else None
    return node.src[0] if source and source.op == "INDEX" and source.dtype in BYTES else None


def _zero_point(ast: Ast, place: int, dtype: str) -> Offset | None:
    """From the term that takes it away. It must be a value of the factor's own type."""
    node, (least, greatest) = ast.nodes[place], DTYPES[dtype].span or (0, 0)
    if (constant := ast.constant(place)) is not None:
        return Offset(number=-int(constant)) if least <= -constant <= greatest else None
    load = _widened_byte(ast, node.src[0]) if node.op == "MUL" and ast.constant(node.src[1]) == -1 else None
    return Offset(load) if load is not None and ast.nodes[load].dtype == dtype else None


def _byte_factor(ast: Ast, place: int) -> tuple[ProductFactor, Offset]:
    masks = []
    while is_padding(ast, place):
        condition, chosen, other = ast.nodes[place].src
        holds = ast.constant(other) == 0
        masks.append((condition, holds))
        place = chosen if holds else other
    node = ast.nodes[place]
    for value, rest in (node.src, node.src[::-1]) if node.op == "ADD" else ((place, None),):
        if (load := _widened_byte(ast, value)) is not None:
            dtype = DTYPES[ast.nodes[load].dtype].name
            if zero := Offset() if rest is None else _zero_point(ast, rest, dtype):
                return ProductFactor((load,), (), dtype, False, tuple(masks)), zero
    raise Unmatched(NOT_BYTES)


class ByteReading(Reading):
    """Its extras end with those of `offsets_of_sum` that are loaded: each factor's zero point, then the bias."""

    def _arithmetic(self, reduce: int, term: int, stored: int, dtype: str) -> Terms:
        ast = self.ast
        factors, zeros = zip(*(_byte_factor(ast, source) for source in ast.nodes[term].src), strict=True)
        total, bias = reduce, Offset()
        users = [place for place, node in enumerate(ast.nodes) if reduce in node.src]
        if len(users) == 1 and ast.nodes[users[0]].op == "ADD":
            other = min(ast.nodes[users[0]].src, key=lambda source: source == reduce)
            if ast.nodes[other].op == "INDEX":
                total, bias = users[0], Offset(other)
        self.offsets_of_sum = (*zeros, bias)
        own, tail = (
            [each.load for each in self.offsets_of_sum if each.load is not None],
            WholeTranslation(ast, "its epilogue"),
        )
        if stored == total:
            return (), own, factors
        if dtype not in FLOATS and dtype not in BYTES:
            raise Unmatched(f"it stores {dtype}")
        tail.name_sum(total)
        return tail.stored(stored, dtype), [*tail.loads, *own], factors

    def check_zero_points(self) -> None:
        """A masked load gives 0, and not the zero point, so padding must come after the subtraction."""
        points = self.space.points
        for side, (factor, zero) in enumerate(zip(self.factors, self.offsets_of_sum, strict=False)):
            is_zeroed = ~self._is_loaded(side, points)
            for condition, holds in factor.masks:
                is_zeroed &= self.space.at(condition, points) == holds
            if zero != Offset() and is_zeroed.any():
                raise Unmatched("a factor is computed from padding")
            if zero.load is not None:
                access = self.accesses.index(zero.load)
                if any(loop.summed and loop.strides[access] for loop in self.loops):
                    raise Unmatched("a zero point changes along the sum")


def _on_pixels(matmul: Matmul) -> Conv:
    """The weights are the constant factor, or else the one along the output's rows."""
    flipped = matmul.a.constant and not matmul.b.constant
    image, weight = (matmul.b, matmul.a) if flipped else (matmul.a, matmul.b)
    (pixel, channel), sizes = (3, 2) if flipped else (2, 3), matmul.out_shape
    grouped = [axis for axis in (0, 1) if weight.strides[axis]]
    if len(grouped) > 1:
        raise Unmatched("both of its factors change along two batch axes")
    outer, inner = (1, 0) if grouped == [0] else (0, 1)
    n, g, y = (outer, inner, None) if grouped else (outer, None, inner)

    def along(operand: Operand, *axes: int | None) -> Operand:
        return operand.model_copy(update={"strides": tuple(0 if a is None else operand.strides[a] for a in axes)})

    size = (1 if y is None else sizes[y], sizes[pixel])
    return Conv(
        batch=sizes[n],
        groups=1 if g is None else sizes[g],
        in_channels=matmul.k,
        out_channels=sizes[channel],
        in_size=size,
        out_size=size,
        window=(1, 1),
        image=along(image, n, g, channel, y, pixel),
        weight=along(weight, g, channel, pixel, None, None),
        out=along(matmul.out, n, g, channel, y, pixel),
        extras=tuple(along(extra, n, g, channel, y, pixel) for extra in matmul.extras),
        epilogue=matmul.epilogue,
    )


def _product(ast: Ast, constants: Collection[int]) -> ByteProduct:
    reading = ByteReading(ast, constants)
    reading.check_zero_points()
    if not (conv := _on_pixels(matmul) if (matmul := as_matmul(reading)) else as_conv(reading)):
        raise Unmatched("its axes are not those of a matrix product or a 2-D convolution")
    slots = [ast.slot(factor.loads[0]) for factor in reading.factors]
    if slots[0] == slots[1]:
        raise Unmatched("both of its factors are in one buffer")
    extras = list(conv.extras)
    bias, *zeros = (each.number if each.load is None else extras.pop() for each in reversed(reading.offsets_of_sum))
    image_zero, weight_zero = zeros if conv.image.buffer == slots[1] else zeros[::-1]

    def changes(offset: Operand | int, axes: Sequence[int]) -> bool:
        return isinstance(offset, Operand) and any(offset.strides[axis] for axis in axes)

    if changes(image_zero, range(5)) or changes(weight_zero, (0, 3, 4)) or changes(bias, (0, 3, 4)):
        raise Unmatched("a zero point or the bias changes from pixel to pixel")
    own: dict[str, Any] = {"image_zero": image_zero, "weight_zero": weight_zero, "bias": bias or None}
    return ByteProduct(**dict(conv) | own | {"kind": "byte_product", "extras": tuple(extras)})


def _map(ast: Ast, constants: Collection[int]) -> ByteMap:
    if ast.in_place:
        raise Unmatched("it works in place")
    target, stored = ast.nodes[ast.find("STORE")[0]].src
    tail, space = WholeTranslation(ast, "it"), SampledAxes(ast)
    steps, accesses = tail.stored(stored, ast.nodes[target].dtype), (target, *tail.loads)
    if any((space.at(ast.nodes[index].src[1], space.points) < 0).any() for index in accesses):
        raise Unmatched("an operand is padded")
    fits = [space.strides(index) for index in accesses]
    loops = merged([Loop(axis.size, tuple(fit[n] for fit, _ in fits)) for n, axis in enumerate(space.axes)])
    if not 0 < len(loops) <= MAP_AXES:
        raise Unmatched(f"it has {len(loops)} axes")
    loops = [Loop(1, (0,) * len(fits))] * (MAP_AXES - len(loops)) + sorted(loops, key=lambda loop: -loop.strides[0])
    out, *extras = (
        Operand(
            buffer=ast.slot(index),
            dtype=DTYPES[ast.nodes[index].dtype].name,
            strides=tuple(loop.strides[access] for loop in loops),
            offset=fits[access][1],
            constant=ast.slot(index) in constants,
        )
        for access, index in enumerate(accesses)
    )
    return ByteMap(out_shape=tuple(loop.size for loop in loops), out=out, extras=tuple(extras), epilogue=steps)


def is_on_bytes(ast: Ast) -> bool:
    """Whether it has one sum and that is of int32, or none and one output of bytes."""
    if reduces := ast.find("REDUCE"):
        return [ast.nodes[place].dtype for place in reduces] == ["int32"]
    return len(ast.find("STORE")) == 1 and ast.buffers[ast.outputs[0]].dtype in BYTES


def match_bytes(ast: Ast, constants: Collection[int]) -> ByteProduct | ByteMap:
    return _product(ast, constants) if ast.find("REDUCE") else _map(ast, constants)
