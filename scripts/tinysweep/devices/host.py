"""What this machine's processor is, read from the kernel's files."""

import os
import platform
import warnings
from collections.abc import Iterator
from functools import cache
from pathlib import Path

import psutil

from tinysweep.core.errors import UserError
from tinysweep.core.program import Limits

SIZE_SUFFIXES = {"K": 1 << 10, "M": 1 << 20, "G": 1 << 30}
MOST_CACHES = 8


def _read(path: str | Path) -> str:
    try:
        return Path(path).read_text().strip()
    except OSError:
        return ""


@cache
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


def _allowed() -> dict[int, str]:
    """The processors that this process may use, each with its core."""
    siblings = "/sys/devices/system/cpu/cpu{}/topology/thread_siblings_list"
    return {cpu: _read(siblings.format(cpu)) or str(cpu) for cpu in sorted(os.sched_getaffinity(0))}


def cpus() -> list[int]:
    """One of each core before any second hardware thread."""
    seen: dict[str, int] = {}
    rank = {}
    for cpu, core in _allowed().items():
        rank[cpu] = seen[core] = seen.get(core, -1) + 1
    return sorted(rank, key=rank.__getitem__)


def cores() -> int:
    return len(set(_allowed().values()))


def _cgroups(controller: str) -> Iterator[Path]:
    """This process's control groups and all those above them, of both versions: each one's limit holds."""
    for line in _read("/proc/self/cgroup").splitlines():
        _, controllers, group = line.split(":", 2)
        if not controllers or controller in controllers.split(","):
            # A container may see the host's name for its group, which is then mounted as the root.
            folder = Path(group.lstrip("/"))
            yield from (Path("/sys/fs/cgroup", controllers, each) for each in (folder, *folder.parents))


def all_threads() -> int:
    """What `threads: all` means: the allowed processors, within a container's quota."""
    count = len(cpus())
    for group in _cgroups("cpu"):
        both = _read(group / "cpu.max") or f"{_read(group / 'cpu.cfs_quota_us')} {_read(group / 'cpu.cfs_period_us')}"
        quota, _, period = both.partition(" ")
        count = min(count, max(1, int(quota) // int(period))) if quota.isdigit() else count
    return count


def checked_threads(threads: int | None) -> int:
    """A user's `threads=`, where None is all."""
    if threads is not None and (not isinstance(threads, int) or isinstance(threads, bool) or threads < 1):
        raise UserError(f"threads should be a whole number from 1, and is {threads!r}")
    return threads or all_threads()


def warn_of_sibling(path: object, tuned_on: str, here: str, stacklevel: int) -> None:
    if here != tuned_on:
        message = f"{path} was tuned on {tuned_on}, and this is {here}: a run here may find faster winners"
        warnings.warn(message, stacklevel=stacklevel + 1)


def memory_bytes() -> int:
    found = (_read(group / name) for group in _cgroups("memory") for name in ("memory.max", "memory.limit_in_bytes"))
    return min([psutil.virtual_memory().total, *(int(limit) for limit in found if limit.isdigit())])


def _caches(threads: int) -> tuple[int, ...]:
    """One core's, but for a third level: that is all the slices that the threads reach, each counted once."""
    slices: dict[int, dict[str, int]] = {}
    for cpu in cpus()[:threads]:
        for index in range(MOST_CACHES):
            folder = Path(f"/sys/devices/system/cpu/cpu{cpu}/cache/index{index}")
            if (size := _read(folder / "size"))[-1:] in SIZE_SUFFIXES and _read(folder / "type") != "Instruction":
                sharers = _read(folder / "shared_cpu_list")
                slices.setdefault(index, {})[sharers] = int(size[:-1]) * SIZE_SUFFIXES[size[-1]]
    if not slices:
        return (32 << 10, 512 << 10, 32 << 20)  # typical sizes, where a sandbox hides the real ones
    levels = [list(sizes.values()) for sizes in slices.values()]
    return (*(sizes[0] for sizes in levels[:2]), *map(sum, levels[2:]))


def limits(threads: int) -> Limits:
    flags = features()
    width = 64 if "avx512f" in flags else 32 if "avx" in flags else 16
    return Limits(
        language="c",
        arch=platform.machine(),
        units=threads,
        memory_bytes=memory_bytes(),
        cache_bytes=_caches(threads),
        vector_bytes=width,
        vector_registers=32 if width == 64 or platform.machine() == "aarch64" else 16,
        has_byte_tiles="amx_int8" in flags,
    )
