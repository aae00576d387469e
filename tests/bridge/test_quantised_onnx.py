"""ONNX's three quantised forms keep their bytes, reach the integer problems, and give what ONNX Runtime gives."""

from functools import partial

import numpy as np
import onnxruntime
import pytest
from tinygrad import Tensor

from families.scheduled import kernels_of
from harness import use_tinygrad_here
from onnx_models import rng, write_onnx
from tinysweep.bridge.onnx.runner import load_onnx

QLINEAR = """(float[1, 4, 6, 5] x) => (uint8[1, 8, 6, 5] y) {
    q = QuantizeLinear(x, s, z)
    c = QLinearConv <pads = [1, 1, 1, 1]> (q, s, z, w, ws, wz, s, z, b)
    d = QLinearConv <pads = [1, 1, 1, 1], group = 8> (c, s, z, dw, ws, wz, s, z)
    y = com.microsoft.QLinearAdd(c, s, z, d, s, z, s, z)
}"""
QDQ = """(float[1, 4, 6, 5] x) => (float[1, 3] y) {
    q = QuantizeLinear(x, s, z)
    xf = DequantizeLinear(q, s, z)
    wf = DequantizeLinear <axis = 0> (w, ws, wz)
    bf = DequantizeLinear <axis = 0> (b, bs)
    c = Conv <pads = [1, 1, 1, 1]> (xf, wf, bf)
    r = Relu(c)
    rq = QuantizeLinear(r, s, z)
    rf = DequantizeLinear(rq, s, z)
    p = MaxPool <kernel_shape = [6, 5]> (rf)
    f = Flatten(p)
    fq = QuantizeLinear(f, s, z)
    ff = DequantizeLinear(fq, s, z)
    mf = DequantizeLinear(m, s)
    y = Gemm <transB = 1> (ff, mf, three)
}"""
# The weights' scales lie along the sum, so it cannot be done in integers.
ALONG_THE_SUM = """(float[5, 8] x) => (float[5, 3] y) {
    q = QuantizeLinear(x, s, z)
    xf = DequantizeLinear(q, s, z)
    mf = DequantizeLinear <axis = 1> (m, ws, wz)
    y = Gemm <transB = 1> (xf, mf)
}"""
DYNAMIC = """(float[5, 3] x) => (float[5, 8] y) {
    q, scale, zero = DynamicQuantizeLinear(x)
    sums = MatMulInteger(q, m, zero, wz)
    floats = Cast <to = 1> (sums)
    y = Mul(floats, scale)
}"""
WEIGHTS = {
    "s": np.float32(0.05),
    "z": np.uint8(121),
    "w": rng.integers(-60, 60, (8, 4, 3, 3), np.int8),
    "dw": rng.integers(-60, 60, (8, 1, 3, 3), np.int8),
    "m": rng.integers(-60, 60, (3, 8), np.int8),
    "ws": rng.uniform(0.003, 0.006, 8).astype(np.float32),
    "wz": np.zeros(8, np.int8),
    "b": rng.integers(-900, 900, 8, np.int32),
    "bs": rng.uniform(1e-4, 1e-3, 8).astype(np.float32),
    "three": rng.standard_normal(3, np.float32),
}


def _built(path, x):
    given = Tensor(x).realize()
    return list(load_onnx(path)({"x": given}).values()), {"x": given}


def _reference(path, x):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.log_severity_level = 3
    return onnxruntime.InferenceSession(path, options).run(None, {"x": x})[0]


@pytest.mark.parametrize(
    ("graph", "shape", "products"),
    [(QLINEAR, (1, 4, 6, 5), 2), (QDQ, (1, 4, 6, 5), 2), (DYNAMIC, (5, 3), 1), (ALONG_THE_SUM, (5, 8), 0)],
)
def test_products_are_of_bytes(graph, shape, products, tmp_path):
    use_tinygrad_here()
    path, x = write_onnx(tmp_path / "m.onnx", graph, WEIGHTS, ["com.microsoft"]), rng.standard_normal(shape, np.float32)
    np.testing.assert_allclose(_built(path, x)[0][0].numpy(), _reference(path, x), rtol=1e-5, atol=1e-5)
    found = [kernel.problem for kernel in kernels_of(partial(_built, path, x))]
    of_bytes = [problem for problem in found if problem and problem.kind == "byte_product"]
    assert len(of_bytes) == products
    for problem in of_bytes:  # channels last
        assert problem.image.strides[1 if problem.groups > 1 else 2] == 1


def test_ties_are_quantised_to_even(tmp_path):
    use_tinygrad_here()
    graph = "(float[6] x) => (uint8[6] y) { y = QuantizeLinear(x, s, z) }"
    path = write_onnx(tmp_path / "m.onnx", graph, {"s": np.float32(2), "z": np.uint8(9)})
    assert _built(path, np.array([-3, -1, 1, 3, 5, 7], np.float32))[0][0].tolist() == [7, 9, 9, 11, 11, 13]
