"""A job that was planned on another machine finds out where it has landed."""

import os

from tinysweep.backend.targets.identity import Identity
from tinysweep.errors import UserError
from tinysweep.pipeline.discovery import discover
from tinysweep.pipeline.spec import TIMED, Spec, machine_digest, machine_of, steady
from tinysweep.records import Probe


def _differences(found: Identity, probe: Probe) -> str:
    facts = [(name, getattr(found, name), getattr(probe, name)) for name in ("hardware", "driver", "compiler")]
    facts += [(name, value, getattr(probe.limits, name)) for name, value in found.limits if name != "memory_bytes"]
    told = [f"{name} is {now!r}, not {then!r}" for name, now, then in facts if now != then]
    return "; ".join(told) or "its instruction set or its compiler's file differs"


def arrived(spec: Spec, stage: str) -> Spec:
    """The spec with this node's identity, which for every job but the probe must be the one that was probed."""
    node, found = os.uname().nodename, discover({spec.device: spec.device_def})[spec.device]
    if isinstance(found, str):
        raise UserError(f"the device does not work on {node}: {found}")
    found = steady(found)
    if stage != "probe":
        probe = Probe.load(spec.layout.probe(spec.device))
        if stage not in TIMED and not found.is_gpu:  # such a job has only a part of its node
            found = found.model_copy(update={"limits": found.limits.model_copy(update={"units": probe.limits.units})})
        if machine_digest(found) != machine_of(probe.spec):
            raise UserError(
                f"{node} is not what was probed, so nothing was measured on it: {_differences(found, probe)}. "
                f"Narrow device_defs.{spec.device}.slurm to one kind of node, "
                f"or measure the device afresh with `-F sweep_{spec.device}`"
            )
    return spec.model_copy(update={"identity": found})
