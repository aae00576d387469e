"""`timing.memory_gb`: what a run may take, and each job's part of it."""

from tinysweep.config.devices import TimingSettings
from tinysweep.config.workloads import WorkloadDef
from tinysweep.core.errors import UserError
from tinysweep.devices import host

MACHINE_SHARE = 0.8
COPIES = 6  # of a kernel's buffers, at the least: its data, a second set, and their references in float64
BASE_MB, SIDE_BY_SIDE = 1000, 4


def limit_mb(timing: TimingSettings) -> int:
    return round(1000 * timing.memory_gb if timing.memory_gb else MACHINE_SHARE * host.memory_bytes() / 1e6)


def check_fit(subject: str, buffer_bytes: int, mem_mb: float) -> None:
    if COPIES * buffer_bytes > mem_mb * 1e6:
        raise UserError(
            f"{subject} needs at least {COPIES * buffer_bytes / 1e9:,.1f} GB of memory, with its references, "
            f"and the run may take {mem_mb / 1e3:,.1f} GB (timing.memory_gb)"
        )


def share_mb(definition: WorkloadDef, limit: int) -> int:
    """For building and scheduling, which may run side by side. A whole model has no known size, so it runs alone."""
    wanted = max(limit // SIDE_BY_SIDE, BASE_MB + 4 * COPIES * definition.bytes // 10**6)
    return limit if definition.user_files or definition.packages else min(limit, wanted)
