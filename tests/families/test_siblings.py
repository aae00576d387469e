"""Products of one input, as one launch on CUDA."""

from functools import partial

import pytest

from families.fusing import check, compiled_for, normal, region
from families.test_cuda import needs_nvrtc
from harness import CUDA


def projections(dtype):
    """As PyTorch's exporter leaves them: each in another layout."""
    x = normal(2, 20, 256, dtype=dtype)
    query, key, value = (x @ normal(256, 48, dtype=dtype) + normal(48, dtype=dtype) for _ in range(3))
    return [(query.reshape(2, 20, 3, 16).transpose(1, 2) * 0.5).contiguous(), key.transpose(1, 2).contiguous(), value]


def gate_and_up(dtype):
    x = normal(9, 40, dtype=dtype)
    return [(x @ normal(70, 40, dtype=dtype).T).silu(), x @ normal(70, 40, dtype=dtype).T]


BUILDS = [partial(build, dtype) for build in (projections, gate_and_up) for dtype in ("float32", "float16")]


@pytest.mark.parametrize("device", [CUDA])
@pytest.mark.parametrize("build", BUILDS)
def test_siblings_are_right_on_a_gpu(build, device, tmp_path):
    check(build, device, tmp_path, lambda params: ("WM" in params, params["CLUSTER"]))


@needs_nvrtc
@pytest.mark.parametrize("arch", ["sm_75", "sm_90"])
def test_siblings_compile_for_cuda(arch):
    assert [b"siblings" in cubin for cubin in compiled_for(BUILDS[1], arch)] == [True, True]


def test_a_product_that_reads_anothers_result_is_no_sibling():
    def gated():
        x = normal(9, 40)
        return (x @ normal(40, 70)).silu().contiguous() * (x @ normal(40, 70))

    assert (region(BUILDS[2])[0].kind, region(gated)[0].kind) == ("siblings", "chain")
