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
    parts: tuple[str, ...] = ()  # of a fused region: its kernels' keys
    gain_us: float = 0  # and what it saved over their winners


class DeviceWinners(Frozen):
    """One device's, by the keys of the regions. That of one kernel is its AST's."""

    definition: dict[str, Any]  # from `device_defs`
    hardware: str
    compiler: str
    tinygrad: str
    limits: Limits
    plain: dict[str, Winner]
    relaxed: dict[str, Winner] = {}  # where other arithmetic was faster still
    frozen: dict[str, Winner] = {}  # where a plain one with a set-up was faster still


class Winners(Record):
    FORMAT = "tinysweep.winners"
    VERSION = 2

    devices: dict[str, DeviceWinners]
