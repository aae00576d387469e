"""`tinysweep.tuned()` with no sweep."""

import os
import subprocess
import sys

import numpy as np
import pytest
from tinygrad import Tensor, TinyJit

import tinysweep
from harness import CPU, CUDA, use_tinygrad_here
from tinysweep.bridge.substitution import calls, first_choices

rng = np.random.default_rng(0)
LAYER = """
rng = np.random.default_rng(0)
def normal(*shape): return Tensor(rng.standard_normal(shape, np.float32)).cast("float16").realize()
def layer(x):
    q, k, v = ((x @ w).contiguous() / 12).reshape(1, 128, 3, 2, 64).permute(2, 0, 3, 1, 4)
    return q.scaled_dot_product_attention(k, v).contiguous().layernorm()

with tinysweep.compiling():
    w, xs = normal(128, 384), [normal(128, 128) for _ in range(4)]
    wanted = [layer(x).numpy() for x in xs]
with tinysweep.tuned(frozen=True) as applied:
    step = TinyJit(layer)
    for x, expected in zip(xs, wanted):
        np.testing.assert_allclose(step(x).numpy(), expected, atol=3e-2)
assert applied.hits > 10 and not applied.missed, applied.missed
"""


@pytest.fixture(autouse=True)
def _fresh(tmp_path, monkeypatch):
    use_tinygrad_here()
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    first_choices.first_choices.cache_clear()
    yield
    first_choices.first_choices.cache_clear()


def normal(*shape):
    with tinysweep.compiling():
        return Tensor(rng.standard_normal(shape, np.float32)).realize()


def test_a_transformer_layer_needs_no_sweep_and_packs_its_weights_only_under_a_frozen_jit():
    w = normal(32, 96)

    def layer(x):
        q, k, v = ((x @ w).contiguous() / 6).reshape(1, 24, 3, 2, 16).permute(2, 0, 3, 1, 4)
        return q.scaled_dot_product_attention(k, v).contiguous().layernorm()

    xs = [normal(24, 32) for _ in range(4)]
    with tinysweep.compiling():
        wanted = [layer(x).numpy() for x in xs]
    with tinysweep.tuned(frozen=True) as applied:
        step = TinyJit(layer)
        for x, expected in zip(xs, wanted, strict=True):
            np.testing.assert_allclose(step(x).numpy(), expected, rtol=1e-4, atol=1e-4)
    assert (applied.device, applied.missed) == ("cpu", [])
    assert applied.hits > 10


@pytest.mark.parametrize("device", [CPU, CUDA])
def test_a_layer_in_float16_needs_no_sweep(device):
    imports = "import sys, numpy as np, tinysweep; from tinygrad import Tensor, TinyJit"
    env = {**os.environ, "DEV": device.upper(), "PYTHONPATH": os.pathsep.join(sys.path)}
    command = [sys.executable, "-c", imports + LAYER]
    done = subprocess.run(command, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def test_a_right_choice_is_not_refused_for_dividing_by_its_input():
    with tinysweep.compiling():
        a, b, sums = (normal(*shape).half().realize() for shape in ((256, 128), (128, 64), (256, 1)))
    with tinysweep.tuned() as applied:
        ((a.exp() / sums * b[:, 0]) @ (b / 12)).realize()
    assert (applied.hits, applied.missed) == (1, [])


def test_a_wrong_first_choice_never_runs_and_a_verdict_is_reached_once(monkeypatch):
    a, b, trials = normal(24, 40), normal(40, 48), []
    real_choices, real_trial = first_choices.choices, calls.fault_of

    def without_epilogue(problems, limits):
        return real_choices([each.model_copy(update={"epilogue": ()}) for each in problems], limits)

    monkeypatch.setattr(first_choices, "choices", without_epilogue)
    monkeypatch.setattr(calls, "fault_of", lambda *given: trials.append(1) or real_trial(*given))
    for _ in range(2):
        first_choices.first_choices.cache_clear()  # as in another process
        with tinysweep.tuned() as applied:
            right, clipped = (a @ b).numpy(), (a @ b).relu().numpy()
        np.testing.assert_allclose(right, a.numpy() @ b.numpy(), atol=1e-4)
        np.testing.assert_allclose(clipped, right.clip(0), atol=1e-4)
        assert (applied.hits, len(trials)) == (1, 2)
        assert ["disagreed" in miss.cause for miss in applied.missed] == [True]


def test_a_device_without_a_library_is_refused():
    with pytest.raises(tinysweep.UserError, match="serves the CPU and CUDA"), tinysweep.tuned(device="metal"):
        pass
