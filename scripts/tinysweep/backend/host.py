"""What this machine's processor is, read from the kernel's files."""

import os
import platform
from pathlib import Path

import psutil

from tinysweep.program import Limits

SIZE_SUFFIXES = {"K": 1 << 10, "M": 1 << 20, "G": 1 << 30}


def _read(path: str | Path) -> str:
    try:
        return Path(path).read_text().strip()
    except OSError:
        return ""


def _cpuinfo() -> dict[str, str]:
    pairs = (line.partition(":") for line in _read("/proc/cpuinfo").split("\n\n")[0].splitlines())
    return {key.strip(): value.strip() for key, _, value in pairs}


def features() -> list[str]:
    info = _cpuinfo()
    return sorted(info.get("flags", info.get("Features", "")).split())


def processor() -> str:
    info = _cpuinfo()
    name = info.get("model name") or f"{platform.machine()} part {info.get('CPU part', 'unknown')}"
    # Virtual machines often give only the brand, so the generation is named too.
    return f"{name} (family {info['cpu family']}, model {info['model']})" if "cpu family" in info else name


def cpus() -> list[int]:
    """The processors that this process may use, one of each core before any second hardware thread."""
    allowed = sorted(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else range(os.cpu_count() or 1)
    seen: dict[str, int] = {}
    rank = {}
    for cpu in allowed:
        core = _read(f"/sys/devices/system/cpu/cpu{cpu}/topology/thread_siblings_list") or str(cpu)
        rank[cpu] = seen[core] = seen.get(core, -1) + 1
    return sorted(allowed, key=rank.__getitem__)


def all_threads() -> int:
    """What `threads: all` means: the allowed processors, within a container's quota."""
    quota, _, period = _read("/sys/fs/cgroup/cpu.max").partition(" ")
    return min(len(cpus()), max(1, int(quota) // int(period))) if quota.isdigit() else len(cpus())


def memory_bytes() -> int:
    limit = _read("/sys/fs/cgroup/memory.max")
    total: int = psutil.virtual_memory().total
    return min(total, int(limit)) if limit.isdigit() else total


def _caches() -> tuple[int, ...]:
    folders = sorted(Path("/sys/devices/system/cpu/cpu0/cache").glob("index*"))
    sizes = [_read(folder / "size") for folder in folders if _read(folder / "type") != "Instruction"]
    found = tuple(int(size[:-1]) * SIZE_SUFFIXES[size[-1]] for size in sizes if size[-1:] in SIZE_SUFFIXES)
    return found or (32 << 10, 512 << 10, 32 << 20)  # typical sizes, where a sandbox hides the real ones


def limits(threads: int) -> Limits:
    flags = features()
    width = 64 if "avx512f" in flags else 32 if "avx" in flags else 16
    return Limits(
        language="c",
        arch=platform.machine(),
        units=threads,
        memory_bytes=memory_bytes(),
        cache_bytes=_caches(),
        vector_bytes=width,
        vector_registers=32 if width == 64 or platform.machine() == "aarch64" else 16,
    )
