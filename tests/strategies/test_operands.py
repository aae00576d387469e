"""Computed factors and bfloat16, through the real sweep."""

import pytest

from harness import CPU, CUDA
from tinysweep.core.records import Peers, Probe
from tinysweep.kernels import families

NORM_THEN_LINEAR = """
    from tinygrad import nn

    def build():
        def drawn(*shape): return normal(*shape).cast("{dtype}").realize()
        norm, linear = nn.RMSNorm(72), nn.Linear(72, 40, bias=False)
        norm.weight, linear.weight = drawn(72), drawn(40, 72)
        return linear(norm(drawn({rows}, 72)))
"""
DEQUANTISED = """
    inputs = {"x": normal(5, 64)}

    def build():
        weight, zero = given(rng.integers(0, 256, (24, 64)), "uint8"), given(rng.integers(0, 256, (24, 1)), "uint8")
        return inputs["x"] @ ((weight.int() - zero.int()) * normal(24, 1)).T
"""


def library_rows(lab, device):
    sweep = lab.configure(devices=[device]).strategy("lib", kind="library", total_seconds=2).sweep()["lib"]
    assert {row.status for row in sweep.measurements} <= {"ok", "too_slow", "duplicate"}
    return [row for row in sweep.measurements if row.status == "ok"]


def peer_rows(lab):
    lab.time()
    return Peers.load(lab.paths.peers(lab.device, lab.name)).kernels[0]


@pytest.mark.parametrize("rows", [1, 33])
@pytest.mark.parametrize("dtype", ["float32", "float16", "bfloat16"])
@pytest.mark.parametrize("device", [CPU, CUDA])
def test_a_norm_and_a_linear_layer_go_to_the_library(lab, device, dtype, rows):
    lab.workload(NORM_THEN_LINEAR.format(dtype=dtype, rows=rows))
    assert {row.kernel for row in library_rows(lab, device)} == {0, 1}
    assert lab.scheduled.kernels[1].problem.a.dtype == dtype


@pytest.mark.parametrize("device", [CPU, CUDA])
def test_constant_weights_are_dequantised_once_or_in_every_run(lab, device):
    [kernel] = lab.configure(devices=[device]).workload(DEQUANTISED).schedule().kernels
    limits = Probe.load(lab.paths.probe(device)).limits
    firsts = families(limits.language)[0].space(kernel.problem, limits)[:2]
    configs = [" ".join(["matvec", *(f"{name}={value}" for name, value in params.items())]) for params in firsts]
    rows = lab.strategy("lib", kind="library", configs=configs).rows()
    once, always = (rows[each] for each in configs)
    assert (once.status, once.setup_bytes, always.setup_bytes) == ("ok", 24 * 64 * 4, None)
    assert always.status in ("ok", "too_slow")


def test_peers_say_why_they_decline_a_computed_factor(lab):
    lab.workload(DEQUANTISED).sweep()
    rows = peer_rows(lab)
    assert {(row.status, row.detail.partition(",")[0]) for row in rows} == {("invalid", "a factor is computed")}


@pytest.mark.parametrize(
    "definition",
    [
        {"kind": "matmul", "m": 24, "n": 40, "k": 72, "dtype": "bf16", "transpose_b": True},
        {"kind": "conv2d", "input": [1, 8, 9, 9], "weight": [16, 8, 3, 3], "padding": 1, "dtype": "bfloat16"},
    ],
    ids=["matmul", "conv2d"],
)
@pytest.mark.parametrize("device", [CPU, CUDA])
def test_the_built_in_kinds_take_bfloat16_and_have_peers(lab, device, definition):
    if device == "cuda":
        pytest.importorskip("torch")
    assert library_rows(lab.configure(workloads=["w"], workload_defs={"w": definition}), device)
    assert {factor.dtype for factor in lab.scheduled.kernels[0].problem.factors.values()} == {"bfloat16"}
    assert {row.status for row in peer_rows(lab)} == {"ok"}
