"""What the kernel's files say of machines that are not this one."""

import os

import pytest

from tinysweep.devices import host


@pytest.fixture
def files(monkeypatch):
    """A machine of 16 processors, with only the files that a test writes here."""
    found = {}
    monkeypatch.setattr(host, "_read", lambda path: found.get(str(path), ""))
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(range(16)))
    return found


@pytest.mark.parametrize(
    ("groups", "limits"),
    [
        ("0::/", {"cpu.max": "300000 100000", "memory.max": "4096"}),
        ("0::/job/step", {"job/cpu.max": "300000 100000", "job/step/cpu.max": "max 100000", "job/memory.max": "4096"}),
        (
            "5:memory:/job\n2:cpu,cpuacct:/unseen/from/inside\n0::/",
            {
                "cpu,cpuacct/cpu.cfs_quota_us": "150000",
                "cpu,cpuacct/cpu.cfs_period_us": "50000",
                "memory/memory.limit_in_bytes": "9223372036854771712",
                "memory/job/memory.limit_in_bytes": "4096",
            },
        ),
    ],
)
def test_the_tightest_quota_of_any_control_group_holds(files, groups, limits):
    files["/proc/self/cgroup"] = groups
    assert host.all_threads() == 16
    files |= {f"/sys/fs/cgroup/{name}": text for name, text in limits.items()}
    assert (host.all_threads(), host.memory_bytes()) == (3, 4096)


@pytest.mark.parametrize(("threads", "slices"), [(4, 1), (5, 2), (16, 4)])
def test_the_last_cache_is_all_the_slices_that_the_threads_reach(files, threads, slices):
    for cpu in range(16):
        caches = [
            ("Data", "32K", cpu),
            ("Instruction", "64K", cpu),
            ("Unified", "1024K", cpu),
            ("Unified", "16M", cpu // 4),
        ]
        for index, cache in enumerate(caches):
            for name, text in zip(("type", "size", "shared_cpu_list"), cache, strict=True):
                files[f"/sys/devices/system/cpu/cpu{cpu}/cache/index{index}/{name}"] = str(text)
    assert host.limits(threads).cache_bytes == (32 << 10, 1 << 20, slices * 16 << 20)
