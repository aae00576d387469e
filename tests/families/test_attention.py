"""Attention in its many spellings, matched from real schedules and held against the kernels' composed references."""

import numpy as np
import pytest
from tinygrad import Tensor

from families.fusing import CPUS, check, compiled_for, given, normal, region, rng
from families.test_cuda import needs_nvrtc
from harness import CPU, CUDA


def heads(count, length, size, dtype, batch=2):
    """As a projection leaves them."""
    return normal(batch, length, count * size, dtype=dtype).reshape(batch, length, count, size).transpose(1, 2)


def inputs(dtype, queries=21, keys=None, size=16, width=None, count=2, kv_heads=None):
    keys, kv_heads = keys or queries, kv_heads or count
    return heads(count, queries, size, dtype), *(heads(kv_heads, keys, n, dtype) for n in (size, width or size))


def attend(query, key, value, **options):
    return query.scaled_dot_product_attention(key, value, **options)


def some_rows_masked(queries, keys):
    seen = rng.random((2, 1, queries, keys)) < 0.6
    seen[:, :, 1] = False
    seen[:, :, 2, : keys // 2] = False
    return given(seen)


def guarded(guard):
    def build(dtype):
        query, key, value = inputs(dtype, 10, 70)
        scores = query @ key.transpose(2, 3) + some_rows_masked(10, 70).where(0, -np.inf).cast(dtype)
        return guard(scores, scores.softmax()) @ value

    return build


def padded(dtype):
    """BERT's mask, which leaves a fully masked row its mean."""
    query, key, value = inputs(dtype, 33)
    mask = given([[1] * 20 + [0] * 13, [0] * 33], "int64").reshape(2, 1, 1, 33).cast(dtype)
    return (query @ key.transpose(2, 3) / 4 + (1 - mask) * (-3e38 if dtype == "float32" else -1e4)).softmax() @ value


def by_hand(dtype):
    """Heads folded into the batch, keys stored transposed, a bias, and a softmax in float32."""
    query, key, value = normal(6, 9, 24, dtype=dtype), normal(6, 24, 14, dtype=dtype), normal(6, 14, 8, dtype=dtype)
    scores = ((query * 0.2) @ key).reshape(2, 3, 9, 14) + normal(3, 9, 14, dtype=dtype)
    return scores.float().softmax().cast(dtype).reshape(6, 9, 14) @ value


def exported(dtype):
    """PyTorch's exporters scale the queries and the keys, by a number that is a tensor."""
    (query, key, value), scale = inputs(dtype), given([0.5], dtype)
    return ((query * scale) @ (key.transpose(2, 3) * scale)).softmax() @ value


def by_indices(dtype):
    query, key, value = inputs(dtype)
    later = given(np.arange(21)[:, None]) < given(np.arange(21))
    return (query @ key.transpose(2, 3) / 4 + later.where(-1e4, 0).cast(dtype)).softmax() @ value


def capped_window(dtype):
    query, key, value = inputs(dtype, 18)
    near = Tensor.ones(18, 18, dtype="bool", buffer=False).tril(2).triu(-3)
    return near.where((query @ key.transpose(2, 3) / 8).tanh() * 2, -np.inf).softmax() @ value


def with_a_past(reach):
    def build(dtype):
        query, key, value = inputs(dtype, 12, 80)
        later = Tensor.ones(12, 80, dtype="bool", buffer=False).triu(reach + 1)
        return (query @ key.transpose(2, 3) / 4).masked_fill(later, -np.inf).softmax() @ value

    return build


def divided_last(dtype):
    query, key, value = inputs(dtype)
    scores = query @ key.transpose(2, 3) / 4
    powers = (scores - scores.max(-1, keepdim=True)).exp()
    return (powers @ value) / powers.sum(-1, keepdim=True)


def rotary(dtype):
    cos, sin = normal(21, 16, dtype=dtype), normal(21, 16, dtype=dtype)
    query, key, value = inputs(dtype, count=4, kv_heads=2)
    query, key = (x * cos + (-x[..., 8:]).cat(x[..., :8], dim=-1) * sin for x in (query, key))
    return attend(query * 0.25, key, value, is_causal=True, enable_gqa=True)


MODELS = {
    "plain": lambda dtype: attend(*inputs(dtype, 64, size=32)),
    "causal": lambda dtype: attend(*inputs(dtype, 150, count=1), is_causal=True),
    "cross": lambda dtype: attend(*inputs(dtype, 7, 45, size=20, width=13)),
    "grouped": lambda dtype: attend(*inputs(dtype, count=6, kv_heads=2), enable_gqa=True),
    "long": lambda dtype: attend(*inputs(dtype, 200, 300, size=72, count=1)),
    "one query": lambda dtype: attend(*inputs(dtype, 1, 40)),
    "wide heads": lambda dtype: attend(*inputs(dtype, 9, size=256, count=1)),
    "boolean mask": lambda dtype: attend(*inputs(dtype, 19, 70), attn_mask=some_rows_masked(19, 70)),
    "zeros for NaN": guarded(lambda scores, weights: weights.isnan().where(0, weights)),
    "zeros for no keys": guarded(lambda scores, weights: (scores.max(-1, keepdim=True) == -np.inf).where(0, weights)),
    "padding mask": padded,
    "by hand": by_hand,
    "exported": exported,
    "all scaled": lambda dtype: attend(*(each / 3 for each in inputs(dtype))),
    "masked by indices": by_indices,
    "capped window": capped_window,
    "with a past": with_a_past(68),
    "first rows see nothing": with_a_past(-3),
    "divided last": divided_last,
    "gated": lambda dtype: attend(*inputs(dtype)) * normal(2, 2, 21, 16, dtype=dtype).sigmoid(),
    "rotary": rotary,
}
BUILDS = {
    (name, dtype): lambda build=build, dtype=dtype: build(dtype)
    for name, build in MODELS.items()
    for dtype in ("float32", "float16", "bfloat16")
}
NARROW = [("causal", "float16"), ("rotary", "float16"), ("boolean mask", "bfloat16")]


@pytest.mark.parametrize(("name", "dtype"), [(name, "float32") for name in MODELS] + NARROW)
def test_attention_is_right_on_the_cpu(name, dtype, tmp_path):
    limits, blocks = CPUS[list(MODELS).index(name) % 3], {"MR": 4, "BLOCK": 12, "PACK": int(dtype != "float32")}
    check(BUILDS[name, dtype], CPU, tmp_path, lambda _: 0, [blocks], 1e-3 if dtype == "float32" else 1, **limits)


@pytest.mark.parametrize("device", [CUDA])
@pytest.mark.parametrize(("name", "dtype"), [key for key in BUILDS if key[1] != "bfloat16" or key in NARROW])
def test_attention_is_right_on_a_gpu(name, dtype, device, tmp_path):
    bound = 1e-3 if dtype == "float32" else 1
    check(
        BUILDS[name, dtype],
        device,
        tmp_path,
        lambda params: (params.get("WARPGROUPS"), "STAGES" in params, "TEAM" in params),
        bound=bound,
    )


@needs_nvrtc
@pytest.mark.parametrize(
    ("name", "arch", "count"), [("rotary", "sm_75", 1), ("rotary", "sm_80", 2), ("causal", "sm_90", 3)]
)
def test_attention_compiles_for_cuda(name, arch, count):
    assert [b"attention_" in cubin for cubin in compiled_for(BUILDS[name, "float16"], arch)] == [True] * count


@pytest.mark.parametrize("dtype", ["float32", "float16"])
@pytest.mark.parametrize(
    ("name", "reach"), [("causal", 0), ("rotary", 0), ("with a past", 68), ("capped window", None)]
)
def test_a_causal_mask_is_known_as_one(name, reach, dtype):
    assert region(BUILDS[name, dtype])[0].causal == reach


def test_scaled_queries_and_keys_are_not_copied():
    assert region(BUILDS["exported", "float16"])[0].is_plain


def weighted(weights):
    query, key, value = inputs("float32", 16)
    return weights(query @ key.transpose(2, 3)) @ value


def with_its_scores():
    query, key, value = inputs("float32")
    return [scores := (query @ key.transpose(2, 3)).contiguous(), scores.softmax() @ value]


@pytest.mark.parametrize(
    "build",
    [
        lambda: weighted(lambda scores: scores.softmax(-2)),
        lambda: weighted(lambda scores: scores.log_softmax()),
        lambda: weighted(lambda scores: scores.softmax().square()),
        lambda: weighted(lambda scores: (x := (scores - scores.max(-1, True)).exp2()) / x.sum(-1, True)),
        lambda: weighted(lambda scores: (x := (scores - scores.max(-1, True)).exp()) / (x.sum(-1, True) + 1)),
        with_its_scores,
    ],
)
def test_what_only_resembles_attention_is_not_matched(build):
    assert region(build)[0] is None
