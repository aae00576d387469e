"""Small programs that find a device's peak arithmetic and bandwidth. Each takes an output and a buffer to read."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from tinysweep.core.program import Launch, Limits, Program
from tinysweep.devices.cuda.compiler import generation
from tinysweep.kernels.family import specialise

SOURCES = {"c": "cpu/ceilings.c", "cuda": "cuda/ceilings.cu", "opencl": "opencl/ceilings.cl"}
OUTPUT_BYTES = 1 << 20
LEAST_STREAM_BYTES = 256 << 20
CHAINS, ROUNDS = 12, 1 << 14  # independent sums, enough to fill two pipelines of latency 4 or 5, and their length
AARCH64_CHAINS = 24  # its larger cores have four pipelines
THREADS, GROUPS_PER_UNIT = 256, 8
NEAR_BYTES, NEAR_PASSES = 16 << 10, 1 << 10  # fits any first-level cache
MMA_FLOPS, WGMMA_FLOPS = 2 * 16 * 8 * 16, 2 * 64 * 128 * 16


class Ceiling(NamedTuple):
    name: str  # "float32", "float16", "memory", "cache" or "empty"
    program: Program
    work: float  # FLOPs or bytes in one launch


def stream_bytes(limits: Limits) -> int:
    """Far more than the caches hold, in a whole number of every thread's loads."""
    step = limits.units * GROUPS_PER_UNIT * THREADS * 64
    wanted = min(max(LEAST_STREAM_BYTES, 8 * max(limits.cache_bytes, default=0)), limits.memory_bytes // 8)
    return max(1, wanted // step) * step


def ceilings(limits: Limits) -> Iterator[Ceiling]:
    if limits.language not in SOURCES:
        return
    # A CPU's OpenCL driver runs a group's work-items one after another, so several would read with a stride.
    in_c, on_cpu, stream = limits.language == "c", limits.vector_bytes > 0, stream_bytes(limits)
    groups = limits.units * (1 if in_c else GROUPS_PER_UNIT)
    threads = 1 if on_cpu else min(THREADS, limits.local_threads)
    lanes = max(limits.vector_bytes // 4, 8 if limits.language == "opencl" else 1)
    rounds = ROUNDS * 64 * limits.units // groups if on_cpu else ROUNDS // lanes
    chains = AARCH64_CHAINS if limits.arch == "aarch64" else CHAINS
    defines = {"LANES": lanes, "CHAINS": chains, "ON_CPU": int(on_cpu), "ROUNDS": rounds, "STREAM_BYTES": f"{stream}L"}
    defines |= {"NEAR_BYTES": NEAR_BYTES, "NEAR_PASSES": NEAR_PASSES, "NEAR_LANES": lanes if on_cpu else 4}
    source = specialise(Path(__file__).parent / SOURCES[limits.language], defines)  # type: ignore[arg-type]

    def ceiling(name: str, entry: str, work: float, groups: int = groups, threads: int = threads) -> Ceiling:
        launch = Launch(
            entry=entry,
            args=(0, 1),
            global_size=(groups, 1, 1),
            local_size=(threads, 1, 1),
            call="thread_and_count" if in_c else "once",
        )
        return Ceiling(name, Program(source=source, launches=(launch,)), work)

    yield ceiling("empty", "nothing", 0, limits.units if in_c else 1, 1)
    yield ceiling("float32", "multiply_add", 2 * groups * threads * lanes * chains * rounds)
    yield ceiling("memory", "read_far", stream)
    yield ceiling("cache", "read_near", groups * NEAR_BYTES * NEAR_PASSES)
    if limits.arch == "sm_90":
        yield ceiling("float16", "tensor_cores", limits.units * threads // 128 * rounds * WGMMA_FLOPS, limits.units)
    elif limits.language == "cuda" and (limits.arch == "sm_75" or generation(limits.arch) // 10 in (8, 12)):
        # On the others, `mma` is missing or is far below the peak, so no ceiling is better than a false one.
        yield ceiling("float16", "tensor_cores", groups * threads // 32 * rounds * MMA_FLOPS)
