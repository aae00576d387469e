"""Attention over a cache whose length is a variable, checked at the ends of its range and at the tiles' borders."""

import pytest
from tinygrad import Tensor, Variable

from families.fusing import CPUS, check, compiled_for, normal, region
from families.test_cuda import needs_nvrtc
from harness import CPU, CUDA
from tinysweep.measure.verify.cases import load_case

CONTEXT = 90


def cached(count, dtype, groups, size=32):
    def build():
        start = Variable("position", 0, CONTEXT - count).bind(41)
        keys, values = (normal(2, 1, CONTEXT, size, dtype=dtype)[:, :, : start + count].float() for _ in range(2))
        places = Tensor.arange(CONTEXT)[: start + count] - Tensor.arange(count)[:, None]
        mask = places <= Tensor(start) if count > 1 else None
        return normal(2, groups, count, size).scaled_dot_product_attention(keys, values, mask)

    return build


def repeated_heads():
    end = Variable("position", 0, CONTEXT - 1).bind(41) + 1
    keys, values = (normal(1, 2, CONTEXT, 32)[:, :, :end] for _ in range(2))
    return normal(1, 6, 1, 32).scaled_dot_product_attention(keys, values, enable_gqa=True)


BUILDS = {
    "repeated heads": repeated_heads,
    "a token": cached(1, "float32", 1),
    "a token, in groups": cached(1, "float16", 3),
    "odd heads": cached(1, "float16", 1, size=20),
    "a few tokens": cached(3, "bfloat16", 2),
    "a chunk": cached(16, "float16", 2),
}


@pytest.mark.parametrize("limits", CPUS, ids=lambda limits: str(limits["vector_bytes"]))
@pytest.mark.parametrize("name", BUILDS)
def test_it_is_right_at_every_checked_length(name, limits, tmp_path):
    growth = region(BUILDS[name])[0].growth
    check(BUILDS[name], CPU, tmp_path, lambda params: tuple(params), bound=1e-3, **limits)
    assert {f"variable={growth.least}", f"variable={growth.most}"} <= set(load_case(tmp_path).data_sets)


@pytest.mark.parametrize("device", [CUDA])
@pytest.mark.parametrize("name", BUILDS)
def test_it_is_right_on_a_gpu(name, device, tmp_path):
    check(BUILDS[name], device, tmp_path, lambda params: params["UNROLL"], [{"THREADS": 32, "UNROLL": 1}], 1e-3)


@needs_nvrtc
def test_it_compiles_for_cuda():
    assert [b"attention_decode" in cubin for cubin in compiled_for(BUILDS["a chunk"], "sm_90")] == [True]
