"""What a result depends on, as named facts that can be listed and compared."""

import json
from collections.abc import Iterator, Mapping

from tinysweep.core import digits
from tinysweep.core.records import Probe


def setup(probe: Probe) -> dict[str, str]:
    """What two runs of the same thing have in common."""
    return {
        "hardware": probe.hardware,
        "target": probe.target,
        "architecture": probe.limits.arch,
        "threads" if probe.limits.language == "c" else "compute units": str(probe.limits.units),
        "driver": probe.driver,
        "compiler": probe.compiler,
        **probe.versions,
        **{f"${name}": value for name, value in probe.environment.items()},
    }


def readings(probe: Probe) -> dict[str, str]:
    """What the probe measured, which differs a little in every run."""
    measured = {
        **{f"{dtype} peak": (peak, "GFLOPS") for dtype, peak in probe.peak_gflops.items()},
        "memory bandwidth": (probe.bandwidth_gbps, "GB/s"),
        "cache bandwidth": (probe.cache_gbps, "GB/s"),
        "empty launch": (probe.empty_launch_us, "µs"),
    }
    known = {name: f"{digits.significant(value)} {unit}" for name, (value, unit) in measured.items() if value}
    return {"probed": probe.date, **known}


def settings(config: Mapping[str, object], prefix: str = "") -> Iterator[tuple[str, str]]:
    """A config's leaves, by their dotted keys."""
    for key, value in config.items():
        if isinstance(value, dict):
            yield from settings(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
