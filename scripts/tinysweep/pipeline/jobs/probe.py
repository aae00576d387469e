"""Records what a device is, and measures its ceilings."""

from datetime import UTC, datetime
from math import inf

from tinysweep.bridge.environment import tinygrad_settings
from tinysweep.config.devices import DeviceDef, TimingSettings
from tinysweep.core.errors import UserError
from tinysweep.core.records import Probe
from tinysweep.measure.workers.group import Workers
from tinysweep.measure.workers.process import Failure
from tinysweep.pipeline.discovery import machine_digest
from tinysweep.pipeline.fingerprints import KERNEL_PACKAGES, versions
from tinysweep.pipeline.jobs.device import identify


def unmeasured(name: str, device: DeviceDef, key: str = "") -> Probe:
    identity = identify(name, device)
    return Probe(
        spec=f"{key}_{machine_digest(identity)}",
        device=name,
        definition=device.model_dump(mode="json", exclude_defaults=True),
        target=device.target,
        hardware=identity.hardware,
        driver=identity.driver,
        compiler=identity.compiler,
        versions=versions(KERNEL_PACKAGES),
        environment=tinygrad_settings(device),
        date=datetime.now(UTC).isoformat(timespec="seconds"),
        limits=identity.limits,
        unit=device.unit,
        resolution=0,
    )


def probe(name: str, device: DeviceDef, key: str = "") -> Probe:
    record = unmeasured(name, device, key)
    if device.compile_only:
        return record
    with Workers(device, record.limits, TimingSettings().timeout_s, inf) as workers:
        try:
            ceilings, limits, resolution = workers.runner.call("probe")
        except Failure as failure:
            raise UserError(f"the device cannot run a first kernel: {failure}") from None
    measured = {
        "peak_gflops": {dtype: ceilings[dtype] for dtype in ("float32", "float16") if dtype in ceilings},
        "bandwidth_gbps": ceilings.get("memory"),
        "cache_gbps": ceilings.get("cache"),
        "empty_launch_us": ceilings.get("empty"),
    }
    return record.model_copy(update={"limits": limits, "resolution": resolution, **measured})
