"""Linear layers on GGUF's weights, spelled as tinygrad's own loader spells them."""

from functools import cache

import gguf
import numpy as np
import pytest
from tinygrad.llm.gguf import ggml_data_to_tensor

from families.fusing import CPUS, compiled, given, normal, target
from families.test_cuda import needs_nvrtc
from harness import CUDA, use_tinygrad_here
from tinysweep.bridge.lowering import maths_of
from tinysweep.bridge.tracing import schedule
from tinysweep.core.linear import FORMATS, QUANTISED
from tinysweep.graph.evaluate import evaluate
from tinysweep.graph.match.kernel import match_kernel
from tinysweep.graph.regions import Wiring
from tinysweep.kernels import offers
from tinysweep.measure.verify.buffers import NAN_BYTES, KernelBuffers, load
from tinysweep.measure.verify.cases import REAL, save_case
from tinysweep.measure.verify.comparison import Wrong

KINDS = ("INT8", "K_LANES", "COLUMNS", "STAGED")
SCALES_AT = {"Q6_K": [208]} | {name: [0, 2] for name, blocks in QUANTISED.items() if blocks.has_minimum}


def weights(name, n, k, fill=None):
    """Random bytes, but for their float16 scales."""
    if name not in QUANTISED:
        return normal(n, k, dtype={"F16": "float16", "BF16": "bfloat16"}[name]).float()
    blocks, rng = QUANTISED[name], np.random.default_rng(0)
    data = rng.integers(0, 256, (n * k // blocks.size, blocks.bytes), np.uint8)
    data[:] = data if fill is None else fill
    for start in SCALES_AT.get(name, [0]):
        data[:, start : start + 2] = (rng.standard_normal((len(data), 1)) / 50).astype(np.float16).view(np.uint8)
    return ggml_data_to_tensor(given(data.ravel()), n * k, gguf.GGMLQuantizationType[name].value).reshape(n, k)


@cache
def scheduled(build):
    use_tinygrad_here()
    trace, outputs = schedule([build()])
    model, start = trace.model(list(outputs.values()), {}), dict(trace.arrays())
    [call] = model.calls
    real = [view.of(start.get(f"storage/{view.storage}", np.zeros(view.buffer.bytes, "u1"))) for view in call.views]
    return model.asts[0], real


def check(build, folder, spoil=lambda source: source, device="cpu", **limits):
    """The first candidate of each arithmetic, or of each shape on a GPU. Gives the problem and the programs."""
    (ast, real), (builder, launcher) = scheduled(build), target(device)
    maths, limits = Wiring.of(maths_of(ast)), launcher.limits.model_copy(update=limits)
    problem = match_kernel(maths.outline, range(1, len(real))).fused
    save_case(folder, ast, maths, real, maths.evaluate(real), rounded=problem.rounded)
    held, programs = KernelBuffers(launcher, folder), []
    for family, params in {tuple(map(p.get, KINDS)): (f, p) for f, p in reversed(offers(problem, limits)[0])}.values():
        program = family.build(problem, limits, params, len(real))
        programs.append(program := program.model_copy(update={"source": spoil(program.source)}))
        loaded = load(launcher, program, builder.compile(program, limits))
        for data in held.case.data_sets:
            accuracy = held.run(loaded, launcher.batch(loaded.calls(held.buffers)), data, NAN_BYTES, f" {params}")[1]
            assert data != REAL or accuracy.bound < 1e-2
    return problem, programs


@pytest.mark.parametrize("name", QUANTISED)
def test_a_dequantisation_becomes_one_load_with_the_same_values(name):
    ast, real = scheduled(lambda: normal(2, 512) @ weights(name, 3, 512).T)
    maths = maths_of(ast)
    assert list(maths.blocks.values()) == [name]
    np.testing.assert_allclose(evaluate(maths, real)[0].expected, evaluate(ast, real)[0].expected, rtol=1e-5)


@pytest.mark.parametrize("rows", [1, 7])
@pytest.mark.parametrize("name", FORMATS)
def test_every_format_is_right_and_packed_alike_for_any_rows(name, rows, tmp_path):
    limits = CPUS[(list(FORMATS).index(name) + rows // 7) % len(CPUS)]
    problem, programs = check(lambda: (normal(rows, 512) @ weights(name, 43, 512).T).silu(), tmp_path, **limits)
    assert (problem.format, problem.m, problem.n) == (name, rows, 43)
    assert {each.arithmetic for each in programs} == {"plain", *["int8_activations"] * (name in QUANTISED)}
    assert len({each.layout for each in programs}) == 1


@pytest.mark.parametrize("device", [CUDA])
@pytest.mark.parametrize(("rows", "depth"), [(1, 8704), (7, 512), (19, 256)])
@pytest.mark.parametrize("name", FORMATS)
def test_every_format_is_right_on_a_gpu(name, rows, depth, device, tmp_path):
    rows = rows if name in QUANTISED else min(rows, 8)
    _, programs = check(lambda: (normal(rows, depth) @ weights(name, 43, depth).T).silu(), tmp_path, device=device)
    assert len(programs) > 1


@needs_nvrtc
@pytest.mark.parametrize(("name", "arch"), [("BF16", "sm_90"), ("Q8_0", "sm_75"), ("Q5_K", "sm_90"), ("Q6_K", "sm_80")])
def test_it_compiles_for_cuda(name, arch):
    ast, real = scheduled(lambda: (normal(1, 512) * normal(512)) @ weights(name, 43, 512).T)
    problem = match_kernel(maths_of(ast), range(1, len(real))).fused
    assert [b"linear" in cubin for cubin in compiled(problem, len(real), arch)] == [True]


@pytest.mark.parametrize(("name", "fill"), [("Q4_0", 255), ("Q5_0", 255), ("Q6_K", 255), ("Q8_0", 128), ("Q8_0", 127)])
def test_extreme_codes_and_activations_do_not_saturate(name, fill, tmp_path):
    check(lambda: given(np.ones((2, 256), np.float32)) @ weights(name, 8, 256, fill).T, tmp_path)


def test_a_norm_before_it_a_transposed_result_and_a_cast_to_half_are_taken(tmp_path):
    def build():
        return weights("Q4_0", 24, 64).half() @ (normal(5, 64) * normal(64)).T + normal(24, 1)

    problem, programs = check(build, tmp_path)
    assert (problem.m, problem.n, bool(problem.x.computed)) == (5, 24, True)
    assert [each.arithmetic for each in programs] == ["plain"]


def test_rounded_activations_are_held_to_their_own_tight_reference(tmp_path):
    with pytest.raises(Wrong, match="'INT8': 1"):
        check(
            lambda: normal(1, 64) @ weights("Q8_0", 8, 64).T, tmp_path, lambda s: s.replace("CODE = 127", "CODE = 126")
        )


def test_other_arithmetic_on_a_block_is_not_taken_for_its_format():
    def build():
        blocks = given(np.random.default_rng(0).integers(0, 60, (8, 34), np.uint8))
        return normal(1, 32) @ (blocks[:, :2].bitcast("float16").float() * (blocks[:, 2:].float() - 128)).T

    assert not maths_of(scheduled(build)[0]).blocks


def test_weights_that_may_change_are_declined_with_the_remedy():
    ast, _ = scheduled(lambda: normal(1, 64) @ weights("Q4_0", 8, 64).T)
    assert "promise `frozen`" in match_kernel(maths_of(ast)).unmatched


def test_narrow_weights_get_a_library_kernel_without_frozen_too(lab):
    model = """
        x, w = normal(1, 256), normal(64, 256, dtype="float16")
        inputs = {"x": x}

        def build():
            return x @ w.T
    """
    finalists = lab.workload(model).strategy("library", kind="library").sweep()["library"].finalists
    assert lab.schedule().kernels[0].fused.kind == "linear"
    assert {bool(entry.program.setup) for entry in finalists} == {False, True}
