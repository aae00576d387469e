"""Copies the records of several results folders into one."""

import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from tinysweep.analysis.results import DeviceResult, Results, load_results
from tinysweep.core.errors import UserError
from tinysweep.core.paths import Paths
from tinysweep.core.records import Run

# These differ from machine to machine, though the workload is the same.
LOCAL_KEYS = ("path", "files", "inputs", "only")


def _labels(folders: Sequence[Path]) -> list[str]:
    """The last part of their paths in which they all differ, or else their places."""
    for names in zip(*(reversed(folder.resolve().parts) for folder in folders), strict=False):
        labels = [re.sub(r"[^A-Za-z0-9_]+", "_", name)[:40] for name in names]
        if len(set(labels)) == len(folders):
            return labels
    return [str(place) for place in range(1, len(folders) + 1)]


def _definitions(folders: Sequence[Path], runs: Sequence[Results]) -> dict[str, dict[str, Any]]:
    """Of the workloads and strategies that were measured. The first folder that has a name speaks for it."""
    workloads, strategies, homes = dict[str, Any](), dict[str, Any](), dict[str, Path]()
    for folder, results in zip(folders, runs, strict=True):
        config = results.run.config
        for workload in (workload for device in results.devices for workload in device.workloads):
            for name in workload.strategies:
                strategies.setdefault(name, config.get("strategy_defs", {}).get(name))
            name = workload.schedule.series or workload.name
            own = config.get("workload_defs", {}).get(name, {})
            first, home = workloads.setdefault(name, own), homes.setdefault(name, folder)
            for key in sorted(first.keys() & own.keys() - {*LOCAL_KEYS, "sizes"}):
                if first[key] != own[key]:
                    raise UserError(
                        f"the workload {name!r} has {key} {first[key]} in {home}, and {own[key]} in {folder}: "
                        "one name must stand for one thing"
                    )
    return {"workload_defs": workloads, "strategy_defs": strategies}


def _copy(device: DeviceResult, name: str, into: Paths) -> None:
    renamed = {"device": name}
    device.probe.model_copy(update=renamed).save(into.probe(name))
    for workload in device.workloads:
        workload.schedule.model_copy(update=renamed).save(into.schedule(name, workload.name))
        workload.timing.model_copy(update=renamed).save(into.timing(name, workload.name))
        if workload.ablation:
            workload.ablation.save(into.ablation_record(name, workload.name))
        for strategy in workload.strategies:
            workload.sweep(strategy).model_copy(update=renamed).save(into.sweep(name, workload.name, strategy))


def merge_records(folders: Sequence[Path], into: Paths) -> Run:
    """A device's name that several folders use gets each folder's name before it."""
    if len({folder.resolve() for folder in folders}) < len(folders):
        raise UserError("a folder is named twice")
    runs = [load_results(folder) for folder in folders]
    definitions = _definitions(folders, runs)
    uses = Counter(device.name for results in runs for device in results.devices)
    sweeps, devices = {}, {}
    for label, results in zip(_labels(folders), runs, strict=True):
        for device in results.devices:
            name = f"{label}-{device.name}" if uses[device.name] > 1 else device.name
            if name in sweeps:
                raise UserError(f"two devices would be called {name!r}: rename one of the folders")
            sweeps[name] = results.run.sweeps[device.name]
            devices[name] = results.run.config.get("device_defs", {}).get(device.name)
            _copy(device, name, into)
    lists = {"workloads": list(definitions["workload_defs"]), "strategies": list(definitions["strategy_defs"])}
    config = runs[0].run.config | lists | definitions | {"devices": list(devices), "device_defs": devices}
    return Run(config=config, sweeps=sweeps)
