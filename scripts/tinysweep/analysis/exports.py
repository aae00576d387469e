"""Results in other tools' formats: each sweep as T4 JSON, and each model's kernels as a Chrome trace.

T4 has fewer statuses: `too_slow` becomes `timeout`, and `invalid`, `duplicate` and `compiled` become `constraints`. A
trace has a track each for default, tuned and peer, and a kernel with no time is an instant event.
"""

import json
from collections.abc import Iterator
from math import isfinite
from pathlib import Path

from tinysweep import __version__
from tinysweep.analysis import quantities
from tinysweep.analysis.results import JOIN, DeviceResult, WorkloadResult, load_results
from tinysweep.core.files import write_atomically
from tinysweep.core.records import Measurement, Status, Sweep

Json = dict[str, object]
INVALIDITY: dict[Status, str] = {
    "ok": "correct",
    "invalid": "constraints",
    "compile_error": "compile",
    "wrong": "correctness",
    "crashed": "runtime",
    "timeout": "timeout",
    "too_slow": "timeout",
    # T4 has no word for a candidate that was not run. `status` keeps ours.
    "duplicate": "constraints",
    "compiled": "constraints",
}


def _t4_result(row: Measurement, objective: str) -> Json:
    time = quantities.time_us(row)
    values = (
        ("time", time.value / 1e3 if time else None, "ms"),
        ("instructions", quantities.instructions(row), ""),
        ("error", row.error if row.error is not None and isfinite(row.error) else None, ""),
    )
    params = {
        name: value if isinstance(value, str) or isfinite(value) else str(value) for name, value in row.params.items()
    }
    return {
        "configuration": {"kernel": row.kernel, "config": row.config, **params},
        "objectives": [objective],
        "times": {"runtimes": [sample / 1e3 for sample in row.samples_us] if time else []},
        "invalidity": INVALIDITY[row.status],
        "correctness": int(row.status == "ok"),
        # T4's measurements are numbers, so these words have keys of their own.
        "status": row.status,
        "arithmetic": row.arithmetic,
        "detail": row.detail,
        "measurements": [
            {"name": name, "value": value, "unit": unit} for name, value, unit in values if value is not None
        ],
    }


def _t4(device: DeviceResult, workload: WorkloadResult, sweep: Sweep) -> Json:
    objective = "instructions" if device.probe.unit == "instructions" else "time"
    return {
        "schema_version": "1.0.0",
        "metadata": {
            "timeunit": "milliseconds",
            "tuner": f"tinysweep {__version__}",
            "hardware": device.probe.hardware,
            "device": device.name,
            "workload": workload.name,
            "strategy": sweep.strategy,
        },
        "results": [_t4_result(row, objective) for row, _ in workload.published(sweep)],
    }


def _trace_events(device: DeviceResult, workload: WorkloadResult) -> Iterator[Json]:
    """One track each for default, tuned and peer, with the kernels' or regions' median times laid end to end."""
    yield {"ph": "M", "name": "process_name", "pid": 1, "args": {"name": f"{workload.name} on {device.title}"}}
    tracks = {
        "default": [(result, result.default) for result in workload.kernels],
        "tuned": [(result, result.tuned) for result, _ in workload.plan],
        "peer": [(result, result.timing.peer) for result in workload.kernels],
    }
    for thread, (track, rows) in enumerate(tracks.items(), 1):
        if not any(row for _, row in rows):
            continue
        yield {"ph": "M", "name": "thread_name", "pid": 1, "tid": thread, "args": {"name": track}}
        start_ns = 0  # whole nanoseconds, or rounding would make neighbours overlap
        for result, row in rows:
            name = f"#{result.kernel.index} {result.kernel.name}"
            event: Json = {"name": name, "cat": track, "pid": 1, "tid": thread, "ts": start_ns / 1e3}
            if row and (time := quantities.time_us(row)):
                length_ns = max(1, round(time.value * 1e3))
                about = {"config": row.config, "ci_low_us": time.low, "ci_high_us": time.high, "flags": row.flags}
                yield {**event, "ph": "X", "dur": length_ns / 1e3, "args": about}
                start_ns += length_ns
            else:
                yield {**event, "ph": "i", "s": "t", "name": f"{name}: {row.status if row else 'not measured'}"}


def _documents(device: DeviceResult, workload: WorkloadResult) -> Iterator[tuple[str, Json]]:
    stem = f"{device.name}{JOIN}{workload.name}"
    for sweep in workload.sweeps():
        yield f"{stem}{JOIN}{sweep.strategy}.t4.json", _t4(device, workload, sweep)
    if any(quantities.time_us(result.tuned) for result in workload.kernels):
        yield f"{stem}.trace.json", {"displayTimeUnit": "ns", "traceEvents": list(_trace_events(device, workload))}


def write_exports(results: Path, folder: Path) -> None:
    devices = load_results(results).devices
    folder.mkdir(parents=True, exist_ok=True)
    stale = {*folder.glob("*.t4.json"), *folder.glob("*.trace.json")}
    for device in devices:
        for workload in device.workloads:
            for name, document in _documents(device, workload):
                write_atomically(folder / name, json.dumps(document, separators=(",", ":"), allow_nan=False).encode())
                stale.discard(folder / name)
    for path in stale:
        path.unlink()
