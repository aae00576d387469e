"""Sums of products that no special family takes, matched from real schedules."""

import re
import shutil

import numpy as np
import pytest

from families.foreign import check_on_neon, check_with_gcc
from families.fusing import CPUS, given, normal, rng
from families.scheduled import check, kernels_of, machine, programs
from tinysweep.core.program import Limits
from tinysweep.kernels import offers


def layer(shape, forward, dtype="float32"):
    def build():
        x = normal(*shape, dtype=dtype)
        return [forward(x)], {"x": x}

    return build


def image_gradient(window=(3, 3), groups=1, **options):
    def forward(x):
        y = x.conv2d(normal(10, 6 // groups, *window), groups=groups, **options)
        return y.gradient(x, gradient=normal(*y.shape))[0]

    return layer((2, 6, 10, 12), forward)


def one_hot():
    """float32 cannot tell these numbers apart."""
    x, numbers = given(rng.integers(0, 9, (40, 1), np.int32) + 2**30), given(np.arange(9, dtype=np.int32) + 2**30)
    return [(x == numbers).float() @ normal(9, 12)], {"x": x}


# With each, the terms of a sum that are left once the masked ones are dropped.
LAYERS = {
    "transposed": (
        layer((2, 5, 6, 7), lambda x: x.conv_transpose2d(normal(5, 9, 2, 2), normal(9), stride=2).relu()),
        5,
    ),
    "overlapping": (layer((1, 5, 6, 7), lambda x: x.conv_transpose2d(normal(5, 9, 3, 4), stride=2, padding=1)), 20),
    "transposed 1-D": (layer((1, 6, 21), lambda x: x.conv_transpose2d(normal(6, 4, 10), groups=2, stride=5)), 6),
    "flipped": (layer((1, 4, 6, 7), lambda x: x.conv_transpose2d(normal(4, 5, 3, 3), dilation=2)), 36),
    "half": (layer((1, 4, 6, 7), lambda x: x.conv_transpose2d(normal(4, 5, 4, 4, dtype="half"), stride=2), "half"), 16),
    "gradient": (image_gradient(padding=1), 90),
    "strided gradient": (image_gradient(stride=2, padding=1), 40),
    "grouped gradient": (image_gradient((2, 3), groups=2, dilation=2), 30),
    "3-D": (layer((1, 3, 4, 5, 9), lambda x: x.conv2d(normal(7, 3, 3, 2, 3), padding=1)), 54),
    "joined": (
        layer((1, 5, 7, 9), lambda x: x.cat(normal(1, 3, 7, 9), dim=1).conv2d(normal(6, 8, 3, 3), padding=1)),
        72,
    ),
    "reflected": (layer((1, 3, 7, 9), lambda x: x.pad((1, 1, 1, 1), mode="reflect").conv2d(normal(6, 3, 3, 3))), 27),
    "enlarged": (layer((1, 3, 5, 6), lambda x: x.repeat_interleave(2, 3).conv2d(normal(6, 3, 3, 3), padding=1)), 27),
    "pooled": (layer((2, 3, 10, 14), lambda x: x.conv2d(normal(40, 3, 3, 3), normal(40)).relu().max((2, 3))), 27),
    "padded": (layer((1, 3, 9, 9), lambda x: x.conv2d(normal(8, 3, 3, 3), padding=1).pad((1, 2, 1, 0), value=-9)), 27),
    "averaged": (layer((1, 16, 30), lambda x: x.conv2d(normal(11, 16, 5)).gelu().mean(2) + normal(11)), 80),
    "one hot": (one_hot, 9),
}


def indexed(name):
    [kernel] = (each for each in kernels_of(LAYERS[name][0]) if each.wiring.outline.find("REDUCE"))
    assert kernel.problem, kernel.unmatched
    assert kernel.problem.kind == "indexed"
    return kernel


@pytest.mark.parametrize("name", LAYERS)
def test_it_is_right_and_drops_the_masked_terms(name, tmp_path):
    kernel = indexed(name)
    assert kernel.problem.k == LAYERS[name][1]
    check(kernel, tmp_path, count=1, changes=[{"KC": 7, "COMPUTE_ONCE": 0}], **CPUS[list(LAYERS).index(name) % 3])


SCATTERED = {
    "max pool": layer((2, 5, 9, 22), lambda x: x.max_pool2d(3, 2, padding=1)),
    "its gradient": layer((2, 3, 6, 10), lambda x: x.max_pool2d().gradient(x, gradient=normal(2, 3, 3, 5))[0]),
    "half max pool": layer((1, 3, 8, 20), lambda x: x.max_pool2d(2), "half"),
    "average pool": layer((1, 35, 7, 9), lambda x: x.avg_pool2d(3, 1, padding=1).relu()),
    "nearest": layer((1, 4, 5, 9), lambda x: x.pad((1, 0, 0, 1)).repeat_interleave(3, 3).pad((2, 0))),
    "bilinear": layer((1, 3, 5, 9), lambda x: x.interpolate((11, 20), mode="linear")),
    "joined": layer((2, 3, 5, 9), lambda x: x.cat(normal(2, 3, 5, 4).relu(), dim=3)),
    "reflected": layer((1, 3, 7, 9), lambda x: x.pad((2, 1, 1, 3), mode="reflect")),
}


@pytest.mark.parametrize("name", SCATTERED)
def test_what_moves_pixels_about_is_right(name, tmp_path):
    kernel = kernels_of(SCATTERED[name])[-1]
    assert kernel.problem, kernel.unmatched
    assert kernel.problem.kind == "scatter"
    check(kernel, tmp_path / "own")
    check(kernel, tmp_path / "other", count=1, **CPUS[1 + len(name) % 2])


def test_a_gradient_for_the_weights_is_offered_both_families(lab):
    body = "(x := normal(2, 4, 8, 8)).conv2d(w := normal(6, 4, 3, 3)).gradient(w, gradient=normal(2, 6, 6, 6))"
    rows = lab.workload(body).strategy("library", kind="library").rows().values()
    assert {row.config.split()[0] for row in rows if row.status == "ok"} >= {"conv", "indexed"}
    assert {row.status for row in rows} <= {"ok", "duplicate", "too_slow"}


def test_the_mean_of_an_image_is_a_row(tmp_path):
    [kernel] = kernels_of(layer((1, 6, 5, 7), lambda x: (x * normal(6, 1, 1)).gelu().mean((2, 3))))
    assert (kernel.problem.kind, kernel.problem.length) == ("rows", 35)
    check(kernel, tmp_path)


@pytest.mark.skipif(not shutil.which("gcc"), reason="needs gcc")
def test_gcc_builds_it_too(tmp_path):
    check_with_gcc(indexed("strided gradient"), tmp_path, "native")


@pytest.mark.skipif(not shutil.which("qemu-aarch64-static"), reason="needs qemu-user-static")
@pytest.mark.parametrize("name", ["overlapping", "pooled"])
def test_it_is_right_on_neon(name, tmp_path):
    check_on_neon(indexed(name), tmp_path, "armv8-a", **CPUS[2])


def test_only_constant_weights_are_copied_once():
    limits, weights = machine("cpu")[1].limits, normal(5, 9, 2, 2)
    assert {len(program.setup) for program in programs(indexed("transposed"), limits, 99)} == {0, 1}
    [changing] = kernels_of(lambda: ([normal(1, 5, 6, 7).conv_transpose2d(weights, stride=2)], {"w": weights}))
    assert {len(program.setup) for program in programs(changing, limits, 99)} == {0}


@pytest.mark.parametrize("language", ["cuda", "opencl"])
def test_gpus_have_no_family_for_it(language):
    assert offers(indexed("gradient").problem, Limits(language=language)) == ([], [])


def test_a_declined_kernel_that_matters_is_named_at_the_end(lab):
    body = "[normal(96, 96, dtype='float64') @ normal(96, 96, dtype='float64'), given([1, 2], 'int32') // 3]"
    lab.workload(body).strategy("library", kind="library").configure(figures={"formats": []})
    [line] = (line for line in lab.run().splitlines() if line.startswith("  in w, "))
    assert re.fullmatch(r"  in w, kernel \d \(r_96_96_96.*\) takes \d+%, and no family matches it: .*float64", line)
