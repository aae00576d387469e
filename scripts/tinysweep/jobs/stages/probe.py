"""Records what a device is, and measures its ceilings."""

from datetime import UTC, datetime

from tinysweep.backend.environment import tinygrad_settings
from tinysweep.errors import UserError
from tinysweep.jobs.stages.crews import crew_for
from tinysweep.measure.process import Failure
from tinysweep.pipeline.fingerprints import KERNEL_PACKAGES, PEER_PACKAGES, versions
from tinysweep.pipeline.spec import Spec
from tinysweep.program import Limits
from tinysweep.records import Probe


def run(spec: Spec) -> None:
    found: tuple[dict[str, float], Limits, float]
    with crew_for(spec) as crew:
        try:
            found = ({}, spec.identity.limits, 0) if spec.device_def.compile_only else crew.runner.call("probe")
        except Failure as failure:
            raise UserError(f"the device cannot run a first kernel: {failure}") from None
    ceilings, limits, resolution = found
    Probe(
        spec=spec.digest,
        device=spec.device,
        target=spec.device_def.target,
        hardware=spec.identity.hardware,
        driver=spec.identity.driver,
        compiler=spec.identity.compiler,
        versions=versions((*KERNEL_PACKAGES, *PEER_PACKAGES)),
        environment=tinygrad_settings(spec.device_def),
        date=datetime.now(UTC).isoformat(timespec="seconds"),
        limits=limits,
        unit=spec.device_def.unit,
        peak_gflops={dtype: ceilings[dtype] for dtype in ("float32", "float16") if dtype in ceilings},
        bandwidth_gbps=ceilings.get("memory"),
        cache_gbps=ceilings.get("cache"),
        empty_launch_us=ceilings.get("empty"),
        resolution=resolution,
    ).save(spec.layout.probe(spec.device))
