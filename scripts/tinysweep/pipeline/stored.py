"""What a results folder holds already, found without opening a device."""

from collections.abc import Collection

from tinysweep.config.settings import Settings
from tinysweep.core.errors import UserError
from tinysweep.core.paths import Paths
from tinysweep.core.records import Run
from tinysweep.pipeline.experiment import expand_sizes


def listed(run: Run, without: Collection[object]) -> Run:
    sweeps = {d: {w: s for w, s in each.items() if (d, w) not in without} for d, each in run.sweeps.items()}
    return run.model_copy(update={"sweeps": {device: each for device, each in sweeps.items() if each}})


def stored_run(settings: Settings, paths: Paths) -> Run:
    """The config's workloads that have been timed, however long ago. If there are none, the last run's."""
    last = Run.load(paths.run) if paths.run.exists() else Run(config={}, sweeps={})
    timed = [
        (device, workload)
        for device in (settings.device_defs if settings.auto_devices else settings.devices)
        for workload in expand_sizes(settings)
        if paths.timing(device, workload).exists()
    ]
    newer = [
        each for each in timed if not last.sweeps or paths.timing(*each).stat().st_mtime > paths.run.stat().st_mtime
    ]
    sweeps: dict[str, dict[str, tuple[str, ...]]] = {}
    for device, workload in timed:
        before = () if (device, workload) in newer else last.sweeps.get(device, {}).get(workload, ())
        swept = tuple(name for name in settings.strategies if paths.sweep(device, workload, name).exists())
        sweeps.setdefault(device, {})[workload] = before or swept
    if not sweeps and not last.sweeps:
        raise UserError(f"{paths.out} has no results to draw: run the same command without `figures` to measure them")
    was_listed = not newer and all(workload in last.sweeps.get(device, ()) for device, workload in timed)
    config = last.config if was_listed else settings.model_dump(mode="json")
    return last.model_copy(update={"config": config, "sweeps": sweeps or last.sweeps})
