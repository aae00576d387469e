"""Fits the search's models to the results of fit_search.yaml: prints their weights, and grows the CPU's trees."""

import argparse
import json
import os
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import takewhile
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np
from scipy.optimize import least_squares
from scipy.stats import spearmanr
from sklearn.ensemble import GradientBoostingRegressor

from tinysweep.bridge.environment import worker_environment
from tinysweep.config.devices import DeviceDef
from tinysweep.core.candidate import Tiling
from tinysweep.core.opts import Opts, expand, says_staged
from tinysweep.core.paths import Paths
from tinysweep.core.records import Measurement, Probe, Schedule, Sweep
from tinysweep.measure.timing.verdict import cost
from tinysweep.measure.workers.builder import Builder
from tinysweep.strategies.search import cpu_trees
from tinysweep.strategies.search.belief import model_of
from tinysweep.strategies.search.tilings import Floats, Space

SCALE_FORGIVEN = 0.85  # of a kernel's mean error: only the order within a kernel matters to the search
STAY = 0.5  # the pull towards the present weights, for those that the data say little about
TREES, DEPTH, RATE = 160, 5, 0.07
FOLDS, PICKS = 5, 4


class Timed(NamedTuple):
    """One kernel's tilings in one sweep."""

    key: str
    model: ModuleType
    terms: dict[str, Floats]
    traits: Floats
    log_us: Floats

    @property
    def care(self) -> Floats:
        """The fast ones matter most."""
        care: Floats = np.exp((self.log_us.min() - self.log_us) / 2)
        return care

    def guesses(self, weights: Any = None) -> Floats:
        guesses: Floats = np.log(self.model.guess(self.terms, weights or self.model.WEIGHTS))
        return guesses


def _timed(key: str, rows: Sequence[Measurement], builder: Builder, case: Path, probe: Probe) -> Iterator[Timed]:
    by_base: dict[Opts, list[tuple[Tiling, float]]] = defaultdict(list)
    for row in rows:
        tiling = Tiling(opts := expand([row.config])[0][0], says_staged([row.config]))
        by_base[tuple(takewhile(lambda opt: opt.op in ("TC", "PADTO"), opts))].append((tiling, cost(row)))
    parts, rng = [], np.random.default_rng(0)
    for base, tried in by_base.items():
        space = Space(base, builder.axes(case, base) or (), probe.limits)
        read = [space.read(tiling, rng) for tiling, _ in tried]
        times = [time_us for (_, time_us), design in zip(tried, read, strict=True) if len(design)]
        model, designs = model_of(space), np.concatenate(read)
        terms = model.terms(space, designs)
        traits = designs[:, :0] if space.has_teams else cpu_trees.traits(space, designs, terms)
        parts.append((terms, traits, np.log(times)))
    if parts:
        all_terms, all_traits, logs = zip(*parts, strict=True)
        joined = {name: np.concatenate([each[name] for each in all_terms]) for name in terms}
        yield Timed(key, model, joined, np.concatenate(all_traits), np.concatenate(logs))


def timed(paths: Paths, device: str) -> Iterator[Timed]:
    probe = Probe.load(paths.probe(device))
    os.environ.update(worker_environment(definition := DeviceDef(target=probe.target), paths.out))
    builder = Builder(definition, probe.limits)
    for sweep in map(Sweep.load, sorted(paths.records.glob(f"{device}/*/sweeps/*.json"))):
        for kernel in Schedule.load(paths.schedule(device, sweep.workload)).kernels * (sweep.kind == "search"):
            rows = [row for row in sweep.measurements if row.kernel == kernel.index and cost(row) < np.inf]
            yield from _timed(kernel.key, rows, builder, paths.cases(device, sweep.workload) / str(kernel.index), probe)


def fit_weights(kernels: Sequence[Timed]) -> Any:
    weights = type(kernels[0].model.WEIGHTS)
    start = np.log(weights())

    def errors(logs: Floats) -> Floats:
        found = [STAY * (logs - start)]
        for kernel in kernels:
            error = kernel.guesses(weights(*np.exp(logs))) - kernel.log_us
            error -= SCALE_FORGIVEN * np.average(error, weights=kernel.care)
            found.append(error * np.maximum(kernel.care, 0.3))
        return np.concatenate(found)

    return weights(*np.exp(least_squares(errors, start, loss="soft_l1", f_scale=0.1, max_nfev=40).x))


def grow(kernels: Sequence[Timed]) -> cpu_trees.Trees:
    """On the present weights. Each sweep has a level of its own, which the second pass knows better."""
    traits, care = np.concatenate([k.traits for k in kernels]), np.concatenate([k.care for k in kernels])
    errors = [kernel.log_us - kernel.guesses() for kernel in kernels]
    explained = [0 * error for error in errors]
    for _ in range(2):
        levels = (np.average(e - x, weights=k.care) for e, x, k in zip(errors, explained, kernels, strict=True))
        shape = {"n_estimators": TREES, "max_depth": DEPTH, "learning_rate": RATE, "min_samples_leaf": 6}
        forest = GradientBoostingRegressor(init="zero", subsample=0.7, max_features=0.25, random_state=0, **shape)
        forest.fit(traits, np.concatenate([e - level for e, level in zip(errors, levels, strict=True)]), care)
        explained = [forest.predict(kernel.traits) for kernel in kernels]
    return cpu_trees.Trees.of(forest)


def report(name: str, kernels: Sequence[Timed], guesses: Sequence[Floats]) -> None:
    pairs = [(guess, kernel.log_us) for guess, kernel in zip(guesses, kernels, strict=True)]
    agreement = np.nanmean([spearmanr(*pair)[0] for pair in pairs])
    loss = np.exp(np.mean([times[np.argsort(guess)[:PICKS]].min() - times.min() for guess, times in pairs]))
    print(f"{name}: rank correlation {agreement:.2f}; the best of its first {PICKS} takes {loss:.3f}× the least time")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("device")
    parser.add_argument("results", type=Path, nargs="+")
    parser.add_argument("--trees", type=Path, help=f"write the CPU's there; the search reads {cpu_trees.FILE.name}")
    options = parser.parse_args()
    kernels = [kernel for folder in options.results for kernel in timed(Paths(folder), options.device)]
    keys, fitted = list(dict.fromkeys(kernel.key for kernel in kernels)), fit_weights(kernels)
    print(*(f"{name}: float = {value:.2g}" for name, value in fitted._asdict().items()), sep="\n")
    print(f"{sum(len(kernel.log_us) for kernel in kernels)} timings of {len(keys)} kernels")
    report("present weights", kernels, [kernel.guesses() for kernel in kernels])
    report("fitted weights", kernels, [kernel.guesses(fitted) for kernel in kernels])
    if options.trees:
        folds = [grow([k for k in kernels if keys.index(k.key) % FOLDS != fold]) for fold in range(FOLDS)]
        unseen = [k.guesses() + folds[keys.index(k.key) % FOLDS].predict(k.traits) for k in kernels]
        report("present weights, and trees that never saw the kernel", kernels, unseen)
        arrays = {name: rows.tolist() for name, rows in grow(kernels)._asdict().items()}
        options.trees.write_text(json.dumps(arrays, separators=(",", ":")) + "\n")


if __name__ == "__main__":
    main()
