"""What happens as a run starts and ends."""

import os
import shlex
import sys
import threading
import time
from pathlib import Path

from tinysweep.core.errors import UserError
from tinysweep.core.plan import PROMPT
from tinysweep.pipeline.freshness import review, set_aside
from tinysweep.pipeline.interruption import stop_jobs_on_signals
from tinysweep.pipeline.jobs import drawing
from tinysweep.pipeline.stored import listed
from tinysweep.pipeline.workflow import Workflow, plain_errors

MESSAGE = "tinysweep: "  # starts a line of a job's log that the user must not miss


class Handlers:
    def __init__(self, workflow: Workflow) -> None:
        self._workflow, self._paths, self._stopped = workflow, workflow.real_paths, threading.Event()

    def start(self) -> None:
        workflow = self._workflow
        self._jobs, self._started = list(workflow.snakemake.dag.needrun_jobs()), time.time() - 1
        devices = {job.wildcards_dict["device"] for job in self._jobs if "device" in job.wildcards_dict}
        far = sorted(name for name in devices if workflow.settings.device_defs[name].slurm)
        with plain_errors():
            if far and not workflow.on_cluster and "SLURM_JOB_ID" not in os.environ:
                raise UserError(f"the device {far[0]!r} is on a cluster: run with `tinysweep run --slurm`")
        stop_jobs_on_signals(self._stopped)

    def _repeat_messages(self) -> None:
        """They have scrolled away by now, and on a cluster nobody saw them."""
        logs = [Path(log) for job in self._jobs for log in job.log]
        for log in (log for log in logs if log.exists() and log.stat().st_mtime > self._started):
            with log.open(encoding="utf-8", errors="replace") as lines:
                sys.stderr.writelines(line for line in lines if line.startswith(MESSAGE))

    def _summarise(self) -> None:
        from tinysweep.analysis.console import summary_text
        from tinysweep.deploy.plans import is_part

        places = (self._paths.report, self._paths.tables, self._paths.figures, self._paths.ablation)
        print(summary_text(self._paths.out), "", *(f"See {p}" for p in places if p.exists()), sep="\n", flush=True)
        run, out = self._workflow.run, str(self._paths.out)
        # Stored results may be of workloads and devices that the config does not have.
        swept = [(on, name) for on, names in run.sweeps.items() for name in names if not is_part(self._paths, on, name)]
        if len(swept) == 1 and self._paths.weights(*swept[0]).exists():
            device, name = swept[0]
            export = shlex.join(["tinysweep", "export", out, "--workload", name, "--device", device, "-o", name])
            print(f"In Python: tinysweep.load({out!r}, {name!r}, device={device!r})", f"As C: {export}", sep="\n")
            if name + PROMPT in run.sweeps[device]:
                print("As text:", shlex.join(["tinysweep", "generate", out, "--workload", name, "--prompt", "Once"]))

    def _draw_the_rest(self) -> None:
        """Under --keep-going, Snakemake would still leave the good workloads without their tables and winners."""
        dag, paths = self._workflow.snakemake.dag, self._paths
        left = [job for job in self._jobs if not dag.finished(job)]
        failed = {(job.wildcards_dict.get("device"), job.wildcards_dict.get("workload")) for job in left}
        if any(job.name == "tables" for job in left) and (run := listed(self._workflow.run, failed)).sweeps:
            drawing.everything(run, self._workflow.settings.figures, paths)
            self._summarise()

    def succeed(self) -> None:
        for thread in threading.enumerate():
            if isinstance(thread, threading.Timer):  # the scheduler's next look, which the exit would wait for
                thread.cancel()
        for device, experiment in self._workflow.experiments.items():
            for kind, path, key in experiment.records(device, self._paths):
                journal = self._paths.journal(path)
                set_aside(review(kind, path, key) if journal.exists() else None, path, journal, keep=False)
        if "run" in vars(self._workflow) and (self._paths.tables / "summary.csv").exists():
            self._summarise()
        elif self._workflow.experiments:
            print(f"The records are in {self._paths.records}. The target `figures` redraws the tables.")
        self._repeat_messages()

    def fail(self) -> None:
        try:
            if self._workflow.snakemake.execution_settings.keep_going and not self._stopped.is_set():
                self._draw_the_rest()
        except (UserError, OSError) as error:
            print(f"{MESSAGE}{error}", file=sys.stderr)
        self._repeat_messages()
