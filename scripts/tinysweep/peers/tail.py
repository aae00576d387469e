"""Reads an epilogue as the operations that libraries have: add, multiply and named activations."""

from collections.abc import Callable, Sequence
from math import erf, sqrt

import numpy as np

from tinysweep.core.dtypes import ROUNDINGS
from tinysweep.core.problem import Step
from tinysweep.graph.bounded import Array


class Unsuited(Exception):
    """The library, or this method of it, cannot do the job."""


def _sigmoid(x: Array) -> Array:
    return np.asarray(1 / (1 + np.exp(-x)))


ACTIVATIONS: dict[str, Callable[[Array], Array]] = {
    "relu": lambda x: np.maximum(x, 0),
    "relu6": lambda x: np.clip(x, 0, 6),
    "sigmoid": _sigmoid,
    "tanh": np.tanh,
    "silu": lambda x: x * _sigmoid(x),
    "hardswish": lambda x: x * np.clip(x + 3, 0, 6) / 6,
    "gelu": lambda x: x * (1 + np.vectorize(erf)(x / sqrt(2))) / 2,
    "gelu_tanh": lambda x: x * (1 + np.tanh(sqrt(2 / np.pi) * (x + 0.044715 * x**3))) / 2,
}
STEPS: dict[str, Callable[..., Array]] = {
    "add": np.add,
    "mul": np.multiply,
    "max": np.maximum,
    "reciprocal": np.reciprocal,
    "exp2": np.exp2,
    "log2": np.log2,
    "sqrt": np.sqrt,
    "gelu": ACTIVATIONS["gelu"],
    "less": np.less,
    "unequal": np.not_equal,
    "not": np.logical_not,
    "and": np.logical_and,
    "or": np.logical_or,
    "where": np.where,
}
PROBES = np.concatenate([np.linspace(-9, 9, 181), [-40, 40]])
# ("add" or "mul", an extra's number or a constant), or (an activation, None)
Operation = tuple[str, int | float | None]


def _activation(steps: Sequence[Step], start: int, argument: str) -> tuple[str, int]:
    """The longest run of steps that is a known function of `argument` alone. They are known by their values."""
    values: dict[str, Array] = {argument: PROBES}
    found = None
    for place, step in enumerate(steps[start:], start):
        if any(isinstance(arg, str) and arg not in values for arg in step.args):
            break
        with np.errstate(all="ignore"):
            value = values[f"t{place}"] = STEPS[step.op](*(values[a] if isinstance(a, str) else a for a in step.args))
        for name, function in ACTIVATIONS.items():
            if np.allclose(value, function(PROBES), rtol=1e-5, atol=1e-5):
                found = name, place
    if found is None:
        raise Unsuited("no library has its activation")
    return found


def _unrounded(steps: Sequence[Step]) -> list[Step]:
    """A library rounds where it likes, and is held to the same reference as our kernels."""
    kept: list[Step] = []
    names: dict[str | float, str | float] = {}
    for place, step in enumerate(steps):
        args = tuple(names.get(arg, arg) for arg in step.args)
        names[f"t{place}"] = args[0] if step.op in ROUNDINGS else f"t{len(kept)}"
        if step.op not in ROUNDINGS:
            kept.append(Step(op=step.op, args=args))
    return kept


def read_tail(steps: Sequence[Step]) -> list[Operation]:
    steps = _unrounded(steps)
    operations: list[Operation] = []
    current, place = "acc", 0
    while place < len(steps):
        step = steps[place]
        others = [arg for arg in step.args if arg != current]
        reused = any(current in later.args for later in steps[place + 1 :])
        try:
            name, place = _activation(steps, place, current)
            operations.append((name, None))
        except Unsuited:
            if step.op not in ("add", "mul") or len(others) != 1 or reused or str(others[0]).startswith(("t", "acc")):
                raise
            operations.append((step.op, int(others[0][1:]) if isinstance(others[0], str) else others[0]))
        current, place = f"t{place}", place + 1
    return operations
