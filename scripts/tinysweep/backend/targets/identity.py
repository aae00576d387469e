"""What a device is."""

from tinysweep.program import Frozen, Limits


class Identity(Frozen):
    """All that can be learnt without opening the device. A change to any of it makes old results stale."""

    hardware: str
    driver: str
    compiler: str
    is_gpu: bool
    limits: Limits
    details: str = ""
