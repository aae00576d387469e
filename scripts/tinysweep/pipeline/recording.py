"""`tinysweep thneed save`: builds a workload and finds its winners, for thneed to record."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from tinysweep.config.files import load_settings
from tinysweep.config.model_files import model_workload
from tinysweep.config.settings import Settings
from tinysweep.config.workloads import ThneedDef
from tinysweep.core.errors import UserError
from tinysweep.core.paths import Paths
from tinysweep.core.program import Program
from tinysweep.core.records import Region, Run, Schedule, Timing
from tinysweep.deploy.winners import deployable
from tinysweep.pipeline.direct import scheduled
from tinysweep.pipeline.jobs.device import in_clean_process
from tinysweep.pipeline.memory import limit_mb
from tinysweep.thneed.saving import Saving, save_regrouped


def _device(settings: Settings, wanted: str | None) -> str:
    opencl = [name for name, device in settings.device_defs.items() if device.family == "CL"]
    if wanted is None:
        return next((name for name in settings.devices if name in opencl), "cl")
    if (name := settings.devices[0]) not in opencl:
        raise UserError(
            f"a thneed file records OpenCL, and {wanted!r} is not an OpenCL device: {', '.join(opencl)} are"
        )
    return name


def _winners(paths: Paths, device: str, workload: str) -> dict[str, Program]:
    """By the key of the kernel's mathematics, so that a winner never stands in for a kernel that has changed.

    A recording has one program for each kernel, and no set-up.
    """
    if not paths.timing(device, workload).exists():
        return {}
    schedule, timing = Schedule.load(paths.schedule(device, workload)), Timing.load(paths.timing(device, workload))
    plain = deployable(schedule, timing, "plain")
    return {kernel.key: entry.program for kernel, entry, _ in plain if not isinstance(kernel, Region)}


def _settings(workload: str, files: Sequence[Path], changes: Mapping[str, object]) -> Settings:
    """A model's file has the shapes and inputs that `tinysweep run` was given for it, if the results tell."""
    if not (named := model_workload(workload)):
        return load_settings(files, {**changes, "workloads": [workload]})
    name, definition = named
    changes = {**changes, "workloads": [name]}
    settings = load_settings(files, {**changes, "workload_defs": {name: definition}})
    run = Paths(settings.out).run
    swept = Run.load(run).config["workload_defs"] if run.exists() else {}
    name = next((each for each in (name, *swept) if swept.get(each, {}).get("path") == definition["path"]), "")
    return (
        load_settings(files, {**changes, "workloads": [name], "workload_defs": {name: swept[name]}})
        if name
        else settings
    )


def save_workload(
    workload: str, output: Path, device: str | None, files: Sequence[Path], out: Path | str | None, with_winners: bool
) -> list[str]:
    changes = {"strategies": [], "devices": device and [device], "out": out and str(out)}
    settings = _settings(workload, files, {key: value for key, value in changes.items() if value is not None})
    device = _device(settings, device)
    with scheduled(settings.model_copy(update={"devices": (device,)})) as jobs:
        winners = _winners(Paths(settings.out), device, jobs.workload) if with_winners else {}
        definition = settings.device_defs[device]
        try:
            if isinstance(jobs.definition, ThneedDef):
                return save_regrouped(jobs.definition, definition, jobs.files()[0], winners, output)
            saving = Saving(winners, output, definition, jobs.inputs()[0].limits, *jobs.files())
            notes: list[str] = in_clean_process(definition, limit_mb(settings.timing), saving.run)
        except UserError as error:
            raise UserError(f"{workload} cannot be saved: {error}") from None
    return notes
