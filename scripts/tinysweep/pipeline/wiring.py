"""The plan as Snakemake's rules ask for it: paths, inputs and params, and what happens around a run."""

import os
import re
import shutil
import sys
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from snakemake.io import ancient

from tinysweep.config.files import WORKFLOW, load_settings
from tinysweep.config.section import NAME
from tinysweep.errors import UserError
from tinysweep.layout import Layout
from tinysweep.pipeline import cluster, locks
from tinysweep.pipeline.failures import note_failure
from tinysweep.pipeline.fingerprints import code_digest
from tinysweep.pipeline.plan import Plan
from tinysweep.pipeline.spec import TIMED, Spec
from tinysweep.records import DEFAULT

STATE = Path(".snakemake")
WHOLE_MACHINE = 1000  # of the `machine` resource: timed jobs take all of it, and the others 1
Wildcards = Mapping[str, str]


@contextmanager
def plain_errors(noted_in: Layout | None = None) -> Iterator[None]:
    """Snakemake would wrap any exception, SystemExit included, in a traceback."""
    try:
        yield
    except UserError as error:
        sys.stdout.flush()
        print(f"tinysweep: {error}", file=sys.stderr, flush=True)
        if noted_in:
            note_failure(noted_in, f"tinysweep: {error}")
        os._exit(2)


def _stored_spec(record: Path) -> str | None:
    try:
        with record.open("rb") as file:
            found = re.search(rb'"spec":"(\w*)"', file.read(200))
    except OSError:
        return None
    return found[1].decode() if found else ""


class Wiring:
    name_pattern = NAME.pattern

    def __init__(self, workflow: Any, config: Mapping[str, Any]) -> None:
        self._workflow, is_module = workflow, not workflow.modifier.is_main_snakefile()
        with plain_errors():
            # The files are read again, because Snakemake lets a repeated key pass. A module's are its host's own.
            files = [] if is_module else list(map(Path, workflow.overwrite_configfiles))
            self.settings = load_settings(files, config if is_module else workflow.config_settings.config)
        self.layout = Layout(self.settings.out)
        self._plan: Plan | None = None
        self._plans: dict[str, Plan] = {}
        own = Path("results/published")
        self.published = own if own.is_dir() else WORKFLOW / own
        workflow.global_resources.setdefault("machine", WHOLE_MACHINE)
        os.environ["PATH"] = os.pathsep.join([str(Path(sys.executable).parent), os.environ.get("PATH", "")])
        locks.claim_jobs()
        self._now = STATE / "tinysweep-now"
        if workflow.is_main_process:  # each job on a cluster loads the Snakefile again
            STATE.mkdir(exist_ok=True)
            self._now.write_text(str(time.time_ns()))
            if is_module:  # Snakemake runs none of a module's handlers
                self._drop_finished_journals()
            else:
                locks.clear_dead_locks(STATE)

    @property
    def _on_cluster(self) -> bool:
        """Known only once jobs are planned. A dry run keeps no sign of its executor but `use_threads`."""
        workflow = self._workflow
        rehearsed = workflow.dryrun and workflow.execution_settings.use_threads
        return bool(workflow.remote_exec or workflow.non_local_exec or rehearsed)

    def _new_plan(self, devices: list[str] | None) -> Plan:
        defined = self.settings.device_defs
        away = [name for name, device in defined.items() if device.slurm or self._on_cluster]
        with plain_errors(self.layout if self._workflow.remote_exec else None):
            if devices is None and self.settings.auto_devices:
                devices = [name for name, device in defined.items() if device.slurm and device.auto] or None
                if devices is None and self._on_cluster:
                    raise UserError("`devices: auto` cannot see a cluster: name the devices, or give them `slurm:`")
            return Plan(self.settings, devices, away)

    @property
    def plan(self) -> Plan:
        """Devices are looked for only when a rule asks, so `paper` needs none."""
        if self._plan is None:
            self._plan = self._new_plan(None)
            self._plans = dict.fromkeys(self._plan.sweeps, self._plan) | self._plans
            for device, reason in self._plan.skipped.items():
                print(f"skipping {device}: {reason}", file=sys.stderr)
        return self._plan

    def _plan_for(self, device: str) -> Plan:
        """A target such as `sweep_cl` names its device, whatever the config lists, and needs no other."""
        if device not in self._plans:
            self._plans[device] = self._new_plan([device])
        return self._plans[device]

    def spec(self, stage: str) -> Callable[[Wildcards], str]:
        return lambda wildcards: self._spec(stage, wildcards).text

    def _spec(self, stage: str, wildcards: Wildcards) -> Spec:
        spec: Spec = getattr(self._plan_for(wildcards["device"]), stage)(**wildcards)
        return spec

    def resources(self, stage: str) -> dict[str, Callable[[Wildcards], int | str | None]]:
        """Here a timed job takes the whole `machine`. On a cluster it takes a whole node instead."""

        def resource(name: str) -> Callable[[Wildcards], int | str | None]:
            def value(wildcards: Wildcards) -> int | str | None:
                if name == "machine":
                    return WHOLE_MACHINE if stage in TIMED and not self._on_cluster else 1
                if not self._on_cluster:
                    return 0 if name == "mem_mb" else None  # Snakemake needs a number for it
                return cluster.request(self._plan_for(wildcards["device"]), stage, **wildcards)[name]

            return value

        return {name: resource(name) for name in ("machine", *cluster.RESOURCES)}

    def _unless_fresh(self, record: Path, spec: str) -> Any:
        """Without its own metadata Snakemake would trust any old file, so a stale record gets a newer input."""
        return ancient(str(self._now)) if _stored_spec(record) in (None, spec) else str(self._now)

    def staleness(self, stage: str, record: Callable[..., Path]) -> Callable[[Wildcards], Any]:
        return lambda wildcards: self._unless_fresh(
            record(**wildcards), self._plan_for(wildcards["device"]).expected(self._spec(stage, wildcards))
        )

    def run_staleness(self, wildcards: Wildcards) -> Any:
        return self._unless_fresh(self.layout.run, self.plan.run().spec)

    def run_text(self, wildcards: Wildcards) -> str:
        return self.plan.run().dumps().decode().strip()

    def baseline(self, wildcards: Wildcards) -> list[Path]:
        device, workload, strategy = wildcards["device"], wildcards["workload"], wildcards["strategy"]
        earlier = {DEFAULT, getattr(self.settings.strategy_defs[strategy], "as_long_as", None) or DEFAULT} - {strategy}
        return [self.layout.sweep(device, workload, name) for name in sorted(earlier)]

    def sweeps(self, wildcards: Wildcards) -> list[Path]:
        device, workload = wildcards["device"], wildcards["workload"]
        strategies = self._plan_for(device).sweeps[device][workload]
        return [self.layout.sweep(device, workload, strategy) for strategy in strategies]

    def timings_of(self, device: str) -> Callable[[Wildcards], list[Path]]:
        return lambda _: [self.layout.timing(device, workload) for workload in self._plan_for(device).sweeps[device]]

    def timings(self, wildcards: Wildcards) -> list[Path]:
        return [path for device in self.plan.sweeps for path in self.timings_of(device)(wildcards)]

    def published_records(self, wildcards: Wildcards) -> list[Path]:
        patterns = ("*/run.json", "*/records/**/*.json", "*/records/**/*.json.gz")
        return sorted(path for pattern in patterns for path in self.published.glob(pattern))

    def out(self, wildcards: Wildcards) -> str:
        return str(self.layout.out)

    def style(self, wildcards: Wildcards) -> str:
        return self.settings.figures.model_dump_json()

    def analysis_code(self, wildcards: Wildcards) -> str:
        return code_digest("analysis", "stats.py")

    def _refuse_cluster_jobs_here(self) -> None:
        """Unless this is already a node that SLURM gave."""
        if self._on_cluster or "SLURM_JOB_ID" in os.environ:
            return
        for job in self._workflow.dag.needrun_jobs():
            if (device := job.wildcards_dict.get("device")) and self.settings.device_defs[device].slurm:
                raise UserError(f"the device {device!r} is on a cluster: run with `tinysweep run --slurm`")

    def start(self) -> None:
        with plain_errors():
            self._refuse_cluster_jobs_here()
            locks.hold_results(self.layout.work)
        self.layout.failures.unlink(missing_ok=True)
        shutil.rmtree(self.layout.scratch, ignore_errors=True)  # what a killed run left

    def _drop_finished_journals(self) -> None:
        """A journal outlives its job until here, since a kill just after the job would make Snakemake run it again."""
        for journal in self.layout.journals.rglob("*.jsonl"):
            if self.layout.record_of(journal).exists():
                journal.unlink()

    def finish(self, succeeded: bool) -> None:
        self._drop_finished_journals()
        if not succeeded and self.layout.failures.exists():
            print(self.layout.failures.read_text("utf-8"), file=sys.stderr, end="")
        if succeeded and self._plan and (self.layout.tables / "summary.csv").exists():
            from tinysweep.analysis.console import summary_text

            places = (self.layout.report, self.layout.tables, self.layout.figures)
            print(summary_text(self.layout.out), "", *(f"See {place}" for place in places if place.exists()), sep="\n")
        elif succeeded and self._plans:
            print(f"The records are in {self.layout.records}. The target `figures` redraws the tables.")
