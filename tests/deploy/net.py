"""A small ONNX model with awkward names, inputs and outputs."""

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

X, IDS, Y = 'x"); /* \\ ??/ é', "ids\n$(rm)", "y %s */"


def save_net(path):
    """It has an input that nothing reads, one that decides a shape, and outputs that are a constant and an input."""
    rng = np.random.default_rng(0)
    weights = {"table": (50, 64), "up": (64, 256), "down": (256, 64)}
    nodes = [
        helper.make_node("Gather", ["table", IDS], ["rows"]),
        helper.make_node("Add", ["rows", X], ["sum"]),
        helper.make_node("MatMul", ["sum", "up"], ["wide"]),
        helper.make_node("Tanh", ["wide"], ["bent"]),
        helper.make_node("MatMul", ["bent", "down"], ["narrow"]),
        helper.make_node("Softmax", ["narrow"], ["shares"]),
        helper.make_node("Reshape", ["shares", "shape"], [Y]),
        helper.make_node("Cast", ["narrow"], ["half"], to=TensorProto.FLOAT16),
        helper.make_node("Shape", [X], ["size"]),
        helper.make_node("Identity", [IDS], ["same"]),
    ]
    info, real, whole = helper.make_tensor_value_info, TensorProto.FLOAT, TensorProto.INT64
    inputs = [info(X, real, [48, 64]), info(IDS, whole, [48]), info("unused", real, []), info("shape", whole, [2])]
    outputs = [info(Y, real, [None, None]), info("half", TensorProto.FLOAT16, [48, 64])]
    outputs += [info("size", whole, [2]), info("same", whole, [48])]
    drawn = [numpy_helper.from_array(rng.standard_normal(s, np.float32) / 8, name) for name, s in weights.items()]
    graph = helper.make_graph(nodes, "net", inputs, outputs, drawn)
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=9), path)


def fresh_inputs(seed=1):
    rng = np.random.default_rng(seed)
    x, ids = rng.standard_normal((48, 64), np.float32), rng.integers(0, 50, 48)
    return {X: x, IDS: ids, "unused": np.float32(seed), "shape": np.array([96, 32])}


def assert_close(got, expected):
    assert list(got) == list(expected)
    for name, values in expected.items():
        array = np.asarray(got[name])
        assert (array.shape, array.dtype) == (values.shape, values.dtype)
        np.testing.assert_allclose(array, values, atol=4e-3 if name == "half" else 1e-6)
