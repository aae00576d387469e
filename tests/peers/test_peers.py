"""Each vendor method is held against the same reference as our kernels, so `ok` means that it did the same job."""

import timeit
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import onnxruntime
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from harness import CPU, CUDA
from onnx_models import write_onnx
from tinysweep.bridge.environment import worker_environment
from tinysweep.config.devices import DeviceDef
from tinysweep.devices import host
from tinysweep.peers.blas import Blas
from tinysweep.peers.onnx_file import file_runner

LAYERS = """
    def build():
        image = normal(2, 6, 9, 11)
        return [
            (normal(12, 20) @ normal(16, 20).T + normal(16)).gelu(),
            normal(3, 5, 7) @ normal(3, 7, 4) * 0.5,
            normal(1, 24) @ normal(8, 24, dtype="float16").T,
            image.conv2d(normal(8, 6, 1, 1), normal(8)).relu().permute(0, 2, 3, 1).contiguous(),
            image.conv2d(normal(4, 6, 3, 3), normal(4), stride=2, padding=(0, 1, 1, 0)).relu(),
            image.conv2d(normal(4, 6, 3, 3), stride=2, padding=1).permute(0, 2, 3, 1).contiguous(),
            image.conv2d(normal(6, 1, 3, 3), groups=6, padding=2, dilation=2).silu(),
            image.conv2d(normal(4, 3, 2, 2), groups=2).relu6(),
        ]
"""
CHAIN = """
    def build():
        x = normal(1, 8, 6, 10).conv2d(normal(4, 8, 1, 1), normal(4)) * normal(1, 4, 1, 1) + normal(1, 4, 6, 10)
        x = x.conv2d(normal(4, 1, 3, 3), normal(4), groups=4, padding=1).hardswish()
        return x.reshape(4, 60).T @ normal(4, 5)
"""
PRODUCT = {"cpu": "OpenBLAS", "cuda": "cuBLAS"}
CONVOLUTION = {"cpu": "ONNX Runtime Conv", "cuda": "cuDNN channels-last"}


@pytest.mark.parametrize("device", [CPU, CUDA])
def test_every_way_of_every_library_computes_the_kernel(lab, device):
    if device == "cuda":
        pytest.importorskip("torch")
    lab.configure(devices=[device]).workload(LAYERS).sweep()
    timing = lab.time()
    assert len(timing.kernels) == 8
    assert [row for kernel in timing.kernels for row in kernel.peers if row.status != "ok"] == []
    assert all(kernel.peer.time_us > 0 for kernel in timing.kernels)
    ways = [{row.config for row in kernel.peers} for kernel in timing.kernels]
    assert any({PRODUCT[device], CONVOLUTION[device]} <= names for names in ways), "a 1×1 convolution is tried as both"
    assert sum("nearest equivalent" in kernel.peer.detail for kernel in timing.kernels) == 1


@pytest.mark.parametrize("device", [CPU, CUDA])
def test_a_whole_model_gets_one_peer_that_runs_all_of_it(lab, device):
    if device == "cuda":
        pytest.importorskip("torch")
    lab.configure(devices=[device]).workload(CHAIN).sweep()
    timing = lab.time()
    assert len(timing.kernels) == 3
    assert (timing.peer.status, timing.tuned.status) == ("ok", "ok")
    assert timing.peer.error < 1e-5


@pytest.mark.parametrize(
    "name",
    [
        "OPENBLAS_CORETYPE",
        "OPENBLAS_L2_SIZE",
        "OMP_THREAD_LIMIT",
        "MKL_CBWR",
        "ONEDNN_MAX_CPU_ISA",
        "TORCHDYNAMO_DISABLE",
    ],
)
def test_a_stray_variable_does_not_steer_a_peer(monkeypatch, tmp_path, name):
    monkeypatch.setenv(name, "1")
    monkeypatch.setenv("CUDNN_PATH", "/somewhere")
    variables = worker_environment(DeviceDef(target="CPU", threads=3), tmp_path)
    assert (variables.get(name), variables["CUDNN_PATH"], variables["OMP_NUM_THREADS"]) == (None, "/somewhere", "3")


@pytest.fixture
def sessions(monkeypatch):
    """Those that ONNX Runtime opens."""
    opened, real = [], onnxruntime.InferenceSession

    def watched(*arguments, **options):
        opened.append(real(*arguments, **options))
        return opened[-1]

    monkeypatch.setattr(onnxruntime, "InferenceSession", watched)
    return opened


def test_weights_that_are_also_listed_as_inputs_are_constants_for_onnx_runtime(tmp_path, sessions):
    graph = "(float[4, 8] x, float[8, 8] w) => (float[4, 8] y) { y = MatMul(x, w) }"
    write_onnx(tmp_path / "net.onnx", graph, {"w": np.eye(8, dtype=np.float32)})
    _, [y] = file_runner(tmp_path / "net.onnx", {"x": np.ones((4, 8), np.float32)}, 1)
    assert (y == 1).all()
    assert [session.get_overridable_initializers() for session in sessions] == [[]]


@pytest.mark.parametrize("fastest", [1, 2])
def test_onnx_runtime_takes_second_hardware_threads_only_if_they_help(tmp_path, monkeypatch, sessions, fastest):
    def threads():
        return sessions[-1].get_session_options().intra_op_num_threads

    monkeypatch.setattr(host, "_read", lambda path: "0-63")  # every processor is a thread of one core
    monkeypatch.setattr(timeit, "timeit", lambda *_, **__: 1 if threads() == fastest else 2)
    file_runner(Path(write_onnx(tmp_path / "net.onnx")), {"x": np.ones((1, 4, 8, 8), np.float32)}, 2)
    assert threads() == fastest


def test_a_kernel_that_no_library_computes_has_no_peer(lab):
    lab.workload("(normal(8, 8) @ normal(8, 8)).abs().sqrt(), normal(8, 8).max(1)").sweep()
    timing = lab.time()
    assert [kernel.peer for kernel in timing.kernels] == [None, None]
    assert timing.peer is None


@pytest.mark.parametrize("fastest", [1, 2])
def test_blas_takes_second_hardware_threads_only_if_they_help(monkeypatch, fastest):
    def threads():
        return next(pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas")

    monkeypatch.setattr(host, "cores", lambda: 1)
    monkeypatch.setattr(timeit, "timeit", lambda *_, **__: 1 if threads() == fastest else 2)
    launcher = SimpleNamespace(limits=host.limits(2), foreign=lambda run: run)
    with threadpool_limits():
        assert Blas(launcher).build([], [], []).detail.endswith(f"{fastest} threads")
        assert threads() == fastest
