"""Which devices are here. Each is asked in a process of its own, since a broken driver can crash or hang."""

import tempfile
from collections.abc import Mapping
from pathlib import Path

from tinysweep.backend.environment import worker_environment
from tinysweep.backend.targets import target_of
from tinysweep.backend.targets.identity import Identity
from tinysweep.config.devices import DeviceDef
from tinysweep.errors import UserError
from tinysweep.measure.process import Failure, Terms, Worker


def discover(devices: Mapping[str, DeviceDef]) -> dict[str, Identity | str]:
    """Each device's identity, or why it is missing."""
    found: dict[str, Identity | str] = {}
    with tempfile.TemporaryDirectory(prefix="tinysweep-", ignore_cleanup_errors=True) as scratch:
        workers = {
            name: Worker(Terms(worker_environment(device, Path(scratch)), 0, float("inf")), target_of, device)
            for name, device in devices.items()
        }
        try:
            for worker in workers.values():
                worker.send("identify")
            for name, worker in workers.items():
                try:
                    found[name] = worker.wait()
                except (UserError, Failure) as error:
                    found[name] = str(error)
        finally:
            for worker in workers.values():
                worker.stop()
    return found


def why_not_auto(device: DeviceDef, identity: Identity | str) -> str | None:
    """`devices: auto` takes the CPU and each GPU."""
    if isinstance(identity, str):
        return identity
    if device.compile_only:
        return "it only compiles: name this device in `devices` to use it"
    if identity.is_gpu or device.family == "CPU":
        return None
    return f"{identity.hardware} is not a GPU: name this device in `devices` to use it"
