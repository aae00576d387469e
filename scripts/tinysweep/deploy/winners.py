"""Gathers the winners that may be deployed from a run's records."""

import hashlib
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from tinysweep.config.devices import DeviceDef
from tinysweep.core.errors import Damaged, UserError
from tinysweep.core.files import read_stored
from tinysweep.core.paths import Paths
from tinysweep.core.records import Entry, Kernel, Probe, Region, Run, Schedule, Timing
from tinysweep.core.stats import is_faster
from tinysweep.core.winners import DeviceWinners, Winner, Winners

KINDS = ("plain", "frozen", "relaxed")
LOSS, LOSS_US = 0.05, 1  # a whole model may be slower than the default by either of these, and still only tie


def _offer(winners: dict[str, Winner], kernel: Kernel, entry: Entry, **fields: Any) -> None:
    """Workloads can share a kernel, and then the fastest of their winners is kept."""
    row, key = entry.measurement, kernel.key
    if row.time_us is not None and (key not in winners or row.time_us < winners[key].time_us):
        fields |= {"name": kernel.name, "strategy": entry.strategy, "config": row.config, "program": entry.program}
        winners[key] = Winner(time_us=row.time_us, **fields)


def why_withheld(timing: Timing) -> str | None:
    """Why none of a workload's winners may be deployed, though each passed its own checks."""
    tuned, usual = timing.tuned, timing.baseline
    if failed := next((row for row in (tuned, timing.unfrozen) if row and row.status != "ok"), None):
        return f"together they are {failed.status} ({failed.detail})"
    if not (tuned and usual and tuned.time_us and usual.time_us):
        return None
    if tuned.time_us > usual.time_us + LOSS_US and is_faster(usual.samples_us, tuned.samples_us, LOSS):
        speed = usual.time_us / tuned.time_us
        return f"together they ran at {speed:.2f}× the default's speed. If the machine was busy, measure again with -F"
    return None


def deployable(schedule: Schedule, timing: Timing, kind: str = "plain") -> Iterator[tuple[Kernel, Entry, float]]:
    """Each kernel, and each region of the plan with its gain. The other KINDS give only what beats the plain ones."""
    if why_withheld(timing) or (kind == "relaxed" and timing.relaxed and timing.relaxed.status != "ok"):
        return
    fused = {region.same_as for region in timing.regions if region.index in timing.fused}
    known = {each.index: each for each in (*schedule.kernels, *(r for r in timing.regions if r.index in fused))}
    for each in timing.kernels:
        places = {"plain": each.unfrozen_winner, "frozen": each.winner, "relaxed": each.relaxed_winner}
        place, beaten = places[kind], {"frozen": each.unfrozen_winner, "relaxed": each.winner}.get(kind)
        if (kernel := known.get(each.kernel)) and not kernel.symbolic and place is not None and place != beaten:
            gain_us = each.gain_us(place) if isinstance(kernel, Region) else 0
            if gain_us or not isinstance(kernel, Region):
                yield kernel, each.entries[place], gain_us


def _of_device(paths: Paths, run: Run, device: str, earlier: DeviceWinners | None, notes: list[str]) -> DeviceWinners:
    """Earlier winners stay, but for those of the kernels that have been timed again."""
    probe, found = Probe.load(paths.probe(device)), {kind: dict[str, Winner]() for kind in KINDS}
    timed: set[str] = set()
    for workload in run.sweeps[device]:
        schedule, timing = (
            Schedule.load(paths.schedule(device, workload)),
            Timing.load(paths.timing(device, workload)),
        )
        timed |= {kernel.key for kernel in (*schedule.kernels, *timing.regions)}
        if reason := why_withheld(timing):
            notes.append(f"{device} {workload}: its winners are not deployed: {reason}")
        for kind, winners in found.items():
            for kernel, entry, gain_us in deployable(schedule, timing, kind):
                parts = (
                    schedule.kernels[place].key for place in (kernel.kernels if isinstance(kernel, Region) else ())
                )
                _offer(winners, kernel, entry, parts=tuple(parts), gain_us=gain_us)
    definition = DeviceDef.model_validate(probe.definition or run.config["device_defs"][device])
    made_for = probe.hardware, probe.versions["tinygrad"], probe.limits.units, definition.target, definition.image
    if earlier and made_for == (
        *(earlier.hardware, earlier.tinygrad, earlier.limits.units),
        *(earlier.definition["target"], earlier.definition["image"]),
    ):
        for kind, winners in found.items():
            winners |= {key: winner for key, winner in getattr(earlier, kind).items() if key not in timed}
    plain = found.pop("plain")
    return DeviceWinners(
        definition=definition.model_dump(mode="json"),
        hardware=probe.hardware,
        compiler=probe.compiler,
        tinygrad=probe.versions["tinygrad"],
        limits=probe.limits,
        plain=plain,
        **{
            kind: {key: w for key, w in winners.items() if key not in plain or w.time_us < plain[key].time_us}
            for kind, winners in found.items()
        },
    )


def _spec(run: Run, paths: Paths) -> str:
    files = (paths.timing(device, workload) for device, workloads in run.sweeps.items() for workload in workloads)
    return hashlib.sha256(b"".join(map(read_stored, files))).hexdigest()[:20]


def gather_winners(out: Path, earlier: Winners | None = None, notes: list[str] | None = None) -> Winners:
    """From a results folder's records. A device that gave no times, such as a simulator, has none."""
    paths = Paths(out)
    run, devices = Run.load(paths.run), dict(earlier.devices if earlier else {})
    for device in run.sweeps:
        devices[device] = _of_device(paths, run, device, devices.get(device), [] if notes is None else notes)
    return Winners(spec=_spec(run, paths), devices={name: each for name, each in devices.items() if each.plain})


def _intact(path: Path) -> Winners | None:
    with suppress(Damaged):
        return Winners.load(path) if path.exists() else None
    return None


def update_winners(out: Path, path: Path) -> list[str]:
    """Adds a run's winners to those that the file holds. Gives notes on those that it leaves out."""
    notes: list[str] = []
    gather_winners(out, _intact(path), notes).save(path)
    return notes


def is_current(run: Run, paths: Paths) -> bool:
    """Whether the winners file has taken in these very timings."""
    timed = all(paths.timing(device, name).exists() for device, names in run.sweeps.items() for name in names)
    return timed and (winners := _intact(paths.winners)) is not None and winners.spec == _spec(run, paths)


def load_winners(path: Path) -> Winners:
    """From a winners file, or from a results folder."""
    if not path.is_dir():
        return Winners.load(path)
    if (paths := Paths(path)).winners.exists():
        return Winners.load(paths.winners)
    if not paths.run.exists():
        raise UserError(f"{path} holds no winners: it should be the `out` folder of a finished `tinysweep run`")
    return gather_winners(path)
