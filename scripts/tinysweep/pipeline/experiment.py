"""From settings to jobs: which there are, what each one is told, and the key that stands for all that."""

import json
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import NamedTuple

from tinysweep.config.settings import Settings
from tinysweep.config.strategies import Budget, SourceDef
from tinysweep.config.workloads import ConvDef, GgufDef, MatmulDef, OnnxDef, TorchDef, WorkloadDef
from tinysweep.core.errors import UserError, installing
from tinysweep.core.paths import Paths
from tinysweep.core.plan import Plan
from tinysweep.core.records import (
    DEFAULT,
    Ablation,
    Peers,
    Probe,
    Record,
    Regions,
    Rounds,
    Run,
    Schedule,
    Sweep,
    Timing,
)
from tinysweep.devices.target import Identity
from tinysweep.kernels.family import specialise
from tinysweep.pipeline import memory
from tinysweep.pipeline.discovery import discover, machine_digest, why_not_auto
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
        for ending, changes in definition.parts.items():
            if name + ending in settings.workloads:
                raise UserError(f"workload_defs.{name} makes {name}{ending}, which is also in `workloads`")
            workloads[name + ending] = Sized(definition.model_copy(update=changes), name)
    return workloads


class Experiment:
    def __init__(self, settings: Settings, devices: Collection[str] | None = None, away: Collection[str] = ()) -> None:
        """`devices`, where it is given, stands in for the config's. No other device is looked at, and
        nor is one that is `away` on a cluster."""
        self.settings, self.workloads = settings, expand_sizes(settings)
        self.identities: dict[str, Identity | None] = {}
        self.skipped: dict[str, str] = {}
        self.uninstalled: dict[str, str] = {}  # the workloads that `all` leaves out, each with the extra that it needs
        devices_are_all = devices is None
        auto = devices_are_all and settings.auto_devices
        if devices is None:
            devices = (
                [name for name, device in settings.device_defs.items() if device.auto] if auto else settings.devices
            )
        found = discover({name: settings.device_defs[name] for name in devices if name not in away})
        for name in devices:
            if (identity := found.get(name)) is None:
                self.identities[name] = None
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
        identity = self.identities[device]
        suited, defs = {}, self.settings.strategy_defs
        for name, (definition, series) in self.workloads.items():
            if not definition.only.allows(device, target) or (definition.RECORDED and target != "CL"):
                continue
            if extra := definition.missing_extra:
                if len(self.settings.workloads) < len(self.settings.workload_defs):
                    raise UserError(f"the workload {name!r} needs {installing([extra])}")
                self.uninstalled[name] = extra
                continue
            if identity and identity.is_gpu and 0 < (size := identity.limits.memory_bytes) < definition.bytes:
                raise UserError(
                    f"workload_defs.{series or name} needs {definition.bytes / 1e9:,.1f} GB, "
                    f"and {device} has {size / 1e9:,.1f} GB of memory"
                )
            if identity:
                limit = memory.limit_mb(self.settings.timing)
                memory.check_fit(f"workload_defs.{series or name}", definition.bytes, limit)
            is_open = (self.settings.device_defs[device].no_locals or definition.RECORDED) and LOCAL_SIZES in defs
            strategies = (*self.settings.strategies, *[LOCAL_SIZES] * is_open)
            rules = {s: defs[s].only for s in strategies if s == DEFAULT or definition.takes(defs[s].kind)}
            suited[name] = tuple(
                strategy
                for strategy, only in rules.items()
                if strategy == DEFAULT or (only.allows(device, target) and only.allows_workload(name, series))
            )
        return suited

    def device(self, device: str) -> str:
        """How a job gets its node changes no result."""
        return self.settings.device_defs[device].model_dump_json(exclude_defaults=True, exclude={"slurm", "auto"})

    def machine(self, device: str) -> str:
        """Nothing, for a device that is away."""
        return machine_digest(identity) if (identity := self.identities[device]) else ""

    def workload(self, workload: str) -> str:
        return self.workloads[workload].definition.model_dump_json(exclude_defaults=True, exclude={"only"})

    def workload_files(self, workload: str) -> list[Path]:
        named = self.workloads[workload].definition.user_files
        return [file for path in named for file in (local_modules(path) if path.suffix == ".py" else [path])]

    def strategy(self, strategy: str) -> str:
        elsewhere = {"only": {"devices", "targets", "workloads"}}
        return self.settings.strategy_defs[strategy].model_dump_json(exclude_defaults=True, exclude=elsewhere)

    def in_order(self, device: str, workload: str) -> list[str]:
        """The strategies, as they run. Under one budget the library goes first, and the others get what it leaves."""
        if self.settings.budget is None:
            return list(self.sweeps[device][workload])
        kinds = {name: self.settings.strategy_defs[name].kind for name in self.sweeps[device][workload]}
        return sorted(kinds, key=lambda name: (name != DEFAULT, kinds[name] != "library"))

    def budget(self, device: str, workload: str, strategy: str, paths: Paths) -> Budget | None:
        if self.settings.budget is None or strategy == DEFAULT:
            return None
        later = self.in_order(device, workload)[::-1].index(strategy)
        return Budget(seconds=self.budget_seconds(workload), later=later, hints=paths.hints(device))

    def budget_seconds(self, workload: str) -> float:
        """0 without a budget. The stretches of a range share one."""
        definition = self.workloads[workload].definition
        sharers = len(definition.stretches) if isinstance(definition, OnnxDef) and definition.ranged else 1
        return (self.settings.budget or 0) / sharers

    def earlier(self, device: str, workload: str, strategy: str) -> list[str]:
        """The strategies whose sweeps this one reads."""
        if self.settings.budget is not None:
            return (order := self.in_order(device, workload))[: order.index(strategy)]
        leader = getattr(self.settings.strategy_defs[strategy], "as_long_as", None)
        return sorted({DEFAULT, leader or DEFAULT} - {strategy})

    def fusing(self, device: str, workload: str) -> list[str]:
        """The strategies that sweep regions of several kernels."""
        if isinstance(self.workloads[workload].definition, MatmulDef | ConvDef):
            return []
        return [name for name in self.sweeps[device][workload] if self.settings.strategy_defs[name].takes_regions]

    def regions(self, device: str, workload: str) -> tuple[bool, list[tuple[int, ...]]]:
        """Whether the library wants them, and those that are named."""
        fusing = [self.settings.strategy_defs[name] for name in self.fusing(device, workload)]
        named = [each.region for each in fusing if isinstance(each, SourceDef) and each.region]
        return len(named) < len(fusing), named

    def timing(self, job: str) -> str:
        return self.settings.timing.model_dump_json(
            include={"timeout_s", "cache", *["final_seconds"] * (job in ("time", "plan", "ablate"))}
        )

    def key(self, job: str, device: str, workload: str = "", strategy: str = "") -> str:
        """A hash of a job's settings, the user's files, and the code that decides its result."""
        parts = [code_digest(*CORE, f"pipeline/jobs/{job}.py"), json.dumps(versions(KERNEL_PACKAGES))]
        if job == "probe":
            parts.append(self.device(device))
        elif job == "build":
            definition = self.workloads[workload].definition
            labels = {"only", "quoted_gflops", "kernels", "rtol"}
            parts += [definition.model_dump_json(exclude=labels), *map(file_digest, self.workload_files(workload))]
            own = "thneed" if definition.RECORDED else f"workloads/{definition.kind}.py"
            parts += [code_digest("workloads/built.py", "workloads/conv2d.py", own), self.device(device)]
            parts += [code_digest("gguf_models", "config/workloads.py")] * isinstance(definition, GgufDef)
            if isinstance(definition, OnnxDef) and definition.ranged:
                parts += [code_digest("workloads/padding.py", "config/workloads.py")]
            if isinstance(definition, TorchDef):
                parts += [code_digest("torch_models", "workloads/onnx.py"), json.dumps(versions(definition.packages))]
        elif job == "schedule":
            chosen = self.workloads[workload].definition.model_dump_json(include={"kernels", "rtol"})
            parts += [chosen, self.key("build", device, workload)]
        elif job == "regions":
            parts += [str(self.regions(device, workload)), code_digest("kernels")]
        elif job == "sweep":
            kind, files = (each := self.settings.strategy_defs[strategy]).kind, each.user_files
            shared = "kernels" if kind == "library" else "strategies/splitting.py"
            parts += [self.strategy(strategy), code_digest(f"strategies/{kind}.py", f"strategies/{kind}", shared)]
            parts += [
                code_digest("pipeline/budgets.py", "pipeline/turns.py"),
                str(self.settings.budget is None or strategy == DEFAULT),
            ]
            parts += [self.timing(job), *(specialise(path, {}) for path in files)]  # with the headers beside them
        else:
            parts += [self.timing(job), code_digest("peers"), json.dumps(versions(PEER_PACKAGES))]
            parts += self.sweeps[device][workload] if job == "time" else ()
            parts += [code_digest("deploy", "pipeline/planner.py")] if job in ("plan", "ablate") else ()
        return digest(*parts)

    def records(self, device: str, paths: Paths) -> Iterator[tuple[type[Record], Path, str]]:
        """Each that the device's jobs write, with its job's key."""
        yield Probe, paths.probe(device), self.key("probe", device)
        for workload, strategies in self.sweeps[device].items():
            yield Schedule, paths.schedule(device, workload), self.key("schedule", device, workload)
            yield Peers, paths.peers(device, workload), self.key("peers", device, workload)
            yield Rounds, paths.rounds(device, workload), self.key("time", device, workload)
            yield Timing, paths.timing(device, workload), self.key("plan", device, workload)
            yield Plan, paths.plan(device, workload), self.key("plan", device, workload)
            yield Ablation, paths.ablation_record(device, workload), self.key("ablate", device, workload)
            if self.fusing(device, workload):
                yield Regions, paths.regions(device, workload), self.key("regions", device, workload)
            for name in strategies:
                yield Sweep, paths.sweep(device, workload, name), self.key("sweep", device, workload, name)

    def run(self) -> Run:
        sweeps = {device: workloads for device, workloads in self.sweeps.items() if workloads}
        return Run(config=self.settings.model_dump(mode="json"), sweeps=sweeps, skipped=self.skipped)
