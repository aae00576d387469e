"""Fits the weights of the search's model to the results of fit_search.yaml, and prints them."""

import argparse
import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np
from scipy.optimize import least_squares
from scipy.stats import spearmanr

from tinysweep.backend.environment import worker_environment
from tinysweep.candidate import Tiling
from tinysweep.config.devices import DeviceDef
from tinysweep.layout import Layout
from tinysweep.measure.builder import Builder
from tinysweep.measure.verdict import cost
from tinysweep.opts import expand, says_staged
from tinysweep.records import Probe, Schedule, Sweep
from tinysweep.strategies.search.belief import model_of
from tinysweep.strategies.search.tilings import Floats, Space

SCALE_FORGIVEN = 0.85  # of a kernel's mean error: only the order within a kernel matters to the search
STAY = 0.5  # the pull towards the present weights, for those that the data say little about


class Timed(NamedTuple):
    """One kernel's tilings."""

    model: ModuleType
    terms: dict[str, Floats]
    log_us: Floats

    def guesses(self, weights: Any) -> Floats:
        guesses: Floats = np.log(self.model.guess(self.terms, weights))
        return guesses


def timed(layout: Layout, device: str) -> Iterator[Timed]:
    probe, rng = Probe.load(layout.probe(device)), np.random.default_rng(0)
    os.environ.update(worker_environment(definition := DeviceDef(target=probe.target), layout.out))
    builder = Builder(definition, probe.limits)
    for sweep in map(Sweep.load, sorted(layout.records.glob(f"{device}/*/sweeps/search.json"))):
        for kernel in Schedule.load(layout.schedule(device, sweep.workload)).kernels:
            rows = [row for row in sweep.measurements if row.kernel == kernel.index and cost(row) < np.inf]
            if rows and (axes := builder.axes(layout.cases(device, sweep.workload) / str(kernel.index), ())):
                space = Space((), axes, probe.limits)
                plans = [space.read(Tiling(expand([r.config])[0][0], says_staged([r.config])), rng) for r in rows]
                times = [cost(row) for row, plan in zip(rows, plans, strict=True) if len(plan)]
                model = model_of(space)
                yield Timed(model, model.terms(space, np.concatenate(plans)), np.log(times))


def fit(kernels: Sequence[Timed]) -> Any:
    weights = kernels[0].model.Weights
    start = np.log(weights())

    def errors(logs: Floats) -> Floats:
        found = [STAY * (logs - start)]
        for kernel in kernels:
            care = np.exp((kernel.log_us.min() - kernel.log_us) / 2)  # the fast ones matter most
            error = kernel.guesses(weights(*np.exp(logs))) - kernel.log_us
            error -= SCALE_FORGIVEN * np.average(error, weights=care)
            found.append(error * np.maximum(care, 0.3))
        return np.concatenate(found)

    return weights(*np.exp(least_squares(errors, start, loss="soft_l1", f_scale=0.1, max_nfev=40).x))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", type=Path)
    parser.add_argument("device")
    options = parser.parse_args()
    kernels = list(timed(Layout(options.results), options.device))
    fitted = fit(kernels)
    print(*(f"{name}: float = {value:.2g}" for name, value in fitted._asdict().items()), sep="\n")
    for name, weights in (("present", type(fitted)()), ("fitted", fitted)):
        agreement = np.nanmean([spearmanr(kernel.guesses(weights), kernel.log_us)[0] for kernel in kernels])
        print(f"{name} weights: mean rank correlation {agreement:.2f} over {len(kernels)} kernels")


if __name__ == "__main__":
    main()
