"""Really tuned regions and set-ups, in models that were not tuned, under tinygrad's memory planner."""

import json
import os
import subprocess
import sys

import pytest

import tinysweep
from deploy import random_graphs
from deploy.random_graphs import AFTER, BETWEEN, PAIRS, SHAPE, Graph
from harness import CPU, CUDA, use_tinygrad_here
from tinysweep import kernels
from tinysweep.core.problem import Chain
from tinysweep.core.records import Regions
from tinysweep.core.winners import DeviceWinners, Winner, Winners
from tinysweep.kernels import offers

SEEDS = 0, 1, 2, 8, 9


def few_offers(problem, limits):
    """The first with a set-up, and for a region the first without. A kernel has its default for that."""
    kinds, (offered, reasons) = {}, offers(problem, limits)
    for family, params in offered:
        kinds.setdefault(bool(family.build(problem, limits, params, 16).setup), (family, params))
    return [offer for has_setup, offer in kinds.items() if has_setup or isinstance(problem, Chain)], reasons


def tune(lab, device):
    """Every verified finalist becomes a winner, so that no timing decides what is tested."""
    use_tinygrad_here()
    graphs = [Graph([(pair, between, "")]) for pair in PAIRS for between in ("", "return")[: 1 + (pair == PAIRS[0])]]
    graphs.append(Graph([(PAIRS[2], "", "scaled")]))

    def every(**inputs):
        return [graph(x) for graph, x in zip(graphs, inputs.values(), strict=True)]

    inputs = {f"x{place}": graph.normal(SHAPE) for place, graph in enumerate(graphs)}
    tinysweep.capture(every, **inputs).save(path := lab.folder / "graphs.zip")
    lab.configure(workloads=["w"], workload_defs={"w": {"kind": "jit", "path": str(path)}})
    sweeps = lab.configure(devices=[device], strategies=["library"]).sweep()
    (probe, schedule), kinds = lab.jobs.inputs(), {"plain": {}, "frozen": {}}
    known = (*schedule.kernels, *Regions.load(lab.paths.regions(device, "w")).regions)
    for entry in (entry for sweep in sweeps.values() for entry in sweep.finalists):
        kernel, has_setup = known[entry.measurement.kernel], bool(entry.program.setup)
        parts = tuple(known[place].key for place in getattr(kernel, "kernels", ()))
        names = {"name": kernel.name, "strategy": entry.strategy, "config": entry.measurement.config}
        winner = Winner(**names, time_us=2 - has_setup, program=entry.program, parts=parts, gain_us=len(parts))
        kinds["frozen" if has_setup else "plain"][kernel.key] = winner
    machine = {name: getattr(probe, name) for name in ("definition", "hardware", "compiler", "limits")}
    winners = DeviceWinners(**machine, tinygrad=probe.versions["tinygrad"], **kinds)
    Winners(devices={device: winners}).save(lab.folder / "winners.json")


@pytest.mark.parametrize("device", [CPU, CUDA])
def test_random_graphs_give_tinygrads_own_results(lab, device, monkeypatch):
    monkeypatch.setattr(kernels, "offers", few_offers)
    tune(lab, device)
    stages = [stage for seed in SEEDS for stage in Graph.drawn(seed).stages]
    assert {part for stage in stages for part in stage} == {*PAIRS, *BETWEEN, *AFTER}
    env = {**os.environ, "DEV": device.upper(), "CACHELEVEL": "0", "PYTHONPATH": os.pathsep.join(sys.path)}
    command = [sys.executable, random_graphs.__file__, *map(str, SEEDS)]
    done = subprocess.run(command, env=env, cwd=lab.folder, capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, done.stderr
    used = json.loads(done.stdout)
    # An undisturbed pair is as it was tuned, and every mode schedules it at least twice.
    least = 2 * sum(not between for _, between, _ in stages)
    for jit in (False, True):
        assert used[f"regions {jit=} frozen=False"] >= least
        assert used[f"regions {jit=} frozen=True"] >= least
        assert used[f"set-ups {jit=} frozen=True"] > 0
        assert used[f"set-ups {jit=} frozen=False"] == 0
