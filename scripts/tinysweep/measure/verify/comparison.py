"""Holds one output against its reference, element by element."""

from typing import NamedTuple

import numpy as np

from tinysweep.graph.bounded import Array, magnitude
from tinysweep.measure.verify.cases import Expected

CHUNK = 1 << 16  # elements: the temporaries stay in the cache


class Wrong(Exception):
    def __init__(self, detail: str, accuracy: "Accuracy | None" = None) -> None:
        super().__init__(detail)
        self.accuracy = accuracy


class Accuracy(NamedTuple):
    """The largest error and the largest tolerance, over the largest reference value."""

    error: float = 0.0
    bound: float = 0.0


def _largest(values: Array) -> float:
    top = values.max(initial=0)
    return float(top if np.isfinite(top) else values[np.isfinite(values)].max(initial=0))


def relative_error(got: Array, expected: Array) -> float:
    """max|err| / max|ref|. NaN and infinity count as right only where the reference has the same."""
    found, wanted = got.ravel().astype(np.float64), expected.ravel().astype(np.float64)
    if found.shape != wanted.shape:
        return float("inf")
    with np.errstate(all="ignore"):
        same = (found == wanted) | (np.isnan(found) & np.isnan(wanted))
        gap = np.nan_to_num(np.where(same, 0, np.abs(found - wanted)), nan=np.inf, posinf=np.inf)
    return float(gap.max() / (magnitude(wanted).max() or 1))


def _gap(got: Array, expected: Array) -> Array:
    if expected.dtype.kind == "f":
        return np.asarray(np.abs(got.astype(expected.dtype, copy=False) - expected))
    if expected.dtype.kind == "b":  # any byte but 0 and 1 is wrong
        got, expected = got.view(np.uint8), expected.view(np.uint8)
    # At least 1 wherever they differ: float64 cannot tell neighbouring 64-bit integers apart.
    return np.asarray(np.maximum(np.abs(got.astype(np.float64) - expected), got != expected))


def compare(got: Array, expected: Expected, poison: int | None = None, strays: int = 0) -> Accuracy:
    """NaN and infinity must be just where the reference has them. `strays` finite elements may miss. Raises Wrong."""
    worst = widest = scale = 0.0
    misses, first = 0, 0
    with np.errstate(all="ignore"):
        for start in range(0, len(got), CHUNK):
            part = slice(start, start + CHUNK)
            values, gap = expected.values[part], _gap(got[part], expected.values[part])
            tolerance = np.zeros(()) if expected.tolerance is None else expected.tolerance[part]
            if not (close := gap <= tolerance).all():
                if values.dtype.kind == "f":
                    found = got[part].astype(values.dtype)
                    close |= (found == values) | (np.isnan(found) & np.isnan(values)) | np.isinf(tolerance)
                if not misses and not close.all():
                    first = start + int(close.argmin())
                misses += int((~close).sum())
                strays = strays if np.isfinite(gap[~close]).all() else 0
            worst, widest = max(worst, _largest(gap)), max(widest, _largest(tolerance))
            scale = max(scale, _largest(np.abs(values if values.dtype.kind == "f" else values.astype(np.float64))))
    accuracy = Accuracy(worst / (scale or 1), widest / (scale or 1))
    if misses <= strays:
        return accuracy
    unwritten = poison is not None and (got[first : first + 1].view(np.uint8) == poison).all()
    found_text = "was never written" if unwritten else f"is {got[first]}"
    allowed = "" if expected.tolerance is None else f" ± {expected.tolerance[first]:.2g}"
    raise Wrong(
        f"{misses} of {len(got)} elements are wrong: element {first} {found_text}, "
        f"and should be {expected.values[first]!s}{allowed}",
        accuracy if worst else None,
    )
