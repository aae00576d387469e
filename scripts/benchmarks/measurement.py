"""How far tinysweep's measurements can be trusted on a device, and what they cost. docs/speed.md has figures.

.venv/bin/python scripts/benchmarks/measurement.py cpu
"""

import argparse
import os
import statistics
import sys
import tempfile
import threading
import time
from contextlib import suppress
from pathlib import Path
from typing import Any
from unittest.mock import patch

import psutil

from tinysweep.bridge.environment import worker_environment
from tinysweep.config.files import load_settings, merged
from tinysweep.core.records import Probe, Timing
from tinysweep.core.stats import is_faster
from tinysweep.measure.workers.group import Workers
from tinysweep.pipeline.direct import Jobs
from tinysweep.pipeline.locks import hold_machine

HERE = Path(__file__).absolute()
RUNS, CANDIDATES, LOOP_S = 20, 50, 0.5


def distances() -> Any:
    from tinygrad import Tensor

    # Few long sums take a GPU over 100 µs, and keep NumPy's reference small.
    points, length = (256, 256) if os.environ["DEV"] == "CPU" else (96, 4096)
    a, b = Tensor.randn(points, 1, length).realize(), Tensor.randn(1, points, length).realize()
    return (a - b).abs().sum(2)


def small() -> Any:
    from tinygrad import Tensor

    return Tensor.randn(1000).realize() * 2


def prepared(out: Path, device: str, function: str, strategies: dict[str, Any], **changes: Any) -> Jobs:
    workload = {"kind": "python", "path": HERE, "function": function}
    config = {"out": out, "devices": device, "workloads": "w", "workload_defs": {"w": workload}}
    config |= {"strategies": list(strategies), "strategy_defs": strategies}
    jobs = Jobs(load_settings([], merged(config, changes)))
    jobs.probe()
    jobs.schedule()
    jobs.sweep("default")
    return jobs


def timed_afresh(jobs: Jobs) -> Timing:
    jobs.paths.journal(jobs.paths.timing(*jobs.names)).unlink(missing_ok=True)
    return jobs.time()


def entered_twice(out: Path, device: str) -> None:
    share = "THREAD 0 all" if device == "cpu" else "LOCAL 1 8, LOCAL 0 8"
    same, other = ({"kind": "opts", "configs": {"a": f"UPCAST 1 4, UPCAST 0 {rows}, {share}"}} for rows in (4, 2))
    experiment = prepared(out, device, "distances", {"first": same, "between": other, "last": same})
    for strategy in ("first", "between", "last"):
        experiment.sweep(strategy)
    resolution, gaps, ties = Probe.load(experiment.paths.probe(device)).resolution, [], 0
    for _ in range(RUNS):
        rows = {entry.strategy: entry.measurement for entry in timed_afresh(experiment).kernels[0].entries}
        a, b = rows["first"].samples_us, rows["last"].samples_us
        gaps.append(abs(statistics.median(a) / statistics.median(b) - 1))
        ties += not (is_faster(a, b, resolution) or is_faster(b, a, resolution))
    print(f"entered twice: median gap {statistics.median(gaps):.2%}, worst {max(gaps):.2%}, {ties} ties in {RUNS} runs")


def plain_loop(device: str) -> None:
    """tinygrad's own runtime and Python's clock, which share nothing with our launchers."""
    from tinygrad import Device
    from tinygrad.engine.realize import get_runtime, lower_and_compile

    from tinysweep.bridge.patches import mended
    from tinysweep.bridge.tracing import single_buffer

    with mended(load_settings([], {}).device_defs[device]):
        [call] = lower_and_compile(distances().schedule_linear()).src
    program, name = call.src[0], Device.DEFAULT
    runtime, buffers = get_runtime(name, program), [single_buffer(arg).get_buf(name) for arg in call.src[1:]]

    def loop(count: int) -> float:
        start = time.perf_counter()
        for _ in range(count):
            runtime(*buffers, global_size=program.arg.global_size, local_size=program.arg.local_size)
        Device[name].synchronize()
        return (time.perf_counter() - start) / count

    count = max(1, int(LOOP_S / 10 / min(loop(3), loop(3))))
    print(statistics.median(loop(count) for _ in range(11)) * 1e6)


def outside_clock(out: Path, device: str) -> None:
    # tinygrad's own launcher has one thread.
    experiment = prepared(out, device, "distances", {}, device_defs={device: {"threads": 1}})
    environment = worker_environment(experiment.settings.device_defs[device], out)
    ours, theirs = [], []
    for _ in range(3):
        default = timed_afresh(experiment).default
        ours.append(default.time_us if default and default.time_us else float("nan"))
        loop = psutil.Popen([sys.executable, HERE, device, "--plain-loop"], env=environment, stdout=-1)
        theirs.append(float(loop.communicate()[0]))
    a, b = statistics.median(ours), statistics.median(theirs)
    print(f"outside clock: ours {a:.1f} µs, a plain loop {b:.1f} µs, {a / b - 1:+.2%}")


def _peak_memory(stop: threading.Event, peaks: list[int]) -> None:
    own = psutil.Process()
    while not stop.wait(0.25):
        with suppress(psutil.Error):
            workers = (child for child in own.children(recursive=True) if child.name().startswith("python"))
            peaks.append(sum(process.memory_info().rss for process in (own, *workers)))


def cost_and_scale(out: Path, device: str) -> None:
    """Padding to another size gives new code at the same cost."""
    counts = {"few": CANDIDATES, "many": 10 * CANDIDATES}
    grids = {name: f"PADTO 0 {{{','.join(str(1001 + i) for i in range(count))}}}" for name, count in counts.items()}
    experiment = prepared(
        out, device, "small", {name: {"kind": "opts", "configs": {"g": g}} for name, g in grids.items()}
    )
    building, unpatched = [0.0], Workers.build

    def timed_build(*arguments: Any) -> Any:
        start = time.perf_counter()
        results = unpatched(*arguments)
        building[0] += time.perf_counter() - start
        return results

    for name, count in counts.items():
        building[0], stop, peaks = 0.0, threading.Event(), [0]
        threading.Thread(target=_peak_memory, args=(stop, peaks)).start()
        with patch.object(Workers, "build", timed_build):
            start = time.perf_counter()
            rows = experiment.sweep(name).measurements
            wall_s = time.perf_counter() - start
        stop.set()
        # Warm-up and checking launches are counted as overhead, which errs against us.
        sampled_s = sum(sum(row.samples_us) * (row.launches_per_sample or 0) for row in rows) / 1e6
        overhead_ms = ((rows[-1].elapsed_s or 0) - building[0] - sampled_s) / count * 1e3
        passed = sum(row.status == "ok" for row in rows)
        print(f"{passed} of {count} ok: {wall_s:.1f} s, {max(peaks) / 1e6:.0f} MB, overhead {overhead_ms:.1f} ms each")


def main() -> None:
    parts = {"ties": entered_twice, "clock": outside_clock, "cost": cost_and_scale}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("device", choices=("cpu", "cuda"))
    parser.add_argument("--only", choices=parts, nargs="+", default=list(parts))
    parser.add_argument("--plain-loop", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.plain_loop:
        return plain_loop(options.device)
    for name in options.only:
        with hold_machine(alone=True), tempfile.TemporaryDirectory() as folder:
            parts[name](Path(folder), options.device)
    return None


if __name__ == "__main__":
    main()
