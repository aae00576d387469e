"""Which of a file's devices this process can use, or why none."""

from importlib import import_module, metadata

from tinygrad import Device

from tinysweep.bridge.substitution.runtimes import Runtimes
from tinysweep.config.devices import DeviceDef
from tinysweep.config.section import nearest
from tinysweep.core.errors import UserError
from tinysweep.core.winners import DeviceWinners, Winners
from tinysweep.devices import host

MODULES = {"CPU": "cpu", "CPU:CLANG": "cpu", "CUDA": "cuda", "DSP": "dsp"}


def _runtimes(winners: DeviceWinners, threads: int) -> Runtimes:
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
    if winners.limits.language == "c":
        limits = winners.limits.model_copy(update={"units": min(winners.limits.units, threads)})
        winners = winners.model_copy(update={"limits": limits})
    runtimes: Runtimes = module.RUNTIMES(device, winners)
    if (hardware := runtimes.hardware()) != winners.hardware and not runtimes.is_sibling():
        raise UserError(f"were found on other hardware, {winners.hardware}, and this is {hardware}")
    if mismatch := runtimes.mismatch():
        raise UserError(mismatch)
    return runtimes


def unswept(name: str | None, threads: int) -> tuple[str, Runtimes]:
    """For the library's first choices, on tinygrad's default device unless one is named."""
    family = (name or Device.DEFAULT.partition(":")[0]).upper()
    if family == "CUDA":
        from tinysweep.devices.cuda.driver import Gpu

        gpu = Gpu(int(Device.DEFAULT.partition(":")[2] or 0) if Device.DEFAULT.startswith(family) else 0)
        hardware, limits = gpu.name, gpu.limits
    elif family == "CPU":
        hardware, limits = host.processor(), host.limits(threads)
    else:
        raise UserError(f"with no sweep, `tinysweep.tuned` serves the CPU and CUDA, and not {family}: set DEV")
    here = {"hardware": hardware, "compiler": "", "tinygrad": metadata.version("tinygrad"), "limits": limits}
    try:
        return family.lower(), _runtimes(DeviceWinners(definition={"target": family}, plain={}, **here), threads)
    except UserError as reason:
        raise UserError(f"the library's kernels {reason}") from None


def choose(winners: Winners, name: str | None, threads: int, origin: object) -> tuple[str, Runtimes]:
    """Of several devices that suit, one of this very hardware is taken, and then the one with the most units."""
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
    suited, reasons = [], []
    for candidate in sorted(names, key=lambda key: -winners.devices[key].limits.units):
        try:
            suited.append((candidate, _runtimes(winners.devices[candidate], threads)))
        except UserError as reason:
            reasons.append(f"the winners for {candidate} {reason}")
    if not suited:
        raise UserError(f"{origin}: {'; '.join(reasons)}")
    return min(suited, key=lambda pair: pair[1].hardware() != pair[1].winners.hardware)
