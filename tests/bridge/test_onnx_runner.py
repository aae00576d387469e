"""`load_onnx`, held against ONNX Runtime."""

import os
import subprocess
import sys

import numpy as np
import onnxruntime
import pytest
from tinygrad import GlobalCounters, Tensor, TinyJit
from tinygrad.nn.onnx import OnnxRunner

from harness import use_tinygrad_here
from onnx_models import rng, write_onnx
from tinysweep import UserError, load_onnx
from tinysweep.bridge.tracing import schedule
from tinysweep.config.files import PACKAGE
from tinysweep.graph.match import match

X = np.arange(12, dtype=np.float32)
WEIGHTS = {"zero": [0], "one": [1], "rest": [-1], "first": 0, "step": 1}
# In each, the input `n` decides a shape.
SIZED = {
    "Slice": "y = Slice(x, zero, n)",
    "Reshape": "shape = Concat <axis = 0> (n, rest) \n y = Reshape(x, shape)",
    "Range": "end = Squeeze(n) \n r = Range(first, end, step) \n y = Gather(x, r)",
    "TopK": "y, places = TopK(x, n)",
    "a later Shape": "part = Slice(x, zero, n) \n size = Shape(part) \n y = ConstantOfShape(size)",
    "NonZero": """c = Cast <to = 1> (n) \n low = Less(x, c) \n at = NonZero(low) \n size = Shape(at)
        y = ConstantOfShape(size)""",
    "a branch": """c = Greater(n, zero) \n y = If(c) <
        then_branch = a () => (float[?] t) { t = Slice(x, zero, n) },
        else_branch = b () => (float[?] e) { e = Slice(x, zero, one) }>""",
}
BY_SHAPE = (
    "(float[length] x) => (float[?] y) { s = Shape(x) \n end = Sub(s, one) \n p = Slice(x, zero, end) \n y = Neg(p) }"
)


@pytest.fixture(autouse=True)
def _tinygrad():
    use_tinygrad_here()


def normal(*shape):
    return rng.standard_normal(shape, np.float32)


def assert_agrees(runner, path, inputs, wrap=Tensor):
    [expected] = onnxruntime.InferenceSession(path).run(["y"], inputs)
    found = runner({name: wrap(values) for name, values in inputs.items()})["y"].numpy()
    np.testing.assert_allclose(found, expected, atol=1e-5, strict=True)


@pytest.mark.parametrize("wrap", [Tensor, np.array])
@pytest.mark.parametrize("name", SIZED)
def test_an_input_that_decides_a_shape_is_read_at_every_call(tmp_path, name, wrap):
    path = write_onnx(tmp_path / "net.onnx", f"(float[12] x, int64[1] n) => (float[] y) {{ {SIZED[name]} }}", WEIGHTS)
    runner = load_onnx(path)
    for n in (2, 4, 3):
        assert_agrees(runner, path, {"x": X, "n": np.array([n])}, wrap)


@pytest.mark.parametrize("dimension", ["length", "?", "-1"])
def test_an_open_dimension_takes_another_size_at_every_call(tmp_path, dimension):
    path = write_onnx(tmp_path / "net.onnx", BY_SHAPE.replace("length", dimension), WEIGHTS)
    runner = load_onnx(path)
    for size in (3, 7):
        assert_agrees(runner, path, {"x": normal(size)})
    with pytest.raises(UserError, match=r"'x' has the shape \[2, 2\]"):
        runner({"x": Tensor(normal(2, 2))})


def test_a_jit_keeps_what_follows_from_shapes_and_refuses_what_follows_from_values(tmp_path):
    runner = load_onnx(write_onnx(tmp_path / "shape.onnx", BY_SHAPE, WEIGHTS))
    step = TinyJit(lambda x: runner({"x": x})["y"].realize())
    for shift in range(4):
        np.testing.assert_array_equal(step(Tensor(X + shift)).numpy(), -(X + shift)[:-1])
    graph = "(float[12] x, int64[1] n) => (float[?] y) { p = Slice(x, zero, n) \n y = Neg(p) }"
    sliced = load_onnx(write_onnx(tmp_path / "value.onnx", graph, WEIGHTS))
    fixed = TinyJit(lambda x: sliced({"x": x, "n": np.array([2])})["y"].realize())
    assert [fixed(Tensor(X + shift)).tolist() for shift in range(3)] == [[0, -1], [-1, -2], [-2, -3]]
    step = TinyJit(lambda x, n: sliced({"x": x, "n": n})["y"].realize())
    step(Tensor(X), Tensor(np.array([2])))
    with pytest.raises(UserError, match=r"Slice .* TinyJit"):
        step(Tensor(X), Tensor(np.array([3])))


@pytest.mark.parametrize(
    ("nodes", "weights", "opset"),
    [
        # BERT's positions, as torch.onnx.export writes them.
        ("at = Constant <value = int64[1, 3] {0, 1, 1}> () \n y = Gather(x, at)", {}, 17),
        ("y = Gather <axis = -2> (x, at)", {"at": [2, 3, 4]}, 17),
        ("y = Gather <axis = 1> (x, at)", {"at": [-1, 0, 1]}, 17),
        ("y = Softmax <axis = 1> (x)", {}, 11),
        ("y = LogSoftmax(x)", {}, 11),
        ("y = Hardmax <axis = 2> (x)", {}, 11),
        ("y = Unsqueeze(x, axes)", {"axes": [-1, -2]}, 17),
        ('y = Conv <auto_pad = "SAME_UPPER", strides = [4, 4]> (x, w)', {"w": normal(3, 4, 1, 1)}, 17),
        ('y = Upsample <mode = "linear"> (x, scales)', {"scales": np.float32([1, 1, 2, 2])}, 9),
        ("s = ScatterND(w, at, x) \n y = Add(s, w)", {"w": normal(3, 4, 6, 6), "at": [[0], [2]]}, 17),
        ("h = Constant <value = float16[1] {15360}> () \n f = Cast <to = 1> (h) \n y = Add(x, f)", {}, 17),
        ("big = Mul(x, hundred) \n y = ReduceLogSumExp <axes = [1]> (big)", {"hundred": np.float32(100)}, 17),
        ("r = Relu(x) \n y = LpNormalization <axis = 0> (r)", {}, 17),
        ("y = Attention <is_causal = 1> (x, k, k)", {"k": normal(2, 2, 6, 6)}, 23),
    ],
)
def test_operators_that_tinygrad_gets_wrong_or_refuses_are_right(tmp_path, nodes, weights, opset):
    path = write_onnx(
        tmp_path / "net.onnx", f"(float[2, 4, 6, 6] x) => (float[] y) {{ {nodes} }}", weights, opset=opset
    )
    assert_agrees(load_onnx(path), path, {"x": normal(2, 4, 6, 6)})


def test_its_kernels_are_those_of_tinygrads_own_runner(tmp_path):
    graph = """(int32[8] x) => (int32[8] y) {
        listed = Constant <value = int32 {3}> ()
        s = Add(x, listed)
        y = Mul(s, raw)
    }"""
    path = write_onnx(tmp_path / "net.onnx", graph, {"raw": np.int32(5)})

    def kernels(runner):
        trace, outputs = schedule([runner({"x": Tensor(np.arange(8, dtype=np.int32)).realize()})["y"]])
        return trace.model(list(outputs.values()), {}).asts

    assert kernels(load_onnx(path)) == kernels(OnnxRunner(path)) != ()


def test_a_vits_patches_stay_a_convolution_beside_its_class_token_and_its_positions(tmp_path):
    graph = """(float[1, 3, 8, 8] x) => (float[1, 5, 6] y) {
        patches = Conv <strides = [4, 4]> (x, w)
        flat = Reshape(patches, shape)
        tokens = Transpose <perm = [0, 2, 1]> (flat)
        rows = Gather(table, at)
        placed = Add(tokens, rows)
        y = Concat <axis = 1> (first, placed)
    }"""
    weights = {"w": normal(6, 3, 4, 4), "table": normal(9, 6), "first": normal(1, 1, 6)}
    path = write_onnx(tmp_path / "net.onnx", graph, weights | {"shape": [1, 6, 4], "at": [1, 2, 3, 4]})
    assert_agrees(load_onnx(path), path, {"x": normal(1, 3, 8, 8)})
    trace, outputs = schedule([load_onnx(path)({"x": Tensor(normal(1, 3, 8, 8)).realize()})["y"]])
    assert match(trace.model(list(outputs.values()), {}).asts[0]).kind == "conv"


def test_a_type_that_tinygrad_lacks_is_refused_with_its_operator(tmp_path):
    path = write_onnx(tmp_path / "net.onnx", "(float8e5m2[2] x) => (float[2] y) { y = Cast <to = 1> (x) }", {})
    with pytest.raises(UserError, match=r"'x' of Cast .* FLOAT8E5M2"):
        load_onnx(path)


def test_a_model_loads_and_runs_where_no_cache_can_be_written(tmp_path):
    path, home = write_onnx(tmp_path / "net.onnx"), tmp_path / "home"
    home.touch()  # nothing can be made under a file, even by root
    program = f"""if True:
        import numpy, tinysweep
        from tinysweep.bridge.patches import compiling
        with compiling():
            print(tinysweep.load_onnx({path!r})({{"x": numpy.ones((1, 4, 8, 8), "f")}})["y"].numpy().shape)
    """
    variables = {"HOME": str(home), "PATH": os.environ["PATH"], "PYTHONPATH": str(PACKAGE.parent)}
    assert subprocess.check_output([sys.executable, "-c", program], env=variables, text=True) == "(1, 8)\n"


def test_a_model_on_another_device_reads_its_constants_without_opening_the_cpu(tmp_path):
    graph = "(float[2, 3] x) => (float[2] y) { y = Gather <axis = 1> (x, place) }"
    path = write_onnx(tmp_path / "m.onnx", graph, {"place": np.array(2)})
    program = (
        f"import tinygrad, tinysweep; y = tinysweep.load_onnx({path!r})({{'x': [[1, 2, 3], [4, 5, 6]]}})['y'];"
        "print(y.tolist(), 'CPU' in tinygrad.Device._opened_devices)"
    )
    printed = subprocess.check_output([sys.executable, "-c", program], env=os.environ | {"DEV": "PYTHON"}, text=True)
    assert printed.strip() == "[3.0, 6.0] False"


@pytest.mark.parametrize("reduction", ["none", "add", "mul", "max", "min"])
@pytest.mark.parametrize("are_known", [True, False])
def test_a_scatter_of_thousands_takes_a_few_kernels(tmp_path, reduction, are_known):
    places = np.stack(np.divmod(rng.permutation(2400)[:2000], 60), -1).reshape(40, 50, 2) - [40, 0]
    inputs = {"x": normal(40, 60, 2), "new": normal(40, 50, 2), "at": places}
    known = {"at": inputs.pop("at")} if are_known else {}
    declared = "float[40, 60, 2] x, float[40, 50, 2] new" + ", int64[40, 50, 2] at" * (not are_known)
    graph = f'({declared}) => (float[40, 60, 2] y) {{ y = ScatterND <reduction = "{reduction}"> (x, at, new) }}'
    path = write_onnx(tmp_path / "m.onnx", graph, known, opset=18)
    GlobalCounters.reset()
    assert_agrees(load_onnx(path), path, inputs)
    assert GlobalCounters.kernel_count < 20


def test_what_follows_from_shapes_is_worked_out_once_and_what_follows_from_weights_is_not(tmp_path):
    graph = """(float[length] x) => (float[length] y) {
        size = Size(x)  places = Range(first, size, step)  angles = Cast <to = 1> (places)  table = Sin(angles)
        gain = Cos(w)  scaled = Mul(x, gain)  y = Add(scaled, table)
    }"""
    runner = load_onnx(path := write_onnx(tmp_path / "m.onnx", graph, {"first": 0, "step": 1, "w": np.float32([1])}))
    for length in (5, 7, 7):
        assert_agrees(runner, path, {"x": X[:length]})
    runner.graph_values["w"].assign(np.float32([2])).realize()
    table, y = runner.graph_values["table"], runner({"x": Tensor(X[:7])})["y"]
    assert runner.graph_values["table"] is table
    np.testing.assert_allclose(y.numpy(), X[:7] * np.cos(2) + np.sin(X[:7]), atol=1e-5)
    step = TinyJit(lambda x: runner({"x": x})["y"].realize())
    for n in range(4):
        np.testing.assert_allclose(step(Tensor(X[:4] + n)).numpy(), (X[:4] + n) * np.cos(2) + np.sin(X[:4]), atol=1e-5)
