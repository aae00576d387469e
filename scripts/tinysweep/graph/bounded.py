"""Elementwise arithmetic in float64 that also tracks how far an honest kernel may be from the result.

Every operation passes its operands' errors on and adds its own rounding, unless it is exact.
A comparison or a truncation that falls within its operand's error may go either way.

That rounding is 1 ulp: half for a cast, 3 or 4 for a quotient or a root, and 8 for exp2, log2 and sin.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tinysweep.graph.ast import float_info, is_float, numpy_dtype

Array = NDArray[Any]
# In units of the last place. OpenCL allows 3 for exp2, log2 and sqrt, and tinygrad's polynomials need a few more.
ULPS = {"RECIPROCAL": 3, "FDIV": 3, "SQRT": 4, "EXP2": 8, "LOG2": 8, "SIN": 8, "POW": 8}
EXPONENT, SIGN = np.int64(0x7FF << 52), np.int64(-(2**63))  # of a float64's bits
HALF_EXPONENTS = np.int64(1023 - 14 << 52), np.int64(1023 + 15 << 52)


class Bounded(NamedTuple):
    """Floats are held as float64 and integers in their own type. An infinite error means that anything goes."""

    value: Array
    error: Array | None = None  # None where it is exact


Rounding = Callable[[Array, Array | None, str, float], Bounded]  # as `rounded`


def epsilon(dtype: str) -> float:
    return float(float_info(dtype).eps)


def sized(value: Array) -> tuple[Array, float]:
    """Its magnitudes, with 0 where it is not finite, and the largest of them."""
    size = np.asarray(np.abs(value, dtype=np.float64))
    if not (top := np.maximum.reduce(size, None, initial=0)) < np.inf:
        np.copyto(size, 0, where=~np.isfinite(size))
        top = size.max()
    return size, float(top)


def magnitude(value: Array) -> Array:
    return sized(value)[0]


def largest(value: Array) -> float:
    """Of its finite magnitudes."""
    top = max(float(value.max(initial=0)), -float(value.min(initial=0)))
    return top if top < np.inf else sized(value)[1]


def total(*errors: Array | None) -> Array | None:
    present = [error for error in errors if error is not None]
    return sum(present[1:], present[0]) if present else None


def scaled(error: Array | None, factor: Array | None) -> Array | None:
    if error is None or factor is None:
        return None
    product: Array = error * factor
    return np.where(np.isnan(product), 0, product) if np.isnan(product).any() else product


def nearest(value: Array, dtype: str) -> tuple[Array, Array]:
    """Rounded to that type, but held as float64; and integers that end in the same bit as those do.

    NumPy rounds to float16 an element at a time, and takes 70 ns for a subnormal. Adding 1.5 * 2**42 times the
    value's own power of two drops the same bits.
    """
    if dtype != "float16" or not value.ndim:
        narrow = value.astype(numpy_dtype(dtype))
        return narrow.astype(np.float64), narrow.view(f"u{narrow.itemsize}")
    spare = value.view(np.int64) & EXPONENT
    spare.clip(*HALF_EXPONENTS, out=spare)
    spare += 42 << 52 | 1 << 51
    shifted = value + spare.view(np.float64)
    result = shifted - spare.view(np.float64)
    result *= 2.0**1008  # overflows just where float16 does
    result *= 2.0**-1008
    bits = result.view(np.int64)
    bits |= np.bitwise_and(value.view(np.int64), SIGN, out=spare)  # for a zero
    return result, shifted.view(np.int64)


def is_exact(value: Array, narrow: Array, dtype: str) -> Array:
    """Whether rounding to `narrow` lost nothing. float64 cannot see its own rounding, so only whole numbers count."""
    return np.asarray(narrow == value if dtype != "float64" else (np.rint(value) == value) & (np.abs(value) < 2.0**53))


def rounded(value: Array, error: Array | None, dtype: str, ulps: float = 1) -> Bounded:
    info, value, exact = float_info(dtype), np.asarray(value, np.float64), None
    if ulps <= 1 and (error is None or (error == 0).any()):
        exact = is_exact(value, nearest(value, dtype)[0], dtype)
        exact = exact if error is None else exact & (error == 0)
        if exact.all():
            return Bounded(value)
    bound, top = sized(value)
    bound *= ulps * float(info.eps)
    # Subnormals may be flushed to zero, except in float16, where no device does so.
    bound += float(info.smallest_subnormal if dtype == "float16" else info.smallest_normal)
    if error is not None:
        bound = np.asarray(np.add(bound, error, out=bound if np.shape(error) == bound.shape else None))
    if exact is not None and exact.any():
        bound *= ~exact
    if not top + np.maximum.reduce(bound, None) <= float(info.max):
        size, narrow = magnitude(value), nearest(value, dtype)[0]
        bound = np.where(size - bound > float(info.max), 0, np.where(size + bound > float(info.max), np.inf, bound))
        value = np.where(np.isinf(narrow), narrow, value)
    return Bounded(value, bound)


def _through(function: Callable[[Array], Array], x: Bounded) -> tuple[Array, Array | None]:
    """A monotonic function, whose error is its change across the operand's interval."""
    value = function(x.value)
    if x.error is None:
        return value, None
    ends = function(x.value + x.error), function(x.value - x.error)
    change = np.maximum(np.abs(ends[0] - value), np.abs(ends[1] - value))
    if np.isnan(change).any():  # either the same NaN or infinity throughout, or the edge of the domain
        same = (ends[0] == ends[1]) | (np.isnan(ends[0]) & np.isnan(ends[1]))
        change = np.where(np.isnan(change), np.where(same & np.isfinite(x.error), 0, np.inf), change)
    return value, change


def _unsure(*operands: Bounded, size: float = np.inf) -> Array | None:
    error = total(*(operand.error for operand in operands))
    return None if error is None else np.where(error > 0, size, 0.0)


def convert(x: Bounded, dtype: str, rounding: Rounding = rounded) -> Bounded:
    if is_float(dtype):
        return rounding(x.value, x.error, dtype, 0.5)  # conversions round to nearest everywhere
    if dtype == "bool":
        return _compare(np.not_equal, x, Bounded(np.zeros((), x.value.dtype)))
    if x.value.dtype != np.float64:
        return Bounded(x.value.astype(numpy_dtype(dtype)), x.error)
    value, error = _through(np.trunc, x)
    limits = np.iinfo(numpy_dtype(dtype))
    fits = (value >= limits.min) & (value <= limits.max)
    if not fits.all():  # undefined in C
        value, error = np.where(fits, value, 0), total(error, np.where(fits, 0, np.inf))
    return Bounded(np.asarray(value).astype(numpy_dtype(dtype)), error)


def bitcast(x: Bounded, source: str, dtype: str) -> Bounded:
    bits = np.asarray(x.value).astype(numpy_dtype(source)).view(numpy_dtype(dtype))
    return Bounded(bits.astype(np.float64) if is_float(dtype) else bits, _unsure(x))


def _compare(function: Callable[[Array, Array], Array], a: Bounded, b: Bounded) -> Bounded:
    error = total(a.error, b.error)
    if error is not None:
        gap = np.abs(a.value.astype(np.float64) - b.value)
        error = (((gap <= error) & (error > 0)) | np.isinf(error)).astype(np.float64)
    return Bounded(function(a.value, b.value), error)


def is_nan(x: Bounded) -> Bounded:
    """However far off a value is, it equals itself."""
    return Bounded(x.value != x.value, None if x.error is None else np.isinf(x.error).astype(np.float64))


def _where(condition: Bounded, a: Bounded, b: Bounded) -> Bounded:
    error = None
    if a.error is not None or b.error is not None:
        error = np.where(condition.value, 0 if a.error is None else a.error, 0 if b.error is None else b.error)
    if condition.error is not None:
        gap = np.where(a.value == b.value, 0, np.abs(a.value.astype(np.float64) - b.value))
        either = total(np.where(np.isnan(gap), np.inf, gap), a.error, b.error)
        assert either is not None
        error = np.where(condition.error > 0, either, 0 if error is None else error)
    return Bounded(np.where(condition.value, a.value, b.value), error)


def _multiply(a: Bounded, b: Bounded) -> tuple[Array, Array | None]:
    from_a = None if a.error is None else scaled(a.error, total(magnitude(b.value), b.error))
    from_b = None if b.error is None else scaled(b.error, magnitude(a.value))
    return a.value * b.value, total(from_a, from_b)


def reaching(value: Array, error: Array, top: Array) -> Array:
    """An operand's error counts only as far as it can reach above the maximum."""
    gap = np.subtract(top, value, dtype=np.float64)
    if np.isfinite(top).all() and not np.isnan(error).any():
        return np.asarray(np.fmax(error - gap, 0))
    return np.where(value == top, error, np.fmax(error - gap, 0))


def _maximum(a: Bounded, b: Bounded) -> Bounded:
    value = np.maximum(a.value, b.value)
    reach = [reaching(x.value, x.error, value) for x in (a, b) if x.error is not None]
    error = np.maximum(reach[0], reach[-1]) if reach else None
    if value.dtype == np.float64 and np.isnan(value).any():  # which operand a NaN yields to depends on the target
        error = total(error, np.where(np.isnan(value), np.inf, 0))
    return Bounded(value, error)


def _reciprocal(x: Bounded) -> tuple[Array, Array | None]:
    value, error = _through(np.reciprocal, x)
    if x.error is not None:
        error = total(error, np.where((x.error > 0) & (x.error >= np.abs(x.value)), np.inf, 0))
    return value, error


def _power(a: Bounded, b: Bounded, dtype: str) -> tuple[Array, Array | None]:
    """tinygrad computes exp2(log2(a) * b), so the exponent's rounding counts too."""
    value, from_a = _through(lambda base: np.power(base, b.value), a)
    _, from_b = _through(lambda exponent: np.power(a.value, exponent), b)
    exponent = magnitude(np.log2(np.abs(a.value)) * b.value) + magnitude(b.value)
    return value, total(from_a, from_b, magnitude(value) * exponent * ULPS["LOG2"] * epsilon(dtype))


def _float(op: str, dtype: str, x: list[Bounded]) -> tuple[Array, Array | None]:
    match op:
        case "ADD" | "SUB":
            return (np.add if op == "ADD" else np.subtract)(x[0].value, x[1].value), total(x[0].error, x[1].error)
        case "MUL":
            return _multiply(*x)
        case "NEG":
            return -x[0].value, x[0].error
        case "RECIPROCAL":
            return _reciprocal(x[0])
        case "FDIV":
            return _multiply(x[0], Bounded(*_reciprocal(x[1])))
        case "EXP2" | "SQRT" | "TRUNC":
            return _through(getattr(np, op.lower()), x[0])
        case "LOG2":  # near 1, implementations are accurate in absolute terms only
            value, error = _through(np.log2, x[0])
            return value, total(error, np.asarray(epsilon(dtype)))
        case "SIN":  # reducing the argument costs its last places
            return np.sin(x[0].value), total(x[0].error, magnitude(x[0].value) * 2 * epsilon(dtype))
        case "POW":
            return _power(x[0], x[1], dtype)
    raise NotImplementedError(f"{op} on {dtype}")


def _threefry(counter: Array, key: Array) -> Array:
    """Threefry-2x32 with 20 rounds (Salmon et al., 2011), on halves packed into 64 bits."""
    keys = [key.astype(np.uint32), (key >> 32).astype(np.uint32)]
    keys.append(keys[0] ^ keys[1] ^ np.uint32(0x1BD11BDA))
    low, high = counter.astype(np.uint32) + keys[0], (counter >> 32).astype(np.uint32) + keys[1]
    for group in range(1, 6):
        for rotation in (13, 15, 26, 6) if group % 2 else (17, 29, 16, 24):
            low = low + high
            high = low ^ (high << np.uint32(rotation) | high >> np.uint32(32 - rotation))
        low, high = low + keys[group % 3], high + keys[(group + 1) % 3] + np.uint32(group)
    return np.asarray(high.astype(np.uint64) << 32 | low)


INTEGER: dict[str, Callable[..., Array]] = {
    "AND": np.bitwise_and,
    "OR": np.bitwise_or,
    "XOR": np.bitwise_xor,
    "SHL": np.left_shift,
    "SHR": np.right_shift,
    "FLOORDIV": np.floor_divide,
    "FLOORMOD": np.mod,
    "CDIV": lambda a, b: (a - np.fmod(a, b)) // b,
    "CMOD": np.fmod,
    "POW": np.power,
    "THREEFRY": _threefry,
}
COMPARISONS = {"CMPLT": np.less, "CMPNE": np.not_equal, "CMPEQ": np.equal}


def apply(op: str, dtype: str, operands: list[Bounded], rounding: Rounding = rounded) -> Bounded:
    """The operands already have the operation's type, but for a WHERE's condition."""
    if op in COMPARISONS:
        return _compare(COMPARISONS[op], *operands)
    if op == "WHERE":
        return _where(*operands)
    if op == "MAX":
        return _maximum(*operands)
    if is_float(dtype):
        value, error = _float(op, dtype, operands)
        return Bounded(value, error) if op in ("NEG", "TRUNC") else rounding(value, error, dtype, ULPS.get(op, 1))
    if op == "TRUNC":
        return operands[0]
    if op not in INTEGER:
        return Bounded(*_float(op, dtype, operands))
    error = _unsure(*operands, size=1.0 if dtype == "bool" else np.inf)
    if op.endswith(("DIV", "MOD")) and not operands[1].value.all():
        error = total(error, np.where(operands[1].value == 0, np.inf, 0))
    return Bounded(INTEGER[op](*(operand.value for operand in operands)), error)
