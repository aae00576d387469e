"""From settings to jobs: which there are, and each one's spec."""

import json
from collections.abc import Collection
from contextlib import suppress
from typing import NamedTuple

from tinysweep.backend.targets.identity import Identity
from tinysweep.config.settings import Settings
from tinysweep.config.workloads import MatmulDef, WorkloadDef
from tinysweep.errors import UserError
from tinysweep.kernels.family import specialise
from tinysweep.layout import Layout
from tinysweep.pipeline.discovery import discover, why_not_auto
from tinysweep.pipeline.fingerprints import (
    CORE,
    KERNEL_PACKAGES,
    PEER_PACKAGES,
    code_digest,
    digest,
    file_digest,
    local_modules,
    versions,
)
from tinysweep.pipeline.spec import UNSEEN, Spec, machine_of, steady
from tinysweep.records import DEFAULT, Probe, Run

LOCAL_SIZES = "local_sizes"  # the strategy that a `no_locals` device and a thneed file always get


class Sized(NamedTuple):
    definition: WorkloadDef
    series: str | None = None


def expand_sizes(settings: Settings) -> dict[str, Sized]:
    workloads = {}
    for name in settings.workloads:
        definition = settings.workload_defs[name]
        if isinstance(definition, MatmulDef) and definition.sizes:
            for size in definition.sizes:
                if f"{name}_{size}" in settings.workloads:
                    raise UserError(f"workload_defs.{name}.sizes makes {name}_{size}, which is also in `workloads`")
                workloads[f"{name}_{size}"] = Sized(definition.model_copy(update={"sizes": None, "size": size}), name)
        else:
            workloads[name] = Sized(definition)
    return workloads


class Plan:
    def __init__(self, settings: Settings, devices: Collection[str] | None = None, away: Collection[str] = ()) -> None:
        """`devices`, where it is given, stands in for the config's. No other device is looked at, and
        nor is one that is `away` on a cluster."""
        self.settings, self.layout = settings, Layout(settings.out)
        self.workloads = expand_sizes(settings)
        self.identities: dict[str, Identity] = {}
        self.skipped: dict[str, str] = {}
        devices_are_all = devices is None
        auto = devices_are_all and settings.auto_devices
        if devices is None:
            devices = (
                [name for name, device in settings.device_defs.items() if device.auto] if auto else settings.devices
            )
        found = discover({name: settings.device_defs[name] for name in devices if name not in away})
        self._probes: dict[str, Probe] = {}  # of the devices that are away
        for name in devices:
            identity = found.get(name, UNSEEN)
            if name in away:
                self.identities[name] = UNSEEN
                with suppress(UserError):
                    self._probes[name] = Probe.load(self.layout.probe(name))
            elif auto and (reason := why_not_auto(settings.device_defs[name], identity)):
                self.skipped[name] = reason
            elif isinstance(identity, str):
                raise UserError(f"the device {name!r} does not work here: {identity}")
            else:
                self.identities[name] = identity
        if not self.identities:
            raise UserError(
                "no device works here: " + "; ".join(f"{name}: {why}" for name, why in self.skipped.items())
            )
        self.sweeps = {device: self._suited(device) for device in self.identities}
        recorded = [name for name, each in self.workloads.items() if each.definition.RECORDED]
        if recorded and devices_are_all and all(settings.device_defs[name].family != "CL" for name in self.identities):
            raise UserError(
                f"{recorded[0]} is a thneed file, which plays only on OpenCL, and not on {', '.join(self.identities)}: "
                "name an OpenCL device, as in `devices: [cl]`"
            )
        if not any(self.sweeps.values()):
            raise UserError(f"no workload runs on {', '.join(self.identities)}: see the workloads' `only`")

    def _suited(self, device: str) -> dict[str, tuple[str, ...]]:
        target = self.settings.device_defs[device].family
        memory = (self._probes.get(device) or self.identities[device]).limits.memory_bytes
        suited, defs = {}, self.settings.strategy_defs
        for name, (definition, series) in self.workloads.items():
            if not definition.only.allows(device, target) or (definition.RECORDED and target != "CL"):
                continue
            if memory and definition.bytes > memory:
                raise UserError(
                    f"workload_defs.{series or name} needs {definition.bytes / 1e9:,.1f} GB, "
                    f"and {device} has {memory / 1e9:,.1f} GB of memory"
                )
            is_open = (self.settings.device_defs[device].no_locals or definition.RECORDED) and LOCAL_SIZES in defs
            strategies = (*self.settings.strategies, *[LOCAL_SIZES] * is_open)
            rules = {s: defs[s].only for s in strategies if s == DEFAULT or definition.takes(defs[s].kind)}
            suited[name] = tuple(
                strategy
                for strategy, only in rules.items()
                if strategy == DEFAULT or (only.allows(device, target) and only.allows_workload(name, series))
            )
        return suited

    def expected(self, spec: Spec) -> str:
        """What a fresh record of this job holds. A device that is away is taken to be what its probe found."""
        probe = self._probes.get(spec.device)
        return spec.digest_on(machine_of(probe.spec)) if probe else spec.digest

    def probe(self, device: str) -> Spec:
        return Spec(
            out=self.settings.out,
            device=device,
            # How a job gets its node changes no result.
            device_def=self.settings.device_defs[device].model_copy(update={"slurm": None}),
            identity=steady(self.identities[device]),
            depends_on=digest(code_digest(*CORE), json.dumps(versions(KERNEL_PACKAGES))),
        )

    def build(self, device: str, workload: str) -> Spec:
        """It serves the schedule job too."""
        probe, (definition, series) = self.probe(device), self.workloads[workload]
        files = [f for path in definition.user_files for f in (local_modules(path) if path.suffix == ".py" else [path])]
        code = code_digest("workloads/built.py", "workloads/conv2d.py", f"workloads/{definition.kind}.py")
        code += code_digest("playback") if definition.RECORDED else ""
        depends_on = digest(probe.recipe, code, *map(file_digest, files))
        return probe.model_copy(
            update={"workload": workload, "workload_def": definition, "series": series, "depends_on": depends_on}
        )

    def _timed(self, device: str, workload: str, *depends_on: str, **fields: object) -> Spec:
        upstream = digest(self.build(device, workload).recipe, *depends_on)
        fields |= {"workload": workload, "timing": self.settings.timing, "depends_on": upstream}
        return self.probe(device).model_copy(update=fields)

    def sweep(self, device: str, workload: str, strategy: str) -> Spec:
        definition = self.settings.strategy_defs[strategy]
        library = ("kernels",) if definition.kind == "library" else ("strategies/splitting.py",)
        code = code_digest(f"strategies/{definition.kind}.py", f"strategies/{definition.kind}", *library)
        if leader := getattr(definition, "as_long_as", None):
            code += self.sweep(device, workload, leader).recipe
        sources = (specialise(path, {}) for path in definition.user_files)  # with the headers beside them
        return self._timed(device, workload, code, *sources, strategy=strategy, strategy_def=definition)

    def time(self, device: str, workload: str) -> Spec:
        strategies = self.sweeps[device][workload]
        sweeps = (self.sweep(device, workload, strategy).recipe for strategy in strategies)
        peers = code_digest("peers"), json.dumps(versions(PEER_PACKAGES))
        return self._timed(device, workload, *peers, *sweeps, strategies=strategies)

    def run(self) -> Run:
        sweeps = {device: workloads for device, workloads in self.sweeps.items() if workloads}
        timings = (self.time(device, workload).recipe for device in sweeps for workload in sweeps[device])
        config = self.settings.model_dump(mode="json")
        return Run(spec=digest(*timings), config=config, sweeps=sweeps, skipped=self.skipped)
