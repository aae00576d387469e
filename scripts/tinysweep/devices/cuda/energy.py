"""A card's mean power, from NVML's energy counter. That moves only every 20 to 100 ms, so it is read as it moves."""

import threading
import time
from collections.abc import Callable, Sequence
from itertools import pairwise

SETTLE_S = 0.4  # clocks and power take this long to follow the load
LOOP_S = SETTLE_S + 1.25  # leaves a second between the counter's first and last moves
IDLE_S = SETTLE_S + 0.5  # idle power is steady, so a few moves will do
POLL_S = 0.005


def mean_watts(readings: Sequence[tuple[float, int]]) -> float | None:
    """From seconds and millijoules. None if the counter hardly moved."""
    moves = [now for before, now in pairwise(readings) if now[1] != before[1]]
    if len(moves) < 2:
        return None
    (start, first), (end, last) = moves[0], moves[-1]
    return (last - first) / 1e3 / (end - start) if last > first else None


def watts_during(work: Callable[[], object], millijoules: Callable[[], int | None]) -> float | None:
    """A reading can take milliseconds, so another thread takes them, and the card is never left waiting."""
    readings: list[tuple[float, int]] = []
    done = threading.Event()

    def poll() -> None:
        done.wait(SETTLE_S)
        while (count := millijoules()) is not None and not done.is_set():
            readings.append((time.monotonic(), count))
            done.wait(POLL_S)

    (thread := threading.Thread(target=poll)).start()
    try:
        work()
    finally:
        done.set()
        thread.join()
    return mean_watts(readings)
