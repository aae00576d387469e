"""Which devices are here. Each is asked in a process of its own, since a broken driver can crash or hang."""

from collections.abc import Mapping
from contextlib import ExitStack
from math import inf

from tinysweep.bridge.targets import target_of
from tinysweep.config.devices import DeviceDef
from tinysweep.core.errors import UserError, check_room
from tinysweep.devices.target import Identity
from tinysweep.measure.workers.process import Failure, Worker, terms_for
from tinysweep.pipeline.fingerprints import digest


def discover(devices: Mapping[str, DeviceDef]) -> dict[str, Identity | str]:
    """Each device's identity, or why it is missing."""
    found: dict[str, Identity | str] = {}
    check_room()
    with ExitStack() as stack:
        terms = {name: stack.enter_context(terms_for(device, 0, inf)) for name, device in devices.items()}
        workers = {name: Worker(terms[name], target_of, device) for name, device in devices.items()}
        for worker in workers.values():
            worker.send("identify")
        for name, worker in workers.items():
            try:
                found[name] = worker.wait()
            except (UserError, Failure) as error:
                found[name] = str(error)
    return found


def machine_digest(identity: Identity) -> str:
    """A virtual machine's memory can grow and shrink, and that makes no time stale."""
    steady = identity.limits.model_copy(update={"memory_bytes": 0})
    return digest(identity.model_copy(update={"limits": steady}).model_dump_json())


def why_not_auto(device: DeviceDef, identity: Identity | str) -> str | None:
    """`devices: auto` takes the CPU and each GPU."""
    if isinstance(identity, str):
        return identity
    if device.compile_only:
        return "it only compiles: name this device in `devices` to use it"
    if identity.is_gpu or device.family == "CPU":
        return None
    return f"{identity.hardware} is not a GPU: name this device in `devices` to use it"
