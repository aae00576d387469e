"""Row kernels, matched from real schedules and held against the kernels' composed references."""

import numpy as np
import pytest
from tinygrad import Tensor

from families.fusing import CPUS, check, compiled_for, given, normal, region
from families.test_cuda import needs_nvrtc
from harness import CPU, CUDA


def rms_norm(x):
    return (
        x
        * (x.float().square().mean(-1, keepdim=True) + 1e-5).rsqrt().cast(x.dtype)
        * normal(x.shape[-1], dtype=x.dtype)
    )


def kept_residual():
    total = (normal(6, 72) + normal(6, 72)).contiguous()
    return [total, rms_norm(total)]


def embedded():
    words, places = given([[3, -1, 49], [0, 7, 50]], "int64"), given([[2, 1, 0]], "int32")
    return (normal(50, 40)[words] + normal(3, 40)[places]).layernorm() * normal(40) + normal(40)


def rotated():
    first, second = (x := normal(3, 5, 16)).chunk(2, -1)
    return x * normal(5, 16) + (-second).cat(first, dim=-1) * normal(5, 16)


def exact_gelu(x):
    return x * (1 + (x / 2**0.5).erf()) * 0.5


def compared(dtype):
    ends = np.iinfo(dtype)
    values = np.array([ends.min, ends.min + 1, -65536, -1, 0, 65535, 65536, 2**30, 2**30 + 1, ends.max], dtype)
    return (given(values[:, None]) < given(values)).where(normal(10, 10), 9)


def masked_rows():
    seen = np.tril(np.ones((7, 21), bool), -1)
    return given(seen).where(normal(7, 21), -np.inf).softmax()


MODELS = {
    "softmax": lambda: normal(2, 3, 37).softmax(),
    "softmax down the columns": lambda: normal(2, 9, 21).softmax(1),
    "softmax with a row masked": masked_rows,
    "causal softmax": lambda: Tensor.ones(9, 9, dtype="bool", buffer=False).tril().where(normal(9, 9), -1e9).softmax(),
    "long log softmax": lambda: normal(2, 9001).log_softmax(),
    "layer norm": lambda: normal(19, 100).layernorm() * normal(100) + normal(100),
    "half residual and layer norm": lambda: (normal(5, 64, dtype="half") + normal(5, 64, dtype="half")).layernorm(),
    "bfloat rms norm": lambda: rms_norm(normal(2, 3, 48, dtype="bfloat16")),
    "a residual that is kept": kept_residual,
    "a class token and layer norm": lambda: normal(1, 1, 24).expand(2, 1, 24).cat(normal(2, 4, 24), dim=1).layernorm(),
    "look-ups and layer norm": embedded,
    "a look-up": lambda: normal(30, 13, dtype="half")[given([29, 0, 4, -30, -31], "int32")],
    "a look-up in a long table": lambda: normal(40960, 3)[given([0, 159, 160, 40959, -1, 40960], "int64")] * 2,
    "mean over tokens": lambda: normal(2, 11, 28).mean(1),
    "largest of all": lambda: normal(333).max(),
    "unit length": lambda: (x := normal(4, 50)) / x.square().sum(1, keepdim=True).sqrt().maximum(1e-12),
    "elementwise": lambda: normal(3, 1001).gelu() * normal(3, 1001),
    "gelu with erf": lambda: exact_gelu(given(np.linspace(-16, 16, 40001, dtype="float32"))),
    "half gelu with erf": lambda: exact_gelu(given(np.r_[np.linspace(-9, 9, 999), 3e4, 6e4, -6e4], "float16")),
    "powers of two": lambda: given(np.r_[np.linspace(-150, 130, 8961), np.nan, np.inf, -np.inf], "float32").exp2(),
    "large numbers compared": lambda: compared("int64"),
    "shorter ones compared": lambda: compared("int32"),
    "transpose": lambda: (normal(3, 10, 12).permute(2, 0, 1) * 2).contiguous(),
    "rotary positions": rotated,
}


@pytest.mark.parametrize("name", MODELS)
def test_rows_are_right_on_the_cpu(name, tmp_path):
    problem, limits = region(MODELS[name])[0], CPUS[list(MODELS).index(name) % 3]
    changes = [] if problem.lookups else [{"ACROSS": 1}]
    bound = 1e-3 if problem.stores[0].out.dtype == "float32" else 0.2
    check(MODELS[name], CPU, tmp_path, lambda params: params["ACROSS"], changes, bound, **limits)


@pytest.mark.parametrize("device", [CUDA])
@pytest.mark.parametrize("name", MODELS)
def test_rows_are_right_on_a_gpu(name, device, tmp_path):
    check(MODELS[name], device, tmp_path, lambda params: (params["TEAM"] > 32, params["WIDTH"]))


@needs_nvrtc
@pytest.mark.parametrize("arch", ["sm_75", "sm_90"])
@pytest.mark.parametrize("name", ["causal softmax", "look-ups and layer norm", "half gelu with erf"])
def test_rows_compile_for_cuda(name, arch):
    [cubin] = compiled_for(MODELS[name], arch)
    assert b"rows" in cubin


@pytest.mark.parametrize(
    "build",
    [
        lambda: (x := normal(6, 6).relu().contiguous()) + x.T,
        lambda: normal(6, 6).sum(0, keepdim=True).contiguous().flip(1) + 1,
        lambda: normal(6, 8).max(1).contiguous().softmax(),
        lambda: normal(5, 20).gather(1, given([[1, 2, 3]] * 5, "int32")),
    ],
)
def test_work_that_crosses_rows_is_not_matched(build):
    assert region(build)[0] is None


def test_only_the_gelu_with_erf_becomes_one_step():
    def ops(name):
        return [step.op for step in region(MODELS[name])[0].steps]

    assert ops("gelu with erf") == ["gelu"]
    assert "gelu" in ops("half gelu with erf")
    assert "gelu" not in ops("elementwise")


def test_a_long_table_is_looked_up_once_and_not_in_parts():
    problem, wiring, _ = region(MODELS["a look-up in a long table"])
    assert (len(wiring.asts), problem.shape) == (2, (6, 3))
