"""Times functions in turn, so that a noisy machine slows them all alike."""

import statistics
import time
from collections.abc import Callable, Mapping

REST_S = 0.003  # for the last one's threads to stop spinning


def medians_us(calls: Mapping[str, Callable[[], object]], seconds: float = 8) -> dict[str, float]:
    samples, start = {name: list[float]() for name in calls}, time.monotonic()
    while time.monotonic() - start < seconds:
        for name, call in calls.items():
            time.sleep(REST_S)
            call(), call()
            for _ in range(3):
                before = time.perf_counter()
                call()
                samples[name].append((time.perf_counter() - before) * 1e6)
    return {name: statistics.median(each) for name, each in samples.items()}
