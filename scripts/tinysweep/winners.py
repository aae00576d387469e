"""The winners of a run, as one file that is all that `tinysweep.tuned` needs."""

from pathlib import Path

from tinysweep.config.devices import DeviceDef
from tinysweep.errors import UserError
from tinysweep.layout import Layout
from tinysweep.program import Frozen, Limits, Program
from tinysweep.records import Entry, Probe, Record, Run, Schedule, Timing


class Winner(Frozen):
    name: str  # the kernel's
    strategy: str
    config: str
    time_us: float
    program: Program


class DeviceWinners(Frozen):
    """One device's, by the keys of the kernels' ASTs."""

    definition: DeviceDef
    hardware: str
    compiler: str
    tinygrad: str
    limits: Limits
    plain: dict[str, Winner]
    relaxed: dict[str, Winner] = {}  # where other arithmetic was faster still


class Winners(Record):
    FORMAT = "tinysweep.winners"

    devices: dict[str, DeviceWinners]


def _offer(winners: dict[str, Winner], key: str, name: str, entry: Entry) -> None:
    """Workloads can share a kernel, and then the fastest of their winners is kept."""
    row = entry.measurement
    if row.time_us is not None and (key not in winners or row.time_us < winners[key].time_us):
        winners[key] = Winner(
            name=name, strategy=entry.strategy, config=row.config, time_us=row.time_us, program=entry.program
        )


def _of_device(layout: Layout, run: Run, device: str) -> DeviceWinners:
    probe, plain, relaxed = Probe.load(layout.probe(device)), dict[str, Winner](), dict[str, Winner]()
    for workload in run.sweeps[device]:
        kernels = {kernel.index: kernel for kernel in Schedule.load(layout.schedule(device, workload)).kernels}
        for timing in Timing.load(layout.timing(device, workload)).kernels:
            kernel = kernels[timing.kernel]
            if kernel.symbolic:
                continue
            if timing.winner is not None:
                _offer(plain, kernel.key, kernel.name, timing.entries[timing.winner])
            if timing.relaxed_winner is not None and timing.relaxed_winner != timing.winner:
                _offer(relaxed, kernel.key, kernel.name, timing.entries[timing.relaxed_winner])
    return DeviceWinners(
        definition=DeviceDef.model_validate(run.config["device_defs"][device]),
        hardware=probe.hardware,
        compiler=probe.compiler,
        tinygrad=probe.versions["tinygrad"],
        limits=probe.limits,
        plain=plain,
        relaxed={key: w for key, w in relaxed.items() if key not in plain or w.time_us < plain[key].time_us},
    )


def gather_winners(out: Path) -> Winners:
    """From a results folder's records. A device that gave no times, such as a simulator, has none."""
    layout = Layout(out)
    run = Run.load(layout.run)
    devices = {device: _of_device(layout, run, device) for device in run.sweeps}
    return Winners(spec=run.spec, devices={name: each for name, each in devices.items() if each.plain})


def load_winners(path: Path) -> Winners:
    """From a winners file, or from a results folder."""
    if not path.is_dir():
        return Winners.load(path)
    if (layout := Layout(path)).winners.exists():
        return Winners.load(layout.winners)
    if not layout.run.exists():
        raise UserError(f"{path} holds no winners: it should be the `out` folder of a finished `tinysweep run`")
    return gather_winners(path)
