"""What the search expects of tilings that it has not tried: the model's guess, corrected by the times so far.

A Gaussian process holds the model's error, in the time's logarithm. It expects tilings of a like shape to err alike.
"""

from collections.abc import Sequence
from types import ModuleType
from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import Matern

from tinysweep.strategies.search import cpu_model, cpu_trees, gpu_model
from tinysweep.strategies.search.tilings import BLOCKED, LEAD, Floats, Ints, Space

WORST_SURPRISE = 0.7  # one compiler's mishap says little of its neighbours
REACH = 4.0  # in doublings of a factor: how far a surprise is felt
MOST_LESSONS = 200
BUILD_S, OPERATION_S = 0.15, 0.003  # to lower and compile: any kernel, and each operation in it
SLOWER_COMPILERS = {"hexagon": 15}


class Described(NamedTuple):
    guesses: Floats  # logarithms
    features: Floats
    build_s: Floats


def model_of(space: Space) -> ModuleType:
    return gpu_model if space.has_teams else cpu_model


class Belief:
    def __init__(self, spaces: Sequence[Space]) -> None:
        self._spaces, self._model = spaces, model_of(spaces[0])
        self._lessons: list[tuple[float, float, Floats]] = []  # each time, its guess and its features
        self._offset, self.noise = 0.0, float(self._model.NOISE)
        kernel = self._model.DOUBT**2 * Matern(REACH, nu=1.5)
        self._process = GaussianProcessRegressor(kernel, alpha=self.noise**2, optimizer=None)

    def describe(self, which: int, designs: Ints) -> Described:
        space = self._spaces[which]
        terms = self._model.terms(space, designs)
        guesses = np.log(self._model.guess(terms, self._model.WEIGHTS))
        if space.limits.language == "c":
            guesses += cpu_trees.shipped().predict(cpu_trees.traits(space, designs, terms))
        own, team = np.log2(space.own(designs)), np.log2(space.team(designs))
        width, places = len(self._spaces[0].axes), space.outputs + space.sums
        factors = [np.pad(part[:, places], ((0, 0), (0, width)))[:, :width] for part in (own, team)]
        totals = [own[:, space.outputs].sum(1), own[:, space.sums].sum(1), team.sum(1), team[:, space.sums].sum(1)]
        choices = [designs[:, [LEAD]] == np.arange(width), designs[:, BLOCKED:]]
        bases = np.tile(2 * np.eye(len(self._spaces))[which], (len(designs), 1))
        split = 1.5 * (factors[0] > 0)  # compilers treat a split axis quite differently, however little
        features = np.column_stack([*factors, *totals, *choices, split, bases, 3 * guesses])
        reads = sum(space.own(designs)[:, strides > 0].prod(1) for strides in space.strides)
        operation_s = OPERATION_S * SLOWER_COMPILERS.get(space.limits.language, 1)
        return Described(guesses, features, BUILD_S + operation_s * (space.written(designs).sum(1) + reads))

    def learn(self, described: Described, times_us: Floats) -> None:
        """A time is infinite where the candidate failed."""
        self._lessons += zip(np.log(times_us), described.guesses, described.features, strict=True)
        self._lessons = sorted(self._lessons, key=lambda lesson: lesson[0])[:MOST_LESSONS]
        times, guesses, features = map(np.array, zip(*self._lessons, strict=True))
        if np.isfinite(times[0]):
            self._offset = float(np.quantile((times - guesses)[np.isfinite(times)], 0.4))
            self._process.fit(features, np.minimum(times - guesses - self._offset, WORST_SURPRISE))

    def expected(self, described: Described) -> Floats:
        times: Floats = described.guesses + self._offset + self._process.predict(described.features)
        return times

    def imagine(self, described: Described, count: int, boldness: float, rng: Generator) -> Floats:
        """Rows of times that could be true. Taking the best of each makes a turn's proposals differ."""
        errors, covariance = self._process.predict(described.features, return_cov=True)
        root = np.linalg.cholesky(covariance + self.noise**2 * np.eye(len(covariance)))
        errors = errors + boldness * rng.standard_normal((count, len(root))) @ root.T
        times: Floats = described.guesses + self._offset + errors
        return times
