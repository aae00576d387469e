"""A model with one variable is tuned once, and is right at every value: loaded, and under `tuned`."""

import os
import subprocess
import sys

import numpy as np
import pytest

import tinysweep
from deploy.test_winners import finish
from harness import CL, CPU, CUDA
from tinysweep.core.errors import UserError

MODEL = """
from tinygrad import Variable
def attend(query, keys, values, length):
    return query.scaled_dot_product_attention(keys[:, :length], values[:, :length]).contiguous() + 1
inputs = {"query": normal(2, 1, 16), "keys": normal(2, 80, 16), "values": normal(2, 80, 16)}
def build(): return attend(*inputs.values(), Variable("length", 1, 80).bind(37))
def expected(length):
    query, keys, values = (each.numpy().astype(float)[:, :length] for each in inputs.values())
    weights = np.exp(query @ keys.swapaxes(1, 2) / 4)
    return weights / weights.sum(2, keepdims=True) @ values + 1
"""
USER = """
import numpy as np, tinysweep
from tinygrad import TinyJit, Variable

with tinysweep.tuned("out") as applied:
    from w import attend, expected, inputs
    step = TinyJit(attend)
    for function in (attend, step):
        for length in (37, 1, 80, 16, 17, 79):
            found = function(*inputs.values(), Variable("length", 1, 80).bind(length)).numpy()
            np.testing.assert_allclose(found, expected(length), atol=1e-5)
    assert applied.hits and not applied.misses, applied
    found = attend(*inputs.values(), Variable("length", 1, 60).bind(9)).numpy()
    np.testing.assert_allclose(found, expected(9), atol=1e-5)
    assert applied.misses
    given, wanted = {name: each.numpy() for name, each in inputs.items()}, [expected(n) for n in range(1, 81)]
    np.savez("given.npz", **given), np.save("wanted.npy", wanted)
"""


@pytest.mark.parametrize("device", [CPU, CL, CUDA])
def test_one_sweep_serves_the_whole_range(lab, device):
    finish(lab.workload(MODEL).configure(devices=[device]).strategy("library", kind="library", seconds=0.01))
    env = {**os.environ, "DEV": device.upper(), "CACHELEVEL": "0", "PYTHONPATH": os.pathsep.join(sys.path)}
    done = subprocess.run([sys.executable, "-c", USER], env=env, cwd=lab.folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    if device != "cl":
        model, given = tinysweep.load(lab.paths.out), dict(np.load(lab.folder / "given.npz"))
        for length, wanted in enumerate(np.load(lab.folder / "wanted.npy"), 1):
            np.testing.assert_allclose(*model(**given, length=length).values(), wanted, atol=1e-5)
        with pytest.raises(UserError, match="'length' is 0, and was tuned for 1 to 80"):
            model(**given, length=0)
