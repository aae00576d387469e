"""`kind: torch`. All but the first few need PyTorch."""

import re
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest

from harness import CPU, CUDA, use_tinygrad_here
from tinysweep.config.files import load_settings
from tinysweep.config.workloads import TorchDef
from tinysweep.core.errors import UserError
from tinysweep.devices.cpu.launcher import CpuLauncher
from tinysweep.peers.runtimes import COMPILE_MODES

NET = """
import torch
from torch import nn

class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.body = nn.Sequential(nn.Conv2d(4, 8, 3), nn.BatchNorm2d(8), nn.ReLU(), nn.Dropout())
        self.head = nn.Linear(8, 5)

    def forward(self, image, scale, unused, shift):
        features = self.body(image).mean((2, 3))
        return {"logits": self.head(features) * scale + shift, "nothing": None, "features": features}

def build():
    return Net(), (torch.randn(2, 4, 8, 8), 3, torch.ones(1), torch.randn(5))
"""
BUILT_INS = {"minilm", "bert_base_f16", "bert_base_f16_b32", "vit_b16_bf16", "fastvit_t8", "resnet50", "resnet50_f16"}
needs_torch = pytest.mark.skipif(not (find_spec("torch") and find_spec("onnxscript")), reason="it needs `torch`")


def use(lab, path):
    return lab.configure(workloads=["net"], workload_defs={"net": {"kind": "torch", "path": path}})


def built(path):
    from tinysweep.workloads.torch import build

    use_tinygrad_here()
    return build(TorchDef(kind="torch", path=path))


def saved_program(lab):
    """With a dimension that is symbolic, and inputs by keyword."""
    import torch

    scope, path = {}, lab.folder / "net.pt2"
    exec(NET, scope)
    module, (image, scale, unused, shift) = scope["build"]()
    sizes = {"image": {0: torch.export.Dim.DYNAMIC}, "scale": None, "shift": None, "unused": None}
    named = {"shift": shift, "unused": unused}
    torch.export.save(torch.export.export(module.eval(), (image, scale), named, dynamic_shapes=sizes), path)
    return str(path)


@pytest.fixture
def without_torch(monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)


@pytest.mark.usefixtures("without_torch")
def test_naming_a_model_without_its_extra_says_what_to_install(lab):
    with pytest.raises(UserError, match=r"'minilm' needs an extra.*pip install '\.\[models\]'"):
        lab.configure(workloads=["minilm"]).plan()
    with pytest.raises(UserError, match=r"'net' needs an extra.*pip install '\.\[torch\]'"):
        use(lab, lab.write("net.py", NET)).plan()


def test_all_skips_the_built_ins_without_their_extra_in_one_line(lab):
    lab.write("sitecustomize.py", "import sys; sys.modules['torch'] = None")
    printed = lab.configure(workloads="all").run("-n", env={"PYTHONPATH": ":".join([str(lab.folder), *sys.path])})
    [line] = [line for line in printed.splitlines() if re.search("|".join(BUILT_INS), line)]
    assert line.startswith("skipping minilm, fastvit_t8, resnet50: each needs an extra")
    assert "fastvit_block" in printed


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({}, "either a `path` or a built-in `model`"),
        ({"path": "weights.pth"}, r"should be a \.py file, or a \.pt2"),
        ({"path": "net.pt2", "dtype": "float16"}, "`dtype` or `batch` is for a built-in"),
        ({"model": "resnet"}, "resnet50"),
    ],
)
def test_a_bad_definition_is_explained(fields, message):
    with pytest.raises(UserError, match=message):
        load_settings([], {"workloads": ["net"], "workload_defs": {"net": {"kind": "torch", **fields}}})


@needs_torch
@pytest.mark.parametrize("device", [CPU, CUDA])
@pytest.mark.parametrize("form", ["py", "pt2"])
def test_a_model_is_verified_and_timed_against_peers_on_its_source(lab, device, form):
    use(lab, lab.write("net.py", NET) if form == "py" else saved_program(lab)).configure(devices=[device])
    lab.sweep()
    assert lab.scheduled.kernels[0].source.startswith("/model/body/body.0/Conv" if form == "py" else "/body/")
    timing = lab.time()
    rows = {row.config: row for row in timing.peers}
    for name in ["ONNX Runtime"] if device == "cpu" else COMPILE_MODES:
        assert rows[name].status == "ok", rows[name].detail
        assert rows[name].error < 1e-5
    assert (timing.tuned.status, timing.peer.status) == ("ok", "ok")
    assert timing.peer.time_us > 0


@needs_torch
def test_a_pt2_file_runs_from_the_command_line(lab):
    assert "leaked semaphore" not in lab.run(saved_program(lab), "tables")
    [row] = lab.table("summary")
    assert (row["workload"], row["status"], row["peer"] != "") == ("net", "ok", True)


@needs_torch
def test_a_worker_that_compiles_a_module_of_its_own_leaks_no_semaphore(lab):
    script = """
import multiprocessing, os

def work():
    import torch
    from tinysweep.peers.torch_module import with_compiler

    with_compiler(torch.nn.ReLU(), "default", "")[0](torch.ones(2))
    os._exit(0)

if __name__ == "__main__":
    (worker := multiprocessing.get_context("forkserver").Process(target=work)).start()
    worker.join()
    print(worker.exitcode)
"""
    done = subprocess.run([sys.executable, lab.write("work.py", script)], capture_output=True, text=True, check=True)
    assert (done.stdout, "leaked semaphore" in done.stderr) == ("0\n", False)


@needs_torch
def test_inputs_and_outputs_keep_the_models_own_names(lab):
    from tinysweep.config.model_files import read_onnx

    model = built(lab.write("net.py", NET))
    assert list(model.inputs) == ["image", "shift"]
    assert [value.name for value in read_onnx(model.onnx).graph.output] == ["logits", "features"]


@needs_torch
@pytest.mark.parametrize(
    ("result", "dtype"),
    [("x.float() * 2", "bfloat16"), ("torch.special.sinc(x)", "float32")],
    ids=["bfloat16", "only the newer exporter knows it"],
)
def test_the_exported_model_gives_pytorchs_results(lab, result, dtype):
    text = "import torch\nclass Net(torch.nn.Module):\n    def forward(self, x): return {}\n"
    text += "def build(): return Net(), torch.rand(4, 4, dtype=torch.{})"
    model = built(lab.write("net.py", text.format(result, dtype)))
    np.testing.assert_allclose(model.outputs[0].numpy(), model.reference()[0], atol=1e-5)


@needs_torch
@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("return Net(), (", "return (", "should return a torch.nn.Module and its example inputs"),
        ("def build", "def built", "has no function 'build': did you mean 'built'"),
        ("randn(2, 4, 8, 8)", "randn(2, 3, 8, 8)", r"net\.py, line 12: RuntimeError: .*channels"),
        ('return {"logits"', 'return 1 or {"logits"', "returns no tensors"),
        ("* scale", "* torch.linalg.eigvalsh(features[:, :2]).sum()", "cannot export it to ONNX: .*eigh"),
    ],
)
def test_a_bad_python_file_is_explained(lab, old, new, message):
    with pytest.raises(UserError, match=message):
        built(lab.write("net.py", NET.replace(old, new)))


@needs_torch
def test_a_file_that_is_no_exported_program_is_explained(lab):
    with pytest.raises(UserError, match=r"cannot read .*net\.pt2 as an exported program"):
        built(lab.write("net.pt2", "weights"))


@needs_torch
@pytest.mark.parametrize(("form", "mode"), [("py", None), ("py", "default"), ("pt2", "max-autotune-no-cudagraphs")])
def test_the_pytorch_peer_runs_the_same_model_on_the_inputs_that_it_is_given(lab, form, mode):
    from torch._inductor import config

    from tinysweep.peers.onnx_file import reference_outputs
    from tinysweep.peers.torch_module import module_peer

    path = Path(lab.write("net.py", NET) if form == "py" else saved_program(lab))
    model = built(path)
    inputs = {name: values + 1 for name, values in model.onnx_inputs.items()}
    with config.patch(freezing=False):  # so that it is put back
        peer = module_peer(TorchDef(kind="torch", path=path), inputs, "cpu", CpuLauncher(1).foreign, mode)
        results = peer.results()
    for got, expected in zip(results, reference_outputs(model.onnx, inputs), strict=True):
        np.testing.assert_allclose(got, expected, atol=1e-5)


@pytest.mark.parametrize("name", ["minilm", "fastvit_t8", "resnet50"])
def test_a_built_in_has_the_same_varied_weights_each_time_and_its_output_follows_its_input(name):
    if extra := (definition := TorchDef(kind="torch", model=name)).missing_extra:
        pytest.skip(f"it needs `{extra}`")
    import torch

    from tinysweep.torch_models.loading import load_model

    model, again = load_model(definition, "cpu"), load_model(definition, "cpu")
    for one, other in zip(model.module.parameters(), again.module.parameters(), strict=True):
        assert torch.equal(one, other)
        assert one.std() > 0
    [x] = model.inputs.values()
    with torch.no_grad():
        [y], [flipped] = model.module(x), model.module(x.flip(-1))
    assert 0.1 < y.std() < 10
    assert (y - flipped).std() > 0.01 * y.std()


def test_the_built_in_encoder_gives_pytorchs_attention_no_mask_when_it_is_traced():
    if extra := (definition := TorchDef(kind="torch", model="minilm")).missing_extra:
        pytest.skip(f"it needs `{extra}`")
    import torch

    from tinysweep.torch_models.loading import load_model

    model = load_model(definition, "cpu")
    graph = torch.export.export(model.module, tuple(model.inputs.values())).graph
    calls = [node for node in graph.nodes if "scaled_dot_product_attention" in str(node.target)]
    assert len(calls) == 6
    assert [arg for call in calls for arg in call.args[3:] if arg] == []  # neither a mask, nor dropout, nor causal
