"""What `tinysweep run` shows in place of Snakemake's job dumps, which still go to `.snakemake/log/`.

Snakemake finds a logger by its package's name, and imports it for every workflow. So this imports no tinysweep.
"""

import logging
import shutil
import sys
import threading
import time
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from snakemake_interface_logger_plugins.base import LogHandlerBase

MESSAGE, PROGRESS = "tinysweep: ", "... "  # how a job's log starts such lines
CLEAR = "\x1b[K"  # to the end of the line
REDRAW_S, PLAIN_LINE_S = 1, 3
# Snakemake's ways to say that a job has failed, which the job's own message explains.
ECHOES = ("Exiting because a job", "At least one job did not", "RuleException:", "WorkflowError:\nAt least one job")


@dataclass
class Job:
    stage: str
    logs: list[Path]
    started: float = field(default_factory=time.time)

    def lines(self) -> list[str]:
        """Of its logs, unless they are an earlier run's."""
        with suppress(OSError):
            fresh = (log for log in self.logs if log.stat().st_mtime >= self.started)
            return [line for log in fresh for line in log.read_text("utf-8", "replace").splitlines()]
        return []


class LogHandler(LogHandlerBase):
    writes_to_stream = has_filter = has_formatter = True
    writes_to_file = needs_rulegraph = False

    def __post_init__(self) -> None:
        self._jobs: dict[int, Job] = {}
        self._is_terminal, self._shown, self._count = sys.stderr.isatty(), time.time(), 0
        threading.Thread(target=self._keep_showing, daemon=True).start()

    def _say(self, line: str) -> None:
        print(f"{CLEAR * self._is_terminal}{line}", file=sys.stderr, flush=True)
        self._shown = time.time()

    def _keep_showing(self) -> None:
        while True:
            time.sleep(REDRAW_S)
            if not (jobs := list(self._jobs.values())):
                continue
            job, others = jobs[0], f"{len(jobs) - 1} more running" * (len(jobs) > 1)
            latest = [line.removeprefix(PROGRESS) for line in job.lines() if line.startswith(PROGRESS)][-1:]
            parts = f"{time.time() - job.started:.0f} s", *latest, others
            line = f"  {job.stage}: {', '.join(filter(None, parts))}"
            if self._is_terminal:
                print(CLEAR + line[: shutil.get_terminal_size().columns - 1], end="\r", file=sys.stderr, flush=True)
            elif time.time() - self._shown >= PLAIN_LINE_S:
                self._say(line)

    def emit(self, record: logging.LogRecord) -> None:
        fields = vars(record)
        match fields.get("event"):
            case "job_info" if fields["output"]:
                stage = fields["rule_msg"] or f"Running {fields['rule_name']}"
                self._jobs[fields["jobid"]] = Job(stage, list(map(Path, fields["log"])))
                self._say(stage)
            case "job_finished":
                self._jobs.pop(fields["job_id"], None)
                print(CLEAR * self._is_terminal, end="", file=sys.stderr, flush=True)
            case "job_error":
                job = self._jobs.pop(fields["jobid"], None)
                if job and not any(line.startswith(MESSAGE) for line in job.lines()):
                    self._say(f"{MESSAGE}{job.stage} failed: see above, and .snakemake/log/")
            case _:
                text = record.getMessage()
                if text.startswith("Nothing to be done") or (
                    record.levelno >= logging.WARNING and not text.startswith(ECHOES)
                ):
                    self._say(text)
