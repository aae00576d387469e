"""What an ONNX model stores, and in which layout, so that each layer suits its family."""

from pathlib import Path

import numpy as np
import pytest
from tinygrad import Tensor

from families.scheduled import kernels_of
from onnx_models import rng, write_onnx
from tinysweep.bridge.onnx.runner import load_onnx
from tinysweep.peers.onnx_file import reference_outputs

GRAPH = """(float[1, 4, 8, 8] x) => (float[1, 4, 1, 1] y) {
    stem = Conv <pads = [1, 1, 1, 1]> (x, w)
    active = Relu(stem)
    pooled = MaxPool <kernel_shape = [3, 3], pads = [1, 1, 1, 1], strides = [2, 2]> (active)
    branch = Conv <pads = [1, 1, 1, 1]> (pooled, w)
    shortcut = Conv <pads = [1, 1, 1, 1]> (pooled, v)
    sum = Add(branch, shortcut)
    y = GlobalAveragePool(sum)
}"""


def run(path, x):
    """Its kernels, and what they compute."""

    def build():
        tensor = Tensor(x).realize()
        return list(load_onnx(path)({"x": tensor}).values()), {"x": tensor}

    kernels = kernels_of(build)
    return kernels, kernels[-1].outputs[0].expected


def test_no_convolution_is_fused_with_a_pooling_or_with_another(tmp_path):
    path = write_onnx(
        tmp_path / "m.onnx", GRAPH, {name: rng.standard_normal((4, 4, 3, 3), np.float32) for name in "wv"}
    )
    kernels, _ = run(path, rng.standard_normal((1, 4, 8, 8), np.float32))
    assert [kernel.problem.kind for kernel in kernels] == ["conv", "scatter", "conv", "conv", "rows"]


def test_a_part_that_is_joined_and_convolved_is_stored_once(tmp_path):
    graph = """(float[1, 4, 8, 8] x) => (float[1, 8, 8, 8] y) {
        first = Conv <pads = [1, 1, 1, 1]> (x, w)  active = Relu(first)
        second = Conv <pads = [1, 1, 1, 1]> (active, w)  y = Concat <axis = 1> (active, second)
    }"""
    path = write_onnx(tmp_path / "m.onnx", graph, {"w": rng.standard_normal((4, 4, 3, 3), np.float32)})
    assert len(run(path, rng.standard_normal((1, 4, 8, 8), np.float32))[0]) == 3


def test_a_16_bit_models_images_and_weights_have_their_channels_last(tmp_path):
    weights = {name: rng.standard_normal((4, 4, 3, 3)).astype(np.float16) / 4 for name in "wv"}
    path = write_onnx(tmp_path / "m.onnx", GRAPH.replace("float", "float16"), weights)
    x = rng.standard_normal((1, 4, 8, 8)).astype(np.float16)
    kernels, got = run(path, x)
    first, *later = [kernel.problem for kernel in kernels if kernel.problem.kind == "conv"]
    assert (first.image.strides[2], first.out.strides[2]) == (64, 1)
    assert {operand.strides[2] for each in later for operand in (each.image, each.weight, each.out)} == {1}
    np.testing.assert_allclose(got, reference_outputs(Path(path), {"x": x})[0].ravel(), atol=0.02)


ATTENTION = """(float[1, 6, 16] x) => (float[1, 6, 16] y) {
    heads = Constant <value = int64[4] {1, 6, 2, 8}> ()
    whole = Constant <value = int64[3] {1, 6, 16}> ()
    scale = Constant <value = float {0.25}> ()
    q0 = MatMul(x, wq)  q1 = Add(bq, q0)  q2 = Mul(q1, scale)  q3 = Reshape(q2, heads)
    q = Transpose <perm = [0, 2, 1, 3]> (q3)
    k0 = MatMul(x, wk)  k1 = Reshape(k0, heads)  k = Transpose <perm = [0, 2, 3, 1]> (k1)
    v0 = MatMul(x, wv)  v1 = Add(v0, bv)  v2 = Reshape(v1, heads)  v = Transpose <perm = [0, 2, 1, 3]> (v2)
    scores = MatMul(q, k)  weights = Softmax <axis = -1> (scores)  attended = MatMul(weights, v)
    turned = Transpose <perm = [0, 2, 1, 3]> (attended)  joined = Reshape(turned, whole)
    y = MatMul(joined, wq)
}"""


@pytest.mark.parametrize("external", [False, True])
def test_attention_lies_between_one_plain_product_and_another(tmp_path, external):
    weights = {f"w{name}": rng.standard_normal((16, 16), np.float32) / 4 for name in "qkv"}
    weights |= {f"b{name}": rng.standard_normal(16, np.float32) for name in "qv"}
    path = write_onnx(tmp_path / "m.onnx", ATTENTION, weights, external=external)
    (first, *_, last), got = run(path, x := rng.standard_normal((1, 6, 16), np.float32))
    assert [(each.problem.n, each.problem.is_plain) for each in (first, last)] == [(48, True), (16, True)]
    np.testing.assert_allclose(got, reference_outputs(Path(path), {"x": x})[0].ravel(), atol=1e-5)


def test_a_guard_against_nan_is_the_same_whether_or_not_its_zero_has_an_axis(tmp_path):
    weights = {name: np.ones((16, 16) if "w" in name else 16, np.float32) for name in ("wq", "wk", "wv", "bq", "bv")}
    guard = "zero = Constant <value = {} {{0}}> ()  lost = IsNaN(weights)  kept = Where(lost, zero, weights)"
    keys = []
    for kind in ("float", "float[1]"):  # PyTorch's older exporter writes the second
        graph = ATTENTION.replace("attended = MatMul(weights", f"{guard.format(kind)}  attended = MatMul(kept")
        kernels, _ = run(write_onnx(tmp_path / "m.onnx", graph, weights), np.ones((1, 6, 16), np.float32))
        keys.append([kernel.wiring.key for kernel in kernels])
    assert keys[0] == keys[1]


ZONES = """places = Range(zero, six, one)  late = Greater(places, one)  last = Greater(places, four)
    a = Cast <to = 7> (late)  b = Cast <to = 7> (last)  zone = Add(a, b)  mask = Cast <to = 1> (zone)
    bias = Add(learnt, mask)"""


@pytest.mark.parametrize("bias", [ZONES, "found = Gather(table, apart)  bias = Transpose <perm = [2, 0, 1]> (found)"])
def test_a_bias_that_is_worked_out_in_integers_keeps_no_product_from_the_library(tmp_path, bias):
    mask = f"{bias}  biased = Add(scores, bias)  weights = Softmax <axis = -1> (biased)"
    weights = {f"w{name}": rng.standard_normal((16, 16), np.float32) / 4 for name in "qkv"}
    weights |= {f"b{name}": rng.standard_normal(16, np.float32) for name in "qv"}
    weights |= {"zero": 0, "one": 1, "four": 4, "six": 6, "learnt": rng.standard_normal((2, 6, 6), np.float32)}
    weights |= {"table": rng.standard_normal((11, 2), np.float32), "apart": np.subtract.outer(range(5, 11), range(6))}
    path = write_onnx(tmp_path / "m.onnx", ATTENTION.replace("weights = Softmax <axis = -1> (scores)", mask), weights)
    kernels, got = run(path, x := rng.standard_normal((1, 6, 16), np.float32))
    assert [kernel.problem.kind for kernel in kernels if kernel.problem].count("matmul") == 4
    np.testing.assert_allclose(got, reference_outputs(Path(path), {"x": x})[0].ravel(), atol=1e-5)


def test_rows_that_are_shuffled_into_windows_are_copied_before_a_product(tmp_path):
    graph = """(float[2, 3, 2, 3, 8] x) => (float[4, 9, 16] y) {
        turned = Transpose <perm = [0, 2, 1, 3, 4]> (x)  rows = Reshape(turned, windows)  y = MatMul(rows, w)
    }"""
    weights = {"windows": np.int64([4, 9, 8]), "w": rng.standard_normal((8, 16), np.float32)}
    path = write_onnx(tmp_path / "m.onnx", graph, weights)
    (_, product), got = run(path, x := rng.standard_normal((2, 3, 2, 3, 8), np.float32))
    assert (product.problem.kind, product.problem.is_plain) == ("matmul", True)
    np.testing.assert_allclose(got, reference_outputs(Path(path), {"x": x})[0].ravel(), atol=1e-5)


def test_a_look_up_in_a_long_table_is_one_row_kernel(tmp_path):
    table, ids = rng.standard_normal((50257, 4), np.float32), np.array([32766, 50256, -1, -50257, 32767])
    path = write_onnx(tmp_path / "m.onnx", "(int64[5] x) => (float[5, 4] y) { y = Gather(table, x) }", {"table": table})
    [kernel], got = run(path, ids)
    assert (kernel.problem.shape, len(kernel.problem.lookups)) == ((5, 4), 2)
    np.testing.assert_array_equal(got, table[ids].ravel())


@pytest.mark.parametrize(
    ("way", "scales", "repeats"),
    [
        ('<coordinate_transformation_mode = "asymmetric", nearest_mode = "floor">', (2, 3), True),
        ("", (3, 1), True),
        ("", (2.1, 2), False),
        ('<coordinate_transformation_mode = "asymmetric">', (3, 3), False),
    ],
)
def test_a_resize_that_only_repeats_pixels_goes_to_the_library(tmp_path, way, scales, repeats):
    graph = f"(float[1, 2, 5, 4] x) => (float[1, 2, ?, ?] y) {{ y = Resize {way} (x, , scales) }}"
    path = write_onnx(tmp_path / "m.onnx", graph, {"scales": np.float32([1, 1, *scales])})
    [kernel], got = run(path, x := rng.standard_normal((1, 2, 5, 4), np.float32))
    assert (kernel.problem is not None) == repeats
    np.testing.assert_array_equal(got, reference_outputs(Path(path), {"x": x})[0].ravel())


@pytest.mark.parametrize(
    ("options", "kinds"),
    [
        ("strides = [2, 3]", ["matmul", "rows"]),
        ("strides = [2, 3], pads = [1, 0, 0, 0], output_padding = [1, 0]", ["indexed"]),
        ("strides = [2, 2]", ["indexed"]),
    ],
)
def test_a_transposed_convolution_whose_windows_tile_its_output_is_a_plain_product(tmp_path, options, kinds):
    graph = f"(float[2, 4, 5, 6] x) => (float[2, 7, ?, ?] y) {{ y = ConvTranspose <{options}> (x, w, b) }}"
    weights = {"w": rng.standard_normal((4, 7, 2, 3), np.float32), "b": rng.standard_normal(7, np.float32)}
    path = write_onnx(tmp_path / "m.onnx", graph, weights)
    kernels, got = run(path, x := rng.standard_normal((2, 4, 5, 6), np.float32))
    assert [kernel.problem.kind for kernel in kernels] == kinds
    np.testing.assert_allclose(got, reference_outputs(Path(path), {"x": x})[0].ravel(), atol=1e-5)


def test_a_resize_with_a_sum_after_it_is_stored_before_a_window(tmp_path):
    graph = """(float[1, 4, 4, 4] x) => (float[1, 4, 6, 6] y) {
        large = Resize(x, , scales)  sum = Add(large, side)  y = Conv <kernel_shape = [3, 3]> (sum, w)
    }"""
    weights = {"scales": np.float32([1, 1, 2, 2]), "side": np.ones((4, 8, 8), "f"), "w": np.ones((4, 4, 3, 3), "f")}
    kernels, _ = run(write_onnx(tmp_path / "m.onnx", graph, weights), np.ones((1, 4, 4, 4), np.float32))
    assert [kernel.problem.kind for kernel in kernels] == ["rows", "conv"]


@pytest.mark.parametrize(
    ("nodes", "kinds"),
    [
        (
            "both = Concat <axis = 1> (x, x)  some = Slice(both, one, five, one)  y = Conv(some, w)",
            ["scatter", "matmul"],
        ),
        (
            "both = Concat <axis = 2> (x, x)  turned = Transpose <perm = [0, 1, 3, 2]> (both)  y = Conv(turned, w)",
            ["rows", "matmul"],
        ),
        ("both = Concat <axis = 1> (x, x)  y = MaxPool <kernel_shape = [3, 3]> (both)", ["rows", "scatter"]),
        (
            "p = MaxPool <kernel_shape = [3, 3], pads = [1, 1, 1, 1]> (x)  c = Conv(x, w)  y = Add(p, c)",
            ["scatter", "matmul"],
        ),
    ],
)
def test_no_layer_shares_its_kernel_with_a_join_or_a_pooling(tmp_path, nodes, kinds):
    weights = {"one": np.int64([1]), "five": np.int64([5]), "w": rng.standard_normal((4, 4, 1, 1), np.float32)}
    path = write_onnx(tmp_path / "m.onnx", f"(float[1, 4, 6, 6] x) => (float[1, ?, ?, ?] y) {{ {nodes} }}", weights)
    kernels, got = run(path, x := rng.standard_normal((1, 4, 6, 6), np.float32))
    assert [kernel.problem.kind for kernel in kernels] == kinds
    np.testing.assert_allclose(got, reference_outputs(Path(path), {"x": x})[0].ravel(), atol=1e-5)


@pytest.mark.parametrize(
    "nodes",
    [
        "a = MatMul(x, w)  r = Relu(x)  b = MatMul(r, v)  y = Add(a, b)",
        "angle = Sin(w)  a = MatMul(x, v)  y = Mul(a, angle)",
        "a = MatMul(x, w)  b = MatMul(x, v)  picked = GatherElements <axis = 1> (b, places)  y = Add(a, picked)",
        "both = Mul(places, places)  mask = Cast <to = 9> (both)  a = MatMul(x, w)  y = Where(mask, a, v)",
        "a = Gather(x, order)  b = Gather(v, order)  rows = Concat <axis = 1> (a, b)  y = MatMul(rows, w)",
    ],
)
def test_every_product_is_a_matmul_whatever_lies_around_it(tmp_path, nodes):
    weights = {name: rng.standard_normal((8, 8), np.float32) for name in "wv"}
    weights |= {"places": rng.integers(-8, 8, (8, 8)), "order": rng.permutation(8).reshape(1, 8)}
    path = write_onnx(tmp_path / "m.onnx", f"(float[8, 8] x) => (float[] y) {{ {nodes} }}", weights)
    kernels, got = run(path, x := rng.standard_normal((8, 8), np.float32))
    assert [kernel.problem.kind for kernel in kernels if kernel.problem].count("matmul") == nodes.count("MatMul")
    np.testing.assert_allclose(got, reference_outputs(Path(path), {"x": x})[0].ravel(), atol=1e-5)
