"""How long planning takes with ten times the default's workloads, aggregation with a million rows, and a run with
ten times the layers."""

import argparse
import ctypes
import json
import os
import random
import resource
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress
from itertools import pairwise
from pathlib import Path

from tinysweep.config.files import WORKFLOW, read_config
from tinysweep.core.paths import Paths
from tinysweep.core.records import DEFAULT, Measurement, Probe, Run, Schedule, Sweep, Timing

SAMPLE = Paths(WORKFLOW / "tests/samples/results_v1")
WORKLOADS, SEARCHES, SAMPLES = 20, 4, 9
PR_SET_CHILD_SUBREAPER = 36
ENCODER = """
import numpy as np
from tinygrad import Tensor

rng = np.random.default_rng(0)
def normal(*shape): return Tensor(rng.standard_normal(shape, np.float32) / 16).realize()
inputs = {"x": normal(64, 256)}
weights = [[normal(256, 256) for _ in range(4)] + [normal(256, 1024), normal(1024, 256)] for _ in range(LAYERS)]

def build():
    x = inputs["x"]
    for *qkv, out, up, down in weights:
        q, k, v = ((x @ each).reshape(64, 4, 64).transpose(0, 1) for each in qkv)
        x = (x + q.scaled_dot_product_attention(k, v).transpose(0, 1).reshape(64, 256) @ out).layernorm()
        x = (x + (x @ up).relu() @ down).layernorm().contiguous()
    return x
"""


def measure(label: str, folder: Path, *arguments: str, piped: bytes = b"") -> None:
    started = time.perf_counter()
    with tempfile.TemporaryFile("w+") as output:
        command = [sys.executable, "-m", *arguments]
        process = subprocess.Popen(command, cwd=folder, stdin=subprocess.PIPE, stdout=output, stderr=output)
        assert process.stdin is not None
        with process.stdin:
            process.stdin.write(piped)
        _, status, usage = os.wait4(process.pid, 0)
        if status:
            output.seek(0)
            sys.exit(output.read())
    wall, cpu = time.perf_counter() - started, usage.ru_utime + usage.ru_stime
    print(f"{label}: {wall:.1f} s, {cpu:.1f} CPU s, {usage.ru_maxrss * 1024 / 1e9:.2f} GB", flush=True)


def planning(folder: Path, times: int) -> None:
    defaults = read_config(WORKFLOW / "config.yaml")
    copies = {f"{name}_{n}": defaults["workload_defs"][name] for name in defaults["workloads"] for n in range(times)}
    (folder / "many.json").write_text(json.dumps({"workloads": list(copies), "workload_defs": copies}))
    measure(f"planning {len(copies)} workloads", folder, "tinysweep", "run", "-n", "--configfile", "many.json")


def deep_model(folder: Path, layers: int) -> None:
    """A cold run with no budget. It needs a process of its own, which adopts the jobs' workers to count them."""
    folder.mkdir()
    (folder / "encoder.py").write_text(ENCODER.replace("LAYERS", str(layers)))
    ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    command = [sys.executable, "-m", "tinysweep", "run", "encoder.py", "--budget", "0", "--config", "devices=cpu"]
    environment, lines = {**os.environ, "XDG_CACHE_HOME": str(folder / "cache")}, [(time.perf_counter(), "")]
    with subprocess.Popen(
        command, cwd=folder, env=environment, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    ) as process:
        lines += [(time.perf_counter(), line) for line in process.stdout or ()]
    if process.returncode:
        sys.exit("".join(line for _, line in lines))
    with suppress(ChildProcessError):
        while True:
            os.wait()
    usage, silence = resource.getrusage(resource.RUSAGE_CHILDREN), max(b[0] - a[0] for a, b in pairwise(lines))
    print(
        f"{layers} layers: {lines[-1][0] - lines[0][0]:.1f} s, {usage.ru_utime + usage.ru_stime:.1f} CPU s, "
        f"{usage.ru_maxrss * 1024 / 1e9:.2f} GB in the largest process, silent for at most {silence:.1f} s",
        flush=True,
    )


def made_up(place: int, slowest_us: float, rng: random.Random) -> Measurement:
    """One in four is stopped early, and has no samples."""
    row = Measurement(kernel=0, config=f"UPCAST 0 {place}, UNROLL 0 4", status="too_slow", elapsed_s=place / 100)
    if place % 4 == 3:
        return row
    centre = slowest_us * rng.uniform(0.5, 1)
    samples = sorted(centre * rng.uniform(0.98, 1.02) for _ in range(SAMPLES))
    times = {"time_us": samples[SAMPLES // 2], "ci_low_us": samples[1], "ci_high_us": samples[-2]}
    return row.model_copy(update={"status": "ok", "samples_us": tuple(samples), "error": 1e-6, **times})


def write_records(paths: Paths, rows: int) -> Run:
    """A real run's records, many times over, with searches of made-up rows beside its own."""
    rng, run = random.Random(0), Run.load(SAMPLE.run)
    own, searches = run.sweeps["cpu"]["mm"], [f"search{n}" for n in range(SEARCHES)]
    slowest_us = 10 * (Sweep.load(SAMPLE.sweep("cpu", "mm", DEFAULT)).measurements[0].time_us or 1)
    tried = tuple(made_up(place, slowest_us, rng) for place in range(rows // WORKLOADS // SEARCHES))
    Probe.load(SAMPLE.probe("cpu")).save(paths.probe("cpu"))
    names = [f"mm{n}" for n in range(WORKLOADS)]
    for name in names:
        renamed = {"workload": name}
        Schedule.load(SAMPLE.schedule("cpu", "mm")).model_copy(update=renamed).save(paths.schedule("cpu", name))
        Timing.load(SAMPLE.timing("cpu", "mm")).model_copy(update=renamed).save(paths.timing("cpu", name))
        sweeps = [Sweep.load(SAMPLE.sweep("cpu", "mm", each)).model_copy(update=renamed) for each in own]
        sweeps += [Sweep(device="cpu", workload=name, strategy=s, kind="search", measurements=tried) for s in searches]
        for sweep in sweeps:
            sweep.save(paths.sweep("cpu", name, sweep.strategy))
    return run.model_copy(update={"sweeps": {"cpu": dict.fromkeys(names, (*own, *searches))}})


def aggregation(folder: Path, rows: int) -> None:
    run = write_records(Paths(folder / "out"), rows)
    options = {
        "tables": "--tables out/tables --listing -",
        "figures": "--figures out/figures --style {}",
        "report": "--figures out/figures --page out/report.html --exports out/exports",
    }
    for job, more in options.items():
        command = ("tinysweep.pipeline.jobs", job, "--run", "out/run.json", *more.split())
        measure(f"{job} of {rows:,} rows", folder, *command, piped=run.dumps() if job == "tables" else b"")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--times", type=int, default=10, help="copies of the default's workloads; 0 skips planning")
    parser.add_argument("--rows", type=int, default=1_000_000, help="0 skips aggregation")
    parser.add_argument("--layers", type=int, nargs="*", default=[4, 40], help="of an encoder; none skips its runs")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory(prefix="tinysweep-") as scratch:
        if options.times:
            planning(Path(scratch), options.times)
        if options.rows:
            aggregation(Path(scratch), options.rows)
        for count in options.layers:
            with ProcessPoolExecutor(1) as pool:
                pool.submit(deep_model, Path(scratch) / f"{count}_layers", count).result()
