"""What the jobs on a device share: their workers, and the check that this machine is the one that was probed."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tinysweep.config.devices import DeviceDef, TimingSettings
from tinysweep.core.errors import UserError
from tinysweep.core.records import Probe, Regions, Schedule
from tinysweep.devices.target import Identity
from tinysweep.measure.workers.process import Failure, Worker, terms_for
from tinysweep.pipeline.cluster import ON_A_CLUSTER
from tinysweep.pipeline.discovery import discover, machine_digest

if TYPE_CHECKING:
    from tinysweep.measure.workers.group import Workers


def identify(name: str, device: DeviceDef) -> Identity:
    if isinstance(found := discover({name: device})[name], str):
        raise UserError(f"the device does not work on {os.uname().nodename}: {found}")
    return found


def _differences(found: Identity, probe: Probe) -> str:
    facts = [(name, getattr(found, name), getattr(probe, name)) for name in ("hardware", "driver", "compiler")]
    facts += [(name, value, getattr(probe.limits, name)) for name, value in found.limits if name != "memory_bytes"]
    told = [f"{name} is {now!r}, not {then!r}" for name, now, then in facts if now != then]
    return "; ".join(told) or "its instruction set or its compiler's file differs"


def device_of(probe: Probe, timed: bool) -> DeviceDef:
    """Elsewhere the planner has just looked at the device. On a cluster, only the job can."""
    device = DeviceDef.model_validate(probe.definition)
    if ON_A_CLUSTER in os.environ:
        found = identify(probe.device, device)
        if not timed and not found.is_gpu:  # such a job has only a part of its node
            found = found.model_copy(update={"limits": found.limits.model_copy(update={"units": probe.limits.units})})
        if machine_digest(found) != probe.machine:
            raise UserError(
                f"{os.uname().nodename} is not what was probed, so nothing was measured on it: "
                f"{_differences(found, probe)}. Narrow device_defs.{probe.device}.slurm to one kind of node, "
                f"or measure the device afresh with `-F sweep_{probe.device}`"
            )
    return device


def case_folders(
    schedule: Schedule, cases: Path, regions: Regions | None, region_cases: Path | None
) -> dict[int, Path]:
    """By the number of each kernel and region."""
    folders = {kernel.index: cases / str(kernel.same_as) for kernel in schedule.kernels}
    if regions and region_cases:
        folders |= {region.index: region_cases / str(region.same_as) for region in regions.regions}
    return folders


def workers_for(probe: Probe, timing: TimingSettings, mem_mb: float) -> "Workers":
    from tinysweep.measure.workers.group import Workers

    return Workers(device_of(probe, timed=True), probe.limits, timing.timeout_s, mem_mb * 1e6)


def in_clean_process(device: DeviceDef, mem_mb: float, work: Callable[[], Any]) -> Any:
    """Calls `work` where tinygrad sees the config's variables, and none of the user's."""
    with terms_for(device, TimingSettings().timeout_s, mem_mb * 1e6) as terms:
        try:
            return Worker(terms, _itself, work).call("__call__")
        except Failure as failure:
            raise UserError(str(failure)) from None


def _itself(work: Callable[[], Any]) -> Callable[[], Any]:
    return work
