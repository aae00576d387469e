"""Numbers as text, with no more digits than their uncertainty supports."""

from math import floor, log10

from tinysweep.core.stats import Interval

MOST_DIGITS = 4
WIDE = 0.25  # of an estimate
UNITS = (("s", 1e6), ("ms", 1e3), ("µs", 1.0))


def _exponent(value: float) -> int:
    return floor(log10(abs(value))) if value else 0


def _fixed(value: float, place: int) -> str:
    """Rounded to a multiple of 10 ** place."""
    return f"{round(value, -place):,.{max(0, -place)}f}"


def significant(value: float, digits: int = 3) -> str:
    return _fixed(value, _exponent(float(f"{value:.{digits}g}")) - digits + 1)


def uncertain(estimate: Interval, scale: float = 1.0) -> str:
    """`12.3 ± 0.4`: the wider side of the interval, to one digit or two if it starts with 1, sets the last place.

    A wide interval is seldom even, so it shows its ends: `300 (250–1,800)`.
    """
    value = estimate.value / scale
    if estimate.low is None or estimate.high is None:
        return significant(value, 2)
    spread = max(estimate.high - estimate.value, estimate.value - estimate.low) / scale
    if spread <= 0:
        return significant(value)
    if spread > WIDE * value:
        return (
            f"{significant(value, 2)} ({significant(estimate.low / scale, 2)}–{significant(estimate.high / scale, 2)})"
        )
    spread = float(f"{spread:.2g}")
    place = _exponent(spread) - (spread < 2 * 10.0 ** _exponent(spread))
    place = min(max(place, _exponent(value) - MOST_DIGITS + 1), _exponent(value))
    return f"{_fixed(value, place)} ± {_fixed(max(spread, 10.0**place), place)}"


def time_unit(microseconds: float) -> tuple[str, float]:
    """The unit that suits a time, and how many microseconds it holds."""
    return next((unit for unit in UNITS if microseconds >= unit[1]), UNITS[-1])


def duration(microseconds: float) -> str:
    unit, scale = time_unit(microseconds)
    return f"{significant(microseconds / scale)} {unit}"


def times(ratio: float) -> str:
    return f"{significant(ratio, 2 if ratio < 0.995 else 3)}×"
