"""Runs the real stages, or the real workflow, on a config in a scratch folder."""

import csv
import os
import subprocess
import sys
import textwrap
from functools import cache
from pathlib import Path

import pytest
import yaml

from tinysweep.bridge.environment import tinygrad_settings
from tinysweep.config.files import load_settings, merged
from tinysweep.core.paths import Paths
from tinysweep.pipeline.direct import Jobs
from tinysweep.pipeline.discovery import discover
from tinysweep.pipeline.experiment import Experiment

CPU = "cpu"
CL = pytest.param("cl", marks=pytest.mark.needs("cl"))
CUDA = pytest.param("cuda", marks=pytest.mark.needs("cuda"))
QUICK = {"devices": ["cpu"], "strategies": [], "timing": {"final_seconds": 0.01}}
PRELUDE = """\
import numpy as np
from tinygrad import Tensor, dtypes

rng = np.random.default_rng(0)
def given(values, dtype="float32"): return Tensor(np.asarray(values, dtype)).realize()
def normal(*shape, dtype="float32"): return given(rng.standard_normal(shape), dtype)
"""
_probes, _patches = {}, []


@cache
def why_missing(device):
    found = discover({device: load_settings([], {}).device_defs[device]})[device]
    return found if isinstance(found, str) else None


@cache
def use_tinygrad_here():
    """For tests that call tinygrad in this process: the CPU, with the wheel's compiler. Gives the target."""
    from tinygrad.helpers import ContextVar

    from tinysweep.bridge.patches import mended
    from tinysweep.bridge.targets import target_of

    device = load_settings([], {}).device_defs["cpu"]
    for name, value in tinygrad_settings(device).items():
        ContextVar._cache[name].value = value if name == "DEV" else int(value)
    if why_missing("cpu"):  # a GPU's tests only schedule here, and tinygrad's CUDA would replace the launcher's context
        ContextVar._cache["DEV"].value = "PYTHON"
    _patches.append(mended(device))
    return target_of(device)


class Lab:
    def __init__(self, folder):
        self.folder, self.paths = folder, Paths(folder / "out")
        self.config = {**QUICK, "out": str(self.paths.out)}

    def write(self, name, text):
        path = self.folder / name
        path.write_text(textwrap.dedent(text))
        return str(path)

    def configure(self, **changes):
        self.config = merged(self.config, changes)
        return self

    def workload(self, body, name="w", **fields):
        """`body` is what build() returns, or a whole module. It may use given() and normal()."""
        text = textwrap.dedent(body) if "def build" in body else f"def build():\n    return {body}\n"
        definition = {"kind": "python", "path": self.write(f"{name}.py", PRELUDE + text), **fields}
        return self.configure(workloads=[name], workload_defs={name: definition})

    def strategy(self, name, **fields):
        return self.configure(strategies=[*self.config["strategies"], name], strategy_defs={name: fields})

    def sources(self, bodies, head="void k(float *out, float *a)", prelude="", name="mine", **fields):
        """A `source` strategy with one candidate for each body. Its config is then CASE=<the body's name>."""
        cases = "".join(f"#if CASE == {key}\n{body}\n#endif\n" for key, body in bodies.items())
        numbers = "".join(f"#define {key} {number + 1}\n" for number, key in enumerate(bodies))
        path = self.write(f"{name}.c", f"{numbers}{prelude}\n{head} {{\n{cases}}}\n")
        return self.strategy(name, kind="source", path=path, entry="k", params={"CASE": list(bodies)}, **fields)

    def plan(self):
        return Experiment(load_settings([], self.config))

    def schedule(self):
        """Probes (once for each device in a test session), builds and schedules the one workload on the one device."""
        self.jobs = jobs = Jobs(load_settings([], self.config))
        self.planned, (self.device, self.name) = jobs.experiment, jobs.names
        if (known := (self.device, self.planned.device(self.device))) not in _probes:
            _probes[known] = jobs.probe()
        _probes[known].save(self.paths.probe(self.device))
        self.scheduled = jobs.schedule()
        return self.scheduled

    def prepared(self):
        """For a run whose first jobs are not what is tested: here they take a fraction of the time."""
        self.schedule()
        return self

    def sweep(self):
        """Runs the jobs up to the sweeps, and gives each strategy's record."""
        self.schedule()
        return {strategy: self.jobs.sweep(strategy) for strategy in self.planned.in_order(self.device, self.name)}

    def rows(self):
        """The last strategy's rows on a workload of one kernel, by config without its CASE=."""
        return {row.config.removeprefix("CASE="): row for row in [*self.sweep().values()][-1].measurements}

    def time(self):
        """After `sweep`."""
        return self.jobs.time()

    def start(self, *arguments, env=None, comment="", **options):
        """`tinysweep run`, in the background."""
        (self.folder / "config.yaml").write_text(comment + yaml.safe_dump(self.config, sort_keys=False))
        command = [sys.executable, "-m", "tinysweep", "run", *map(str, arguments), "--configfile", "config.yaml"]
        paths = [str(Path(__file__).parent.parent / "scripts"), os.environ.get("PYTHONPATH")]
        env = {**os.environ, "PYTHONPATH": os.pathsep.join(filter(None, paths)), **(env or {})}
        output = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        return subprocess.Popen(command, cwd=self.folder, env=env, **output, **options)

    def run(self, *arguments, status=0, **options):
        """`tinysweep run`, to its end. Gives what it printed."""
        process = self.start(*arguments, **options)
        printed = process.communicate()[0]
        assert process.returncode == status, printed
        return printed

    def table(self, name):
        with (self.paths.tables / f"{name}.csv").open(newline="") as file:
            return list(csv.DictReader(file))
