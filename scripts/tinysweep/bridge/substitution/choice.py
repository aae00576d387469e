"""Which of a file's devices this process can use, or why none."""

from importlib import import_module, metadata

from tinygrad import Device

from tinysweep.bridge.substitution.runtimes import Runtimes
from tinysweep.config.devices import DeviceDef
from tinysweep.config.section import nearest
from tinysweep.core.errors import UserError
from tinysweep.core.winners import DeviceWinners, Winners

MODULES = {"CPU": "cpu", "CPU:CLANG": "cpu", "CUDA": "cuda", "DSP": "dsp"}


def _runtimes(winners: DeviceWinners) -> Runtimes:
    """Raises UserError where they do not suit this machine."""
    if winners.tinygrad != (version := metadata.version("tinygrad")):
        raise UserError(f"were found with tinygrad {winners.tinygrad}, and this is tinygrad {version}")
    definition = DeviceDef(**winners.definition)
    family, default = definition.family, Device.DEFAULT
    try:
        device = Device[default if default.partition(":")[0] == family else family]
    except Exception as error:
        raise UserError(f"need {family}, which tinygrad cannot open here ({error})") from None
    module = import_module(f"{__package__}.{MODULES.get(definition.target.upper(), 'runtimes')}")
    runtimes: Runtimes = module.RUNTIMES(device, winners)
    if (hardware := runtimes.hardware()) != winners.hardware:
        raise UserError(f"were found on other hardware, {winners.hardware}, and this is {hardware}")
    if mismatch := runtimes.mismatch():
        raise UserError(mismatch)
    return runtimes


def choose(winners: Winners, name: str | None, origin: object) -> tuple[str, Runtimes]:
    """Of several devices that suit, the one with the most threads or units is taken."""
    if not winners.devices:
        raise UserError(f"{origin} has no winners: no kernel was timed on a real device")
    if name is not None and name not in winners.devices:
        raise UserError(f"{origin} has no winners for the device {name!r}: {nearest(name, list(winners.devices))}")
    family = Device.DEFAULT.partition(":")[0]
    names = (
        [name]
        if name
        else [key for key, each in winners.devices.items() if DeviceDef(**each.definition).family == family]
    )
    if not names:
        found = ", ".join(f"{key} ({each.hardware})" for key, each in winners.devices.items())
        raise UserError(
            f"{origin} has winners for {found}, and tinygrad's default device is {family}: set DEV, or pass `device=`"
        )
    reasons = []
    for candidate in sorted(names, key=lambda key: -winners.devices[key].limits.units):
        try:
            return candidate, _runtimes(winners.devices[candidate])
        except UserError as reason:
            reasons.append(f"the winners for {candidate} {reason}")
    raise UserError(f"{origin}: {'; '.join(reasons)}")
