"""The integer problems, matched from real schedules, and the CPU's families for them."""

import platform
import re
import shutil

import numpy as np
import pytest
from tinygrad import Tensor

from families.foreign import check_on_neon, check_with_gcc
from families.fusing import CPUS
from families.quantised_layers import PRODUCTS, drawn, given, rng
from families.scheduled import check, kernels_of, machine, programs
from tinysweep.core.program import Limits
from tinysweep.devices import clang, host
from tinysweep.kernels import offers
from tinysweep.measure.verify.comparison import Wrong

# What `vpdpbusd` is documented to do, for processors and emulators that lack it. Each pair of products may saturate.
BYTE_DOT = """#define BYTE_DOT(sum, a, b) for (int l = 0; l < PIECE_LANES; l++) for (int h = 0; h < 32; h += 16) { \\
  int pair = (u8)(a[l] >> h) * (i8)(b[l] >> h) + (u8)(a[l] >> h >> 8) * (i8)(b[l] >> h >> 8); sum[l] += %s; }
"""
on_x86 = pytest.mark.skipif(platform.machine() != "x86_64", reason="needs x86")


def quantise():
    x = given(np.append(rng.standard_normal(3 * 5 * 41 - 4) * 90, [3e9, -3e9, 1e30, -1e30]).astype(np.float32))
    y = (x.reshape(3, 205).round() + drawn("int8", 1)).clamp(-128, 127).cast("int8")
    return [y.T.contiguous()], {"x": x}


def ties():
    x = given(np.arange(-40, 600, dtype=np.float32) / 2)
    return [(x.round() + 3).clamp(0, 255).cast("uint8")], {"x": x}


def truncated():
    x = given(rng.standard_normal((7, 37), np.float32) * 200)
    return [(x * given(rng.random(37, np.float32)) + 0.4999999).int().clamp(0, 255).cast("uint8")], {"x": x}


def floored():
    x = given(rng.standard_normal(99, np.float32) * 99)
    return [x.floor().clamp(-128, 127).cast("int8")], {"x": x}


def added():
    a, b = drawn("uint8", 5000), drawn("int8", 5000)
    total = (a.int() - drawn("uint8", 1)) * 0.3 + (b.int() - 5) * 0.8
    return [(total.round() + 9).clamp(9, 200).cast("uint8")], {"a": a, "b": b}


MAPS = {"quantise": quantise, "ties": ties, "truncated": truncated, "floored": floored, "added": added}
LAYERS = PRODUCTS | MAPS


def only(name):
    [kernel] = kernels_of(LAYERS[name])
    assert kernel.problem, kernel.unmatched
    return kernel


@pytest.mark.parametrize("name", LAYERS)
def test_a_layer_is_right_at_any_width(name, tmp_path):
    kernel, index = only(name), list(LAYERS).index(name)
    assert kernel.problem.kind == ("byte_map" if name in MAPS else "byte_product")
    changes = [] if name in MAPS else [{"PACK_ONCE": 0, "BLOCK": 1}]
    assert ("extreme" in check(kernel, tmp_path / "own", changes=changes)) == (name in PRODUCTS)
    check(kernel, tmp_path / "other", count=1, **CPUS[1 + index % 2])


@on_x86
@pytest.mark.parametrize("name", [name for name in PRODUCTS if "depthwise" not in name])
def test_sums_of_whole_bytes_are_corrected_for_the_zero_points(name, tmp_path):
    check(only(name), tmp_path, count=1, prefix=BYTE_DOT % "pair")


@pytest.mark.parametrize("name", ["pointwise sums", "window sums", "dilated groups", "vector", "many squares"])
def test_amx_s_candidates_are_right_with_or_without_it(name, tmp_path):
    kernel, limits = only(name), {**CPUS[1], "has_byte_tiles": True}
    offered = offers(kernel.problem, machine("cpu")[1].limits.model_copy(update=limits))[0]
    tiled = [params for _, params in offered if params.get("TILES")]
    check(kernel, tmp_path, count=0, changes=[tiled[0], tiled[-1] | {"BLOCK": 8}], **limits)


@on_x86
def test_extreme_bytes_catch_a_sum_that_saturates(tmp_path):
    def gentle():
        a, b = given(rng.integers(0, 64, (6, 32), np.uint8)), given(rng.integers(-64, 64, (32, 8), np.int8))
        return [a.int() @ b.int()], {"a": a}

    if "vnni" in " ".join(host.features()):
        pytest.skip("the real instruction takes the place of the faulty one")
    with pytest.raises(Wrong, match="on extreme data"):
        check(*kernels_of(gentle), tmp_path, prefix=BYTE_DOT % "MAX(-32768, MIN(32767, pair))")


PORTED = ["pointwise", "first layer", "window sums", "batches", "depthwise", "depthwise sums", "residual", "quantise"]


@pytest.mark.skipif(not shutil.which("qemu-aarch64-static"), reason="needs qemu-user-static")
@pytest.mark.parametrize(("features", "instruction"), [("armv8.2-a+dotprod", "sdot"), ("armv8-a", "smull")])
@pytest.mark.parametrize("name", PORTED)
def test_neon_is_right_under_qemu(name, features, instruction, tmp_path):
    """Also with vectors twice as wide as its own, as in an export from x86."""
    assembly = check_on_neon(only(name), tmp_path, features, **CPUS[2 * (PORTED.index(name) % 2)])
    assert (instruction in assembly) == (name in PRODUCTS and "depthwise" not in name)


@on_x86
@pytest.mark.skipif(not shutil.which("gcc"), reason="needs gcc")
@pytest.mark.parametrize("arch", ["native", "x86-64"])
@pytest.mark.parametrize("name", ["first layer", "window sums", "depthwise", "residual", "truncated"])
def test_gcc_builds_them_too(name, arch, tmp_path):
    check_with_gcc(only(name), tmp_path, arch)


@pytest.mark.parametrize(
    ("arch", "cpu"), [("alderlake", CPUS[0]), ("icelake-server", CPUS[1]), ("icelake-server", CPUS[0])]
)
def test_vnni_is_used_where_the_target_has_it(arch, cpu):
    [program] = programs(only("pointwise"), machine("cpu")[1].limits.model_copy(update=cpu), 1)
    flags = ["-S", "-x", "c", *clang.FLAGS, "--target=x86_64-none-unknown-elf", f"-march={arch}", "-", "-o", "-"]
    assembly = clang.run_tool([*clang.command(None), *flags], program.source).decode()
    assert "vpdpbusd" in assembly
    assert "vpmaddwd" not in assembly


@pytest.mark.parametrize("name", ["pointwise", "first layer"])
def test_a_rounding_is_one_step(name):
    assert [step.op for step in only(name).problem.epilogue] == ["mul", "round", "add"]


def test_only_constant_weights_are_packed_once():
    limits = machine("cpu")[1].limits
    assert {params["PACK_ONCE"] for _, params in offers(only("pointwise").problem, limits)[0]} == {0, 1}
    assert {params["PACK_ONCE"] for _, params in offers(only("batches").problem, limits)[0]} == {0}


@pytest.mark.parametrize("language", ["cuda", "opencl"])
@pytest.mark.parametrize("name", ["pointwise", "added"])
def test_gpus_have_no_family_for_them(name, language):
    assert offers(only(name).problem, Limits(language=language)) == ([], [])


def _declined(forward):
    def build():
        x, w = drawn("uint8", 1, 4, 6, 6), drawn("int8", 5, 4, 3, 3)
        return [forward(x, w.int())], {"x": x}

    return build


@pytest.mark.parametrize(
    ("forward", "reason"),
    [
        (lambda x, w: (x.int() - 300).conv2d(w), "not a byte less its zero point"),
        (lambda x, w: (x.int() - drawn("uint8", 4, 1, 1)).conv2d(w), "changes along the sum"),
        (lambda x, w: (x.pad((1, 1, 1, 1)).int() - 3).conv2d(w), "padding|not a byte"),
        (lambda x, w: x.int().conv2d(w) * 3, "it stores int32"),
        (lambda x, w: (x.int().conv2d(w) * 0.5).cast("uint8"), "without a clamp"),
        (lambda x, w: x.int().conv2d(w) + Tensor(np.ones((4, 4), np.int32)).realize(), "from pixel to pixel"),
    ],
)
def test_what_is_not_exact_in_these_terms_is_declined(forward, reason):
    kernel = kernels_of(_declined(forward))[-1]
    assert kernel.problem is None
    assert re.search(reason, kernel.unmatched), kernel.unmatched
