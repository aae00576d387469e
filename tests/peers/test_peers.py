"""Each vendor method is held against the same reference as our kernels, so `ok` means that it did the same job."""

import os

import pytest

from harness import CPU, CUDA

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


def test_openblas_says_whether_its_kernels_were_its_own_choice(lab):
    lab.workload("normal(16, 16) @ normal(16, 16)").sweep()
    (row,) = [row for row in lab.time().kernels[0].peers if row.config == "OpenBLAS"]
    assert ("kernels forced by OPENBLAS_CORETYPE" in row.detail) == ("OPENBLAS_CORETYPE" in os.environ)


def test_a_kernel_that_no_library_computes_has_no_peer(lab):
    lab.workload("(normal(8, 8) @ normal(8, 8)).abs().sqrt(), normal(8, 8).max(1)").sweep()
    timing = lab.time()
    assert [kernel.peer for kernel in timing.kernels] == [None, None]
    assert timing.peer is None
