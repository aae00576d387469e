"""Small seeded models with all that could make a fused region or a packed weight go wrong.

Run as a user's program, in a folder with a winners.json, it holds each against tinygrad's own results.
"""

import itertools
import json
import random
import sys
from collections import Counter
from unittest.mock import patch

import numpy as np
from tinygrad import Tensor, TinyJit
from tinygrad.helpers import NO_MEMORY_PLANNER

import tinysweep
from tinysweep.bridge.patches import compiling
from tinysweep.bridge.substitution.cover import Cover

SHAPE = 1, 8, 4, 8  # every value has it, so that few distinct kernels make many graphs
# Each layer's weight, and what it computes from a value and an earlier one.
LAYERS = {
    "depthwise": ((8, 1, 3, 3), lambda x, w, _: x.conv2d(w, groups=8, padding=1)),
    "pointwise": ((8, 8, 1, 1), lambda x, w, _: x.conv2d(w).relu()),
    "residual": ((8, 8, 1, 1), lambda x, w, earlier: x.conv2d(w) + earlier),
    "linear": ((8, 8), lambda x, w, _: x.linear(w.T).relu()),
    "scaled": ((2, 8, 8), lambda x, w, _: x.linear((w[0] * w[1]).T)),
}
PAIRS = [("depthwise", "pointwise"), ("pointwise", "residual"), ("linear", "linear")]
BETWEEN = ["", "", "hold", "return", "share", "store", "overwrite input", "train"]  # a pair's two layers
AFTER = ["", "scaled", "slice", "count", "noise"]
CHANGE_AT = 3  # a TinyJit runs, captures and replays; then the weights change


class Graph:
    def __init__(self, stages, seed=0):
        self.stages, self._rng, self.kept = stages, np.random.default_rng(seed), []
        self.weights = {}
        self.counter, self.states = Tensor([0.0]).realize(), [self.normal(SHAPE) for _ in stages]
        for place, (pair, _, after) in enumerate(stages):
            for number, name in enumerate(name for name in (*pair, after) if name in LAYERS):
                self.weights[place, number] = self.normal(LAYERS[name][0])

    @classmethod
    def drawn(cls, seed):
        sample = random.Random(seed).sample
        return cls(list(zip(*(sample(each, len(PAIRS)) for each in (PAIRS, BETWEEN, AFTER)), strict=True)), seed)

    def normal(self, shape):
        return Tensor(self._rng.standard_normal(shape, np.float32) / 2).realize()

    def _stage(self, place, x, outputs):
        (pair, between, after), state = self.stages[place], self.states[place]

        def layer(number, name, value):
            return LAYERS[name][1](value, self.weights[place, number], x).contiguous()

        if between == "overwrite input":
            x = state.assign(x + 1)
        if between == "train":
            self.weights[place, 1].assign(self.weights[place, 1] * 0.5)
        middle = layer(0, pair[0], x)
        y = layer(1, pair[1], middle)
        if between == "hold":
            self.kept.append(middle)
        elif between == "return":
            outputs.append(middle)
        elif between == "share":
            y = (y + middle).contiguous()
        elif between == "store":
            outputs.append(state.assign(state + middle))
        if after == "scaled":
            y = layer(2, after, y)
        elif after == "slice":
            y = x.cat(y).contiguous()[1:].contiguous()
        elif after == "count":
            y = (y + self.counter.assign(self.counter + 1)).contiguous()
        elif after == "noise":
            y = (y + Tensor.rand(SHAPE)).contiguous()
        return y

    def __call__(self, x):
        self.kept, outputs = [], []
        for place in range(len(self.stages)):
            x = self._stage(place, x, outputs)
        return [x, *outputs]


def results(seed, jit=False, frozen=False):
    """All that its user can see, after each call. A frozen one stops before its weights change."""
    Tensor.manual_seed(seed)
    graph, seen = Graph.drawn(seed), []
    step = TinyJit(graph.__call__) if jit else graph
    for call in range(CHANGE_AT + (not frozen)):
        for weight in graph.weights.values() if call == CHANGE_AT else ():
            weight.assign(graph.normal(weight.shape)).realize()
        Tensor.realize(*(outputs := step(graph.normal(SHAPE))))
        seen += [each.numpy().copy() for each in (*outputs, *graph.kept, *graph.states, graph.counter)]
    return seen


def check(seeds):
    """Gives how often regions and set-ups were used in each mode."""
    used, choose = Counter(), Cover.steps

    def steps(*arguments, **options):
        chosen = choose(*arguments, **options)
        for step in chosen if path else ():
            used[f"regions {jit=} {frozen=}"] += len(step.places) > 1
            used[f"set-ups {jit=} {frozen=}"] += bool(step.winner.program.setup)
        return chosen

    assert not NO_MEMORY_PLANNER
    for seed in seeds:
        own, stages = results(seed), Graph.drawn(seed).stages
        unswept = [(None, False, False), (None, True, True)] * (seed == 0)
        for path, jit, frozen in [*itertools.product(["winners.json"], (False, True), (False, True)), *unswept]:
            with tinysweep.tuned(path, frozen=frozen), patch.object(Cover, "steps", steps):
                tuned = results(seed, jit, frozen)
            for found, expected in zip(tuned, own, strict=not frozen):
                subject = f"{seed=} {path=} {jit=} {frozen=} {stages}"
                np.testing.assert_allclose(found, expected, rtol=0, atol=1e-4 * abs(expected).max(), err_msg=subject)
    return used


if __name__ == "__main__":
    with compiling():
        print(json.dumps(check(map(int, sys.argv[1:]))))
