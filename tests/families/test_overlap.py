"""tinygrad's own CUDA kernels, as launches that start early."""

from unittest.mock import patch

import pytest

from families.fusing import normal
from families.test_cuda import CARDS, needs_nvrtc
from families.test_linear import scheduled
from tinysweep.bridge.lowering import Lowerer
from tinysweep.config.devices import DeviceDef
from tinysweep.core.candidate import Tiling
from tinysweep.devices.cuda.compiler import compile_cuda
from tinysweep.kernels.cuda.overlap import overlapped

pytestmark = needs_nvrtc


def generated(arch, dtype="float32"):
    ast, _ = scheduled(lambda: (normal(8, 64, dtype=dtype) * normal(64, dtype=dtype)).sum(1))
    with patch("tinygrad.runtime.support.compiler_cuda.NVRTCCompiler"):  # only a worker tells tinygrad where NVRTC is
        lowerer = Lowerer(DeviceDef(target="CUDA", compile_only=True, arch=arch), CARDS[arch])
    return lowerer.lower(ast, Tiling(None)).program


@pytest.mark.parametrize("dtype", ["float32", "float16"])
def test_it_waits_before_it_touches_memory(dtype):
    program = overlapped(generated("sm_90", dtype), CARDS["sm_90"])
    assert [launch.overlaps for launch in program.launches] == [True]
    assert "griddepcontrol.wait" in program.source.partition("kernel_(")[2].splitlines()[1]
    assert b"kernel_" in compile_cuda(program.source, "sm_90")


def test_older_cards_and_pointers_whose_loads_could_pass_the_wait_are_left_alone():
    assert overlapped(generated("sm_80"), CARDS["sm_80"]) is None
    program = generated("sm_90")
    promising = program.model_copy(update={"source": program.source.replace("float* data1", "const float* data1")})
    assert promising != program
    assert overlapped(promising, CARDS["sm_90"]) is None
