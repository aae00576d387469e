"""Each kernel knows the node or the line that it came from."""

import inspect
from contextlib import nullcontext

import numpy as np
import pytest
from tinygrad import Tensor, Variable

import tinysweep
from harness import use_tinygrad_here
from onnx_models import write_onnx
from tinysweep.bridge.sources import following_sources
from tinysweep.bridge.tracing import schedule

pytestmark = pytest.mark.needs("cpu")
HOSTILE = '=SUM(A1), "<b>" \x1b[31m'


@pytest.fixture(autouse=True)
def _tinygrad():
    use_tinygrad_here()


def ones(*shape):
    return Tensor(np.ones(shape, np.float32)).realize()


def lines(function, model):
    """The comment on each kernel's line."""
    text, first = inspect.getsourcelines(function)
    numbers = [int(call.source.removeprefix("test_sources.py:")) for call in model.calls]
    return [text[number - first].partition("# ")[2].strip() for number in numbers]


def layers(x, w):
    x = x @ w  # first
    x = x.relu()
    x = (x @ w).relu()  # second
    x = (x + 1).contiguous()
    x = x.T.contiguous()  # copy
    return (x * x).contiguous()  # square


def test_a_kernel_is_named_by_its_sum_or_else_its_last_operation_and_no_ast_changes():
    models = []
    for context in (nullcontext, following_sources, nullcontext):  # the first fills tinygrad's caches
        with context():
            trace, outputs = schedule([layers(ones(8, 8), ones(8, 8))])
        models.append(trace.model(list(outputs.values()), {}))
    assert lines(layers, models[1]) == ["first", "second", "copy", "square"]
    assert [ast.key for ast in models[0].asts] == [ast.key for ast in models[1].asts]
    assert {call.source for call in models[2].calls} == {""}


def test_a_capture_tells_equal_layers_apart_and_follows_what_was_pending_at_a_realize():
    def step(x, w):
        x = (x @ w).contiguous()  # first
        later = x.sum(0)  # pending
        x.realize()
        x = (x @ w).contiguous().realize()  # second
        x = (x @ w).contiguous().realize()  # third
        return x[: Variable("n", 1, 8).bind(4)].max(0).realize(), later  # symbolic

    model = tinysweep.capture(step, ones(8, 8), ones(8, 8)).model
    assert lines(step, model) == ["first", "second", "third", "symbolic", "pending"]


def test_a_gradient_comes_from_the_line_that_asks_for_it():
    def step(x, w):
        loss = (x @ w).square().sum()  # forward
        return loss.gradient(w)  # backward

    assert lines(step, tinysweep.capture(step, ones(8, 4), ones(4, 6)).model) == ["forward", "backward", "backward"]


def test_the_table_gives_each_of_two_equal_kernels_its_own_onnx_node_as_text(lab):
    import onnx

    graph = "(float[8, 8] x) => (float[8, 8] y) { a = MatMul(x, w) b = Relu(a) c = MatMul(b, w) y = Relu(c) }"
    model = onnx.load(path := write_onnx(lab.folder / "net.onnx", graph, {"w": np.eye(8, dtype=np.float32)}))
    model.graph.node[0].name = HOSTILE
    onnx.save(model, path)
    lab.configure(workloads=["net"], workload_defs={"net": {"kind": "onnx", "path": path}}).run("tables")
    assert [(row["same_as"], row["source"]) for row in lab.table("best")] == [("0", f"'{HOSTILE}"), ("0", "MatMul c")]


def test_a_python_workloads_kernels_name_its_file(lab):
    [kernel] = lab.workload("normal(8, 8).sum(0)").schedule().kernels
    assert kernel.source == f"w.py:{len((lab.folder / 'w.py').read_text().splitlines())}"
