"""Each convolution of an ONNX model gets a kernel of its own."""

import numpy as np
from tinygrad import Tensor

from kernels.scheduled import kernels_of
from onnx_models import rng, write_onnx
from tinysweep.bridge.onnx.runner import load_onnx

GRAPH = """(float[1, 4, 8, 8] x) => (float[1, 4, 1, 1] y) {
    stem = Conv <pads = [1, 1, 1, 1]> (x, w)
    active = Relu(stem)
    pooled = MaxPool <kernel_shape = [3, 3], pads = [1, 1, 1, 1], strides = [2, 2]> (active)
    branch = Conv <pads = [1, 1, 1, 1]> (pooled, w)
    shortcut = Conv <pads = [1, 1, 1, 1]> (pooled, v)
    sum = Add(branch, shortcut)
    y = GlobalAveragePool(sum)
}"""


def test_no_convolution_is_fused_with_a_pooling_or_with_another(tmp_path):
    path = write_onnx(
        tmp_path / "m.onnx", GRAPH, {name: rng.standard_normal((4, 4, 3, 3), np.float32) for name in "wv"}
    )

    def build():
        x = Tensor(rng.standard_normal((1, 4, 8, 8), np.float32)).realize()
        return list(load_onnx(path)({"x": x}).values()), {"x": x}

    assert [kernel.problem.kind for kernel in kernels_of(build)] == ["conv", "scatter", "conv", "conv", "rows"]
