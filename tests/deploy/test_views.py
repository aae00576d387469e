"""A model that ends in a view has the kernels that its user's program runs."""

from importlib import metadata

import numpy as np
import pytest
from tinygrad import Context, Tensor, TinyJit

import tinysweep
from harness import use_tinygrad_here
from onnx_models import write_onnx
from tinysweep.bridge.tracing import schedule
from tinysweep.core.program import Launch, Program
from tinysweep.deploy.winners import DeviceWinners, Winner, Winners
from tinysweep.devices import host
from tinysweep.graph.model import ModelFile

VIEWS = {
    "T": lambda x, w: (x @ w).T,
    "flatten": lambda x, w: (x @ w).flatten(),
    "reshape": lambda x, w: (x @ w).reshape(4, 16),
    "last row": lambda x, w: (x @ w)[-1],
    "groups": lambda x, w: x.reshape(1, 4, 4, 4).conv2d(w.reshape(8, 2, 2, 2), groups=2),
}
MARK = 7


def ones():
    use_tinygrad_here()
    return Tensor(np.ones((8, 8), np.float32)).realize()


def traced(output):
    trace, outputs = schedule([output])
    return trace.model(list(outputs.values()), {})


def marking(model, folder):
    """A winner for the model's first kernel, which fills its output with MARK."""
    ast = model.asts[0]
    source = f"void k(float *out) {{ for (int i = 0; i < {ast.buffers[0].size}; i++) out[i] = {MARK}; }}"
    program = Program(source=source, launches=(Launch(entry="k", args=(0,)),))
    device = DeviceWinners(
        definition={"target": "CPU"},
        hardware=host.processor(),
        compiler="",
        tinygrad=metadata.version("tinygrad"),
        limits=host.limits(1),
        plain={ast.key: Winner(name="r", strategy="mine", config="", time_us=1, program=program)},
    )
    Winners(devices={"cpu": device}).save(folder / "winners.json")
    return folder / "winners.json"


@pytest.mark.parametrize("captured", [False, True])
@pytest.mark.parametrize("name", VIEWS)
def test_the_last_winner_runs_however_the_output_is_computed(tmp_path, name, captured):
    view, x, w = VIEWS[name], ones(), ones()
    step = TinyJit(view)
    with tinysweep.tuned(marking(tinysweep.capture(view, x, w).model if captured else traced(view(x, w)), tmp_path)):
        assert (view(x, w).realize().numpy() == MARK).all()
        assert all((step(x, w).numpy() == MARK).all() for _ in range(3))
        assert (view(x, w).numpy() == (8 if name == "last row" else MARK)).all()


def test_a_winner_with_the_view_fused_in_still_serves_numpy(tmp_path):
    x, w = ones(), ones()
    with tinysweep.tuned(marking(traced((x @ w).T.contiguous()), tmp_path)):
        assert ((x @ w).T.numpy() == MARK).all()


@pytest.mark.parametrize("view", ["Transpose", "Flatten <axis = 0>"])
def test_an_onnx_model_has_its_last_winner_and_its_references_order(lab, view):
    graph = f"(float[8, 8] x) => (float[m, n] y) {{ p = MatMul(x, w) y = {view} (p) }}"
    path = write_onnx(lab.folder / "net.onnx", graph, {"w": np.arange(64, dtype=np.float32).reshape(8, 8)})
    lab.configure(workloads=["net"], workload_defs={"net": {"kind": "onnx", "path": path}}).schedule()
    x = ones()
    with tinysweep.tuned(marking(ModelFile(lab.paths.model("cpu", "net")).model, lab.folder)):
        assert (tinysweep.load_onnx(path)({"x": x})["y"].realize().numpy() == MARK).all()


def test_an_image_convolution_gets_no_copy_at_its_end():
    x, w = ones().reshape(1, 4, 4, 4), ones().reshape(4, 4, 2, 2)
    with Context(IMAGE=1):
        assert traced(x.conv2d(w)).asts[-1].find("REDUCE")


def test_views_are_checked_and_timed_whole(lab):
    lab.workload(
        """
        x, w = normal(4, 8), normal(8, 6)
        def views(y): return [y.T, y[-1], y[:, 1], y.reshape(3, 8), y]
        def build(): return views(x @ w)
        def reference(): return views(x.numpy() @ w.numpy())
    """,
        reference="reference",
    ).sweep()
    assert lab.time().tuned.error < 1e-5
