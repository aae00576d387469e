"""The DSP's families, in the simulator."""

import numpy as np
import pytest

from families.quantised_layers import PRODUCTS, conv, given
from families.scheduled import check, kernels_of, machine, programs
from tinysweep.kernels import offers
from tinysweep.kernels.dsp.fixed_point import fixed_point
from tinysweep.measure.verify.buffers import load

pytestmark = pytest.mark.needs("dsp_sim")
LAYERS = PRODUCTS | {
    "two panels": conv(150, 170, (3, 3), (1, 1), "su", "int8"),
    "two blocks": conv(170, 170, (5, 6), (3, 3), "su", "int8", groups=170, padding=1),
    "whole block": conv(128, 128, (4, 5), (3, 3), groups=128, stride=2, padding=1),
}


@pytest.mark.parametrize("name", LAYERS)
def test_a_layer_is_right(name, tmp_path):
    assert "extreme" in check(*kernels_of(LAYERS[name]), tmp_path, "dsp", count=1)


@pytest.mark.parametrize("scale", [0.0025510786, 0.050655469, 0.3127, 0.00022217206])
def test_integers_round_just_as_float32_does(scale):
    """The verifier lets a near tie fall either way. The sums here are those ties, and int32's ends."""
    ties = np.rint((np.arange(-140, 140) + 0.5) / scale).astype(np.int32)
    sums = np.concatenate([ties - 1, ties, ties + 1, [2**31 - 1, -(2**31)]]).astype(np.int32)

    def build():
        x, w = given(np.zeros((2, 4), np.uint8)), given(np.ones((4, len(sums)), np.uint8))
        y = (x.int() @ w.int() + given(sums)) * scale
        return [(y.round() + 120).clamp(0, 255).cast("uint8")], {"x": x}

    [kernel], (builder, launcher) = kernels_of(build), machine("dsp")
    [program] = programs(kernel, launcher.limits, 1)
    assert "#define MULTIPLIER" in program.source
    loaded, buffers = load(launcher, program, builder.compile(program, launcher.limits)), []
    for data in kernel.real:
        buffers.append(launcher.allocate(data.nbytes))
        launcher.write(buffers[-1], data.view(np.uint8))
    launcher.batch([*loaded.setup_calls(buffers), *loaded.calls(buffers)]).time()
    wanted = np.clip(np.rint(sums.astype(np.float32) * np.float32(scale)) + 120, 0, 255)
    np.testing.assert_array_equal(launcher.read(buffers[0]).reshape(2, -1), [wanted, wanted])


def test_a_scale_with_many_exact_ties_stays_in_floats():
    assert fixed_point(0.25) is None
    assert fixed_point(float(np.float32(0.0025510786))) is not None


def test_an_epilogue_that_needs_a_library_is_declined():
    def build():
        x, w = given(np.ones((4, 8), np.uint8)), given(np.ones((8, 8), np.int8))
        return [(x.int() @ w.int()).float().sqrt()], {"x": x}

    [kernel] = kernels_of(build)
    offered, reasons = offers(kernel.problem, machine("dsp")[1].limits)
    assert not offered
    assert "hvx_matmul: its epilogue has sqrt" in reasons
