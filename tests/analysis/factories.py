"""Builds results folders from made-up measurements."""

import csv
import random
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from tinysweep.core import stats
from tinysweep.core.paths import Paths
from tinysweep.core.program import Launch, Limits, Program
from tinysweep.core.records import Entry, Kernel, KernelTiming, Measurement, Probe, Run, Schedule, Sweep, Timing

HOSTILE = ["a_b & 50%", "$x^$", "<b>bold</b>", "=1+1", "[x]|*y* \\input{z} #1 ~é中\n\x1b[31m"]
KINDS = {"default": "default", "hand": "opts", "beam2": "beam", "search": "search", "library": "library"}
SOURCE = "void k(float* out) { out[0] = 1 < 2; }"


def timed(config: str, time_us: float, *, count: int = 9, spread: float = 0.02, **fields: Any) -> Measurement:
    """Samples spaced evenly round `time_us`, which is therefore their median. Their order is its own, as noise's is."""
    order = random.Random(time_us).sample(range(count), count)
    samples = tuple(time_us * (1 + spread * (2 * i / (count - 1) - 1)) for i in order) if count > 1 else None
    return sampled(config, samples or (time_us,), **fields)


def sampled(config: str, samples: Sequence[float], **fields: Any) -> Measurement:
    value, low, high = stats.median(samples)
    return Measurement(
        config=config, status="ok", time_us=value, ci_low_us=low, ci_high_us=high, samples_us=tuple(samples), **fields
    )


def counted(config: str, instructions: int) -> Measurement:
    return Measurement(config=config, status="ok", instructions=instructions)


def failed(config: str, status: Any, **fields: Any) -> Measurement:
    return Measurement(config=config, status=status, **fields)


def probe(device: str = "cpu", **fields: Any) -> Probe:
    defaults = {
        "target": "CPU",
        "hardware": "Example CPU 9000",
        "driver": "none",
        "compiler": "zig cc 0.14",
        "versions": {"tinygrad": "0.14.0"},
        "environment": {},
        "date": "2025-01-01T00:00:00Z",
        "limits": Limits(language="c", units=2, cache_bytes=(32_768, 1_000_000)),
        "peak_gflops": {"float32": 200.0},
        "bandwidth_gbps": 20.0,
        "cache_gbps": 400.0,
    }
    return Probe(device=device, **defaults | fields)


@dataclass
class Tried:
    """One kernel: each strategy's rows. A strategy's best row becomes its finalist, unless `retimed` has another."""

    rows: dict[str, list[Measurement]]
    retimed: dict[str, Measurement] = field(default_factory=dict)
    peer: Measurement | None = None
    flops: int = 2_000_000
    bytes: int = 2_000_000
    same_as: int | None = None
    key: str = ""
    timing: dict[str, Any] = field(default_factory=dict)
    source: str = SOURCE


@dataclass
class Workload:
    name: str
    kernels: list[Tried]
    kind: str = "python"
    cut_short: dict[str, tuple[int, ...]] = field(default_factory=dict)
    schedule: dict[str, Any] = field(default_factory=dict)
    timing: dict[str, Any] = field(default_factory=dict)


def simple(default_us: float = 100, tuned_us: float = 25, peer_us: float | None = 20, **fields: Any) -> Tried:
    rows = {"default": [timed("default", default_us)], "search": [timed("UPCAST 0 4", tuned_us, elapsed_s=1.5)]}
    return Tried(rows, peer=timed("OpenBLAS", peer_us) if peer_us else None, **fields)


def _cost(row: Measurement) -> float:
    return (row.time_us or row.instructions or 0) if row.status == "ok" else float("inf")


def _kernel_timing(index: int, tried: Tried) -> KernelTiming:
    program = Program(source=tried.source, launches=(Launch(entry="k", args=(0,)),))
    finalists = {name: tried.retimed.get(name) or min(rows, key=_cost) for name, rows in tried.rows.items() if rows}
    entries = [
        Entry(strategy=name, measurement=row.model_copy(update={"kernel": index}), program=program)
        for name, row in finalists.items()
    ]
    ranked = sorted((_cost(e.measurement), i) for i, e in enumerate(entries) if e.measurement.status == "ok")
    plain = [i for _, i in ranked if entries[i].measurement.arithmetic == "plain"]
    fields = {
        "winner": plain[0] if plain else None,
        "unfrozen_winner": plain[0] if plain else None,
        "relaxed_winner": ranked[0][1] if ranked else None,
        "peers": (tried.peer,) if tried.peer else (),
        "peer": tried.peer,
    }
    return KernelTiming(kernel=index, entries=tuple(entries), **fields | tried.timing)


def _whole(config: str, parts: Sequence[Measurement | None]) -> Measurement | None:
    if not parts or not all(parts):
        return None
    if len(parts) == 1 or any(part.status != "ok" for part in parts):
        return max(parts, key=_cost)
    total = sum(map(_cost, parts))
    return counted(config, int(total)) if parts[0].instructions else timed(config, total)


def _write_workload(paths: Paths, device: str, workload: Workload) -> tuple[str, ...]:
    names = {"device": device, "workload": workload.name}
    kernels = tuple(
        Kernel(
            index=i,
            name=f"r_{i}",
            key=tried.key or f"key{i}",
            same_as=i if tried.same_as is None else tried.same_as,
            shape=(64,),
            axis_types=("LOOP",),
            dtype="float32",
            flops=tried.flops,
            bytes=tried.bytes,
        )
        for i, tried in enumerate(workload.kernels)
    )
    schedule = {"kind": workload.kind, "total_kernels": len(kernels), "kernels": kernels} | workload.schedule
    Schedule(**names, **schedule).save(paths.schedule(device, workload.name))
    distinct = {i: tried for i, tried in enumerate(workload.kernels) if tried.same_as is None}
    strategies = tuple(dict.fromkeys(name for tried in distinct.values() for name in tried.rows))
    for name in strategies:
        rows = [row.model_copy(update={"kernel": i}) for i, t in distinct.items() for row in t.rows.get(name, [])]
        sweep = Sweep(
            **names,
            strategy=name,
            kind=KINDS.get(name, "source"),
            measurements=tuple(rows),
            cut_short=workload.cut_short.get(name, ()),
        )
        sweep.save(paths.sweep(device, workload.name, name))
    timings = {i: _kernel_timing(i, tried) for i, tried in distinct.items()}
    ordered = [timings[kernel.same_as] for kernel in kernels]

    def of(strategy: str) -> Measurement | None:
        picks = [next((e for e in t.entries if e.strategy == strategy), t.entries[0]) for t in ordered]
        return _whole(strategy, [entry.measurement for entry in picks])

    whole = {
        "tuned": _whole("tuned", [None if t.winner is None else t.entries[t.winner].measurement for t in ordered]),
        "default": of("default"),
        "peer": _whole("ONNX Runtime", [t.peer for t in ordered]),
        "by_strategy": {name: of(name) for name in strategies if name != "default"},
    }
    timing = Timing(**names, kernels=tuple(timings.values()), **whole | workload.timing)
    timing.save(paths.timing(device, workload.name))
    return strategies


def write_results(
    folder: Path, *workloads: Workload, device: Probe | None = None, config: dict[str, Any] | None = None
) -> Path:
    """Adds one device to the folder."""
    paths, device = Paths(folder), device or probe()
    device.save(paths.probe(device.device))
    sweeps = Run.load(paths.run).sweeps if paths.run.exists() else {}
    sweeps[device.device] = {each.name: _write_workload(paths, device.device, each) for each in workloads}
    Run(config=config or {}, sweeps=sweeps).save(paths.run)
    return folder


def searched(rng: random.Random, default_us: float, **fields: Any) -> Tried:
    """A kernel as a real sweep leaves it: several strategies, a two-parameter grid, and failures."""

    def rows(count: int, best: float) -> list[Measurement]:
        return [
            timed(f"UPCAST 0 {i}", default_us * best * rng.uniform(1, 6), elapsed_s=0.4 * (i + 1))
            if i % 4 < 3
            else failed(f"LOCAL 0 {i}", rng.choice(["invalid", "wrong", "too_slow"]), detail="why", elapsed_s=0.4 * i)
            for i in range(count)
        ]

    grid = [
        timed(f"MR={m} NR={n}", default_us * rng.uniform(0.08, 0.3), params={"MR": m, "NR": n}, elapsed_s=m + n / 40)
        for m in (2, 4, 6)
        for n in (8, 16, 32)
    ]
    grid[-1] = failed("MR=6 NR=32", "timeout", params={"MR": 6, "NR": 32}, elapsed_s=9.0, estimate_us=123456.0)
    hand = [failed("no_opts", "timeout"), timed("tile16", default_us * 0.8, count=1, flags=("few_samples",))]
    default, beam = [timed("default", default_us)], [timed("UPCAST 1 4", default_us * 0.4, elapsed_s=12.0)]
    tried = {"default": default, "hand": hand, "beam2": beam, "search": rows(20, 0.25), "library": grid}
    return Tried(tried, peer=timed("OpenBLAS", default_us * 0.09, spread=0.06), **fields)


def typical(folder: Path) -> Path:
    """A run with data for every figure."""
    rng = random.Random(0)
    model = [searched(rng, 1000.0 * (i + 1), flops=9_000_000 * (i + 1), bytes=900_000 * (3 - i)) for i in range(3)]
    model[1].timing = {"cold": timed("cold", 900.0, cache="cold"), "ties": (3,)}
    sizes = [
        Workload(
            f"mm_{n}",
            [searched(rng, n**3 / 6e3 * (1 + 200 / n), flops=2 * n**3, bytes=12 * n**2)],
            "matmul",
            schedule={"series": "mm", "size": n, "quoted_gflops": {"Adreno 640": 260.0} if n == 256 else {}},
        )
        for n in (256, 1024)
    ]
    return write_results(folder, Workload("model", model, cut_short={"beam2": (1,)}), *sizes)


def read_rows(path: Path) -> list[dict[str, str]]:
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def awkward(folder: Path, kernels: int = 300) -> Path:
    """Many kernels, long and hostile names, missing peers, a simulator and a target that only compiles."""
    rng = random.Random(1)
    many = [simple(t := rng.lognormvariate(4, 1.5), t / rng.uniform(1, 9), None) for _ in range(kernels)]
    for tried in many:
        tried.flops, tried.bytes = rng.randrange(10_000, 900_000), rng.randrange(10_000, 900_000)
    hostile = [timed(name, 40.0 + i, params={"$a$": name, "<b>": i % 2}) for i, name in enumerate(HOSTILE)]
    rows = {"default": [failed("default", "timeout", detail=HOSTILE[2])], "-my_c": hostile}
    stuck = Tried(rows, peer=timed(HOSTILE[3], 30.0, detail=HOSTILE[0]), source="// </pre><script>alert(1)</script>")
    write_results(
        folder,
        Workload("a_model_with_a_name_that_is_much_too_long_for_any_axis_v2", many),
        Workload("stuck", [stuck], "matmul", schedule={"quoted_gflops": {HOSTILE[4]: 1.0}}),
        device=probe(hardware=" ".join(HOSTILE)),
    )
    simulated = [Tried({"default": [counted("default", n)], "hand": [counted("a", n // 3)]}) for n in (9000, 6_000_000)]
    write_results(folder, Workload("block", simulated), device=probe("dsp", unit="instructions", hardware="Hexagon"))
    compiled = Tried({"default": [failed("default", "compiled")], "hand": [failed("a", "compiled")]})
    return write_results(folder, Workload("block", [compiled], "matmul"), device=probe("amd", unit="none"))
