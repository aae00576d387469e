"""A plan writes a concatenation's parts in place, wherever that is safe."""

import numpy as np
import pytest
from tinygrad import Tensor

import tinysweep
from deploy.test_winners import finish
from families.fusing import given, normal
from harness import CPU, CUDA, use_tinygrad_here
from tinysweep.analysis.tables import write_tables
from tinysweep.bridge.lowering import maths_of
from tinysweep.core.records import Timing
from tinysweep.graph.joins import joined_slots

MODEL = """
inputs = {"x": normal(8, 12)}
def join(*parts): return Tensor.cat(*parts).contiguous()
def build():
    x = inputs["x"]
    a, b, c, d, e = ((x * n).relu().contiguous() for n in range(2, 7))
    inner = join(a, b)  # in place, and itself a part
    outer = join(c, inner)
    shared, with_input = join(a, d), join(x, d)
    odd = join((x[0, :3] + 1).contiguous(), (x[1, :9] + 2).contiguous())
    total = (outer[8:] + shared * with_input + odd).contiguous() + outer[:8].sum()
    return total, join(e, b * 2), inner.sum(0)
"""


def expected(x):
    a, b, c, d, e = (np.maximum(x * n, 0) for n in range(2, 7))
    odd, inner = np.hstack([x[0, :3] + 1, x[1, :9] + 2]), np.vstack([a, b])
    return inner + np.vstack([a, d]) * np.vstack([x, d]) + odd + c.sum(), np.vstack([e, b * 2]), inner.sum(0)


@pytest.mark.parametrize("device", [CPU, CUDA])
def test_only_the_safe_ones_are_left_out(lab, device):
    finish(lab.workload(MODEL).configure(devices=[device]))
    timing, kernels = Timing.load(lab.paths.timing(device, "w")), lab.scheduled.kernels
    assert (sum(bool(kernel.joins) for kernel in kernels), len(timing.joined)) == (5, 2)
    assert timing.tuned.launches == len(kernels) - 2
    model = tinysweep.load(lab.paths.out)
    for x in np.random.default_rng(0).standard_normal((2, 8, 12), np.float32):
        for got, wanted in zip(model(x).values(), expected(x), strict=True):
            np.testing.assert_allclose(got, wanted, rtol=1e-5, atol=1e-4)
    write_tables(lab.paths.out, lab.paths.tables)
    assert (len(lab.table("regions")), len(lab.table("best"))) == (len(kernels) - 2, len(kernels))


@pytest.mark.parametrize(
    ("function", "is_join"),
    [
        (Tensor.cat, True),
        (lambda a, b: a.reshape(2, 16).cat(b.reshape(2, 16).flip(1)), False),
        (lambda a, b: a.cat(b.flip(0)), False),
        (lambda a, b: a.cat(b).relu(), False),
        (lambda a, b: a.cat(b).minimum(1e9), False),
        (lambda a, b: a.cat(b + 1e-30), False),
    ],
)
def test_a_kernel_that_does_more_is_no_join(function, is_join):
    use_tinygrad_here()
    asts = tinysweep.capture(function, normal(4, 8), normal(4, 8)).model.asts
    assert any(joined_slots(maths_of(ast)) for ast in asts) == is_join


def test_masks_are_never_taken_for_one():
    use_tinygrad_here()
    for size in (16, 32, 48):
        masks = (given(np.arange(size) % step == 0) for step in (2, 3))
        [ast] = tinysweep.capture(lambda a, b: a.cat(b.flip(0)), *masks).model.asts
        assert joined_slots(maths_of(ast)) == ()
