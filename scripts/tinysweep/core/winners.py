"""The winners of a run, as one file that is all that `tinysweep.tuned` needs."""

from typing import Any

from tinysweep.core.program import Frozen, Limits, Program
from tinysweep.core.records import Record


class Winner(Frozen):
    name: str  # the kernel's
    strategy: str
    config: str
    time_us: float
    program: Program


class DeviceWinners(Frozen):
    """One device's, by the keys of the kernels' ASTs."""

    definition: dict[str, Any]  # from `device_defs`
    hardware: str
    compiler: str
    tinygrad: str
    limits: Limits
    plain: dict[str, Winner]
    relaxed: dict[str, Winner] = {}  # where other arithmetic was faster still


class Winners(Record):
    FORMAT = "tinysweep.winners"

    devices: dict[str, DeviceWinners]
