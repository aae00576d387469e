"""What the Snakefile calls: each rule's inputs, params and resources as functions of its wildcards."""

import json
import os
import re
import shutil
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property
from math import ceil
from pathlib import Path
from typing import IO, Any

from tinysweep.config.files import PACKAGE, WORKFLOW, load_settings
from tinysweep.core.errors import UserError, installing
from tinysweep.core.paths import Paths
from tinysweep.core.records import Run, Sweep
from tinysweep.deploy.winners import is_current
from tinysweep.pipeline import cluster, interruption, locks, memory
from tinysweep.pipeline.experiment import Experiment
from tinysweep.pipeline.fingerprints import code_digest
from tinysweep.pipeline.freshness import review, set_aside
from tinysweep.pipeline.stored import stored_run

WHOLE_MACHINE = 1000  # of the `machine` resource: timed jobs take all of it, and the others their share of the memory
DRAWS = re.compile(r"(?<!sweep_)(figures|paper)$")  # a module may put more before these names
RUNNABLE = ("CPU", "CPU:CLANG", "CUDA")
Wildcards = Mapping[str, str]


@contextmanager
def plain_errors() -> Iterator[None]:
    """Snakemake would wrap any exception, SystemExit included, in a traceback."""
    try:
        yield
    except UserError as error:
        sys.stdout.flush()
        print(f"tinysweep: {error}", file=sys.stderr, flush=True)
        os._exit(2)


def _about(wildcard: str, setting: Callable[[Experiment, str], str]) -> Callable[["Workflow", Wildcards], str]:
    return lambda self, wildcards: setting(self._experiment(wildcards["device"]), wildcards[wildcard])


class Workflow:
    """Devices are looked for only when a rule asks about one, so `figures` and `paper` need none."""

    def __init__(self, snakemake: Any, config: Mapping[str, Any]) -> None:
        self.snakemake, is_module = snakemake, not snakemake.modifier.is_main_snakefile()
        with plain_errors():
            # The files are read again, since Snakemake lets a repeated key pass, and merges two kinds into one.
            files = [] if is_module else list(map(Path, snakemake.overwrite_configfiles))
            self.settings = load_settings(files, config if is_module else snakemake.config_settings.config)
        self.paths = Paths(self.settings.out)
        self.real_paths = Paths(Path(snakemake.modifier.modify_path(str(self.settings.out))))  # with a module's prefix
        own = Path("results/published").absolute()
        self.published = own if own.is_dir() else WORKFLOW / "results/published"
        self.experiments: dict[str, Experiment] = {}
        self._lock: IO[str] | None = None
        snakemake.global_resources.setdefault("machine", WHOLE_MACHINE)
        os.environ["PATH"] = os.pathsep.join([str(Path(sys.executable).parent), os.environ.get("PATH", "")])
        os.environ |= {"TINYSWEEP_WORKFLOW": str(WORKFLOW), "TINYSWEEP_PARENT": str(PACKAGE.parent)}  # for conda
        interruption.claim_jobs()

    @property
    def on_cluster(self) -> bool:
        """Known only once jobs are planned. A dry run keeps no sign of its executor but `use_threads`."""
        snakemake = self.snakemake
        rehearsed = snakemake.dryrun and snakemake.execution_settings.use_threads
        return bool(snakemake.remote_exec or snakemake.non_local_exec or rehearsed)

    def _writes(self) -> bool:
        """Whether this process is about to run jobs. If so, it takes the results folder for itself."""
        snakemake = self.snakemake
        if not snakemake.is_main_process or snakemake.execution_settings is None or snakemake.dryrun:
            return False
        if self._lock is None:
            self._lock = locks.hold_results(self.real_paths.work)
            shutil.rmtree(self.real_paths.scratch, ignore_errors=True)  # what a killed run left
        return True

    def _review(self, experiment: Experiment) -> None:
        """A record that is damaged, or that another config or machine made, is forced, as by `--forcerun`."""
        dag, paths, writes = self.snakemake.dag, self.real_paths, self._writes()
        forced = bool(
            dag.forcerules or self.snakemake.dag_settings.forcerun or self.snakemake.dag_settings.forcetargets
        )
        for device in (device for device in experiment.sweeps if device not in self.experiments):
            for kind, path, key in experiment.records(device, paths):
                record = review(kind, path, key)
                is_short = isinstance(record, Sweep) and (
                    record.budget is not None and record.budget < experiment.budget_seconds(record.workload)
                )
                if path.exists() and (not record or is_short or experiment.machine(device) not in ("", record.machine)):
                    dag.forcefiles.add(str(path))
                if writes:
                    set_aside(record, path, paths.journal(path), keep=not forced)

    def _plan(self, devices: list[str] | None) -> Experiment:
        defined = self.settings.device_defs
        away = [name for name, device in defined.items() if device.slurm or self.on_cluster]
        with plain_errors():
            if devices is None and self.settings.auto_devices:
                devices = [name for name, device in defined.items() if device.slurm and device.auto] or None
                if devices is None and self.on_cluster:
                    raise UserError("`devices: auto` cannot see a cluster: name the devices, or give them `slurm:`")
            experiment = Experiment(self.settings, devices, away)
            if not set(away).isdisjoint(experiment.sweeps):
                os.environ[cluster.ON_A_CLUSTER] = "1"
            if self.snakemake.is_main_process:
                self._review(experiment)
                if absent := experiment.uninstalled:
                    print(f"skipping {', '.join(absent)}: each needs {installing(absent.values())}", file=sys.stderr)
        self.experiments = dict.fromkeys(experiment.sweeps, experiment) | self.experiments
        return experiment

    def _experiment(self, device: str) -> Experiment:
        """A target such as `sweep_cl` names its device, whatever the config lists, and needs no other."""
        return self.experiments.get(device) or self._plan([device])

    @cached_property
    def run(self) -> Run:
        """Which records the tables are made of."""
        dag = self.snakemake.dag
        if not dag.targetfiles and all(DRAWS.search(rule.name) for rule in dag.targetrules):
            # Drawing never measures. As with --allowed-rules, the records become plain files that no rule makes.
            dag.rules -= {rule for rule in dag.rules if "device" in rule.wildcard_names}
            dag.update_output_index()
            with plain_errors():
                run = stored_run(self.settings, self.real_paths)
                self._writes()
                return run
        run = self._plan(None).run()
        for device, reason in run.skipped.items():
            print(f"skipping {device}: {reason}", file=sys.stderr)
        with plain_errors():
            if not is_current(run, self.real_paths):
                dag.forcefiles.add(str(self.real_paths.winners))
        return run

    # Inputs

    def workload_files(self, wildcards: Wildcards) -> list[Path]:
        return self._experiment(wildcards["device"]).workload_files(wildcards["workload"])

    def strategy_files(self, wildcards: Wildcards) -> tuple[Path, ...]:
        return self.settings.strategy_defs[wildcards["strategy"]].user_files

    def earlier_sweeps(self, wildcards: Wildcards) -> list[Path]:
        device, workload, strategy = wildcards["device"], wildcards["workload"], wildcards["strategy"]
        return [
            self.paths.sweep(device, workload, name)
            for name in self._experiment(device).earlier(device, workload, strategy)
        ]

    def sweeps(self, wildcards: Wildcards) -> list[Path]:
        device, workload = wildcards["device"], wildcards["workload"]
        return [self.paths.sweep(device, workload, name) for name in self._experiment(device).sweeps[device][workload]]

    def _if_fused(self, path: Callable[[str, str], Path], wildcards: Wildcards) -> list[Path]:
        """Nothing, for a workload or a strategy that has no use for regions."""
        device, workload = wildcards["device"], wildcards["workload"]
        fusing = self._experiment(device).fusing(device, workload)
        return [path(device, workload)] if fusing and wildcards.get("strategy", fusing[0]) in fusing else []

    def regions(self, wildcards: Wildcards) -> list[Path]:
        return self._if_fused(self.paths.regions, wildcards)

    def region_cases(self, wildcards: Wildcards) -> list[Path]:
        return self._if_fused(self.paths.region_cases, wildcards)

    def timings_of(self, device: str) -> Callable[[Wildcards], list[Path]]:
        return lambda _: [self.paths.timing(device, workload) for workload in self._experiment(device).sweeps[device]]

    def weights(self, wildcards: Wildcards) -> list[Path]:
        return [self.paths.weights(device, name) for device, names in self.run.sweeps.items() for name in names]

    def _with_parts(self, device: str, workload: str) -> list[str]:
        """The workloads that are deployed as one."""
        return [workload + ending for ending in ("", *self._experiment(device).workloads[workload].definition.parts)]

    def _wholes(self, device: str) -> list[str]:
        """The workloads that are no part of another."""
        own = self.run.sweeps[device]
        parts = {part for workload in own for part in self._with_parts(device, workload)[1:]}
        return [workload for workload in own if workload not in parts]

    def plans(self, wildcards: Wildcards) -> list[Path]:
        device = wildcards["device"]
        return [self.paths.plan(device, name) for name in self._with_parts(device, wildcards["workload"])]

    def plan_weights(self, wildcards: Wildcards) -> list[Path]:
        device = wildcards["device"]
        return [self.paths.weights(device, name) for name in self._with_parts(device, wildcards["workload"])]

    def programs(self, wildcards: Wildcards) -> list[Path]:
        """Of every workload on a device that has a runtime."""
        defined = self.settings.device_defs
        return [
            self.paths.program(device, workload)
            for device in self.run.sweeps
            if defined[device].target.upper() in RUNNABLE and not defined[device].compile_only
            for workload in self._wholes(device)
        ]

    def records(self, wildcards: Wildcards) -> list[Path]:
        paths, found = self.paths, []
        for device, workloads in self.run.sweeps.items():
            found.append(paths.probe(device))
            for workload, strategies in workloads.items():
                found += [paths.schedule(device, workload), paths.timing(device, workload)]
                found += [paths.sweep(device, workload, strategy) for strategy in strategies]
        return found

    def ablations(self, wildcards: Wildcards) -> list[Path]:
        timed = (device for device in self.run.sweeps if self.settings.device_defs[device].unit == "time")
        return [self.paths.ablation_record(device, name) for device in timed for name in self.run.sweeps[device]]

    def published_records(self, wildcards: Wildcards) -> list[Path]:
        with plain_errors():
            self._writes()
        patterns = ("*/run.json", "*/records/**/*.json*")
        return sorted(path for pattern in patterns for path in self.published.glob(pattern))

    # Params. Settings are JSON, which is how the commands take them.

    device, machine = _about("device", Experiment.device), _about("device", Experiment.machine)
    workload, strategy = _about("workload", Experiment.workload), _about("strategy", Experiment.strategy)

    def budget(self, wildcards: Wildcards) -> list[str]:
        """Nothing, where strategies keep to their own."""
        budget = self._experiment(wildcards["device"]).budget(**wildcards, paths=self.real_paths)
        return [budget.model_dump_json()] if budget else []

    def series(self, wildcards: Wildcards) -> str:
        return self._experiment(wildcards["device"]).workloads[wildcards["workload"]].series or wildcards["workload"]

    def wanted_regions(self, wildcards: Wildcards) -> str:
        return json.dumps(self._experiment(wildcards["device"]).regions(wildcards["device"], wildcards["workload"]))

    def timing(self, job: str) -> Callable[[Wildcards], str]:
        return lambda wildcards: self._experiment(wildcards["device"]).timing(job)

    def key(self, job: str) -> Callable[[Wildcards], str]:
        return lambda wildcards: self._experiment(wildcards["device"]).key(job, **wildcards)

    def journal(self, wildcards: Wildcards, output: list[str]) -> Path:
        return self.real_paths.journal(Path(output[0]))

    def listing(self, wildcards: Wildcards) -> str:
        return json.dumps(self.run.model_dump(mode="json"))

    def style(self, wildcards: Wildcards) -> str:
        return self.settings.figures.model_dump_json()

    def analysis_code(self, wildcards: Wildcards) -> str:
        return code_digest("analysis", "core/digits.py", "core/stats.py", "core/text.py", "deploy/winners.py")

    def export_code(self, wildcards: Wildcards) -> str:
        return code_digest("deploy", "devices")

    def resources(self, timed: bool) -> dict[str, Any]:
        """Here a timed job takes the whole `machine`. On a cluster it takes a whole node instead."""

        def request(wildcards: Wildcards) -> Mapping[str, int | str | None]:
            experiment, limit = self._experiment(wildcards["device"]), memory.limit_mb(self.settings.timing)
            if self.on_cluster:
                return {"machine": 1, **cluster.request(experiment, self.real_paths, timed, **wildcards)}
            mem_mb = limit if timed else memory.share_mb(experiment.workloads[wildcards["workload"]].definition, limit)
            return {"machine": ceil(WHOLE_MACHINE * mem_mb / limit), "mem_mb": mem_mb}

        def resource(name: str) -> Callable[[Wildcards], int | str | None]:
            return lambda wildcards: request(wildcards).get(name)

        scratch = str(self.real_paths.scratch.absolute())
        return {
            "tmpdir": lambda wildcards: scratch,
            **{name: resource(name) for name in ("machine", *cluster.RESOURCES)},
        }
