"""What is decided for NVIDIA cards that are not here."""

import ctypes
import re
from types import SimpleNamespace

import pytest
from tinygrad import Device

from analysis.factories import probe
from tinysweep.analysis.quantities import peak_gflops
from tinysweep.bridge.patches import mended
from tinysweep.bridge.targets import target_of
from tinysweep.config.devices import DeviceDef
from tinysweep.core.errors import UserError
from tinysweep.core.program import Launch, Limits, TensorMap
from tinysweep.deploy.tables import MAP_DTYPES
from tinysweep.devices.ceilings import ceilings
from tinysweep.devices.cuda import driver
from tinysweep.devices.cuda import target as cuda
from tinysweep.devices.cuda.compiler import find_nvrtc, nvrtc_version, run_nvrtc
from tinysweep.devices.inspection import occupancy

needs_nvrtc_13 = pytest.mark.skipif(not find_nvrtc() or nvrtc_version()[0] != 13, reason="needs NVRTC 13")


def absent(arch):
    return target_of(DeviceDef(target="CUDA", compile_only=True, arch=arch)).identify().limits


def identify(monkeypatch, arch, version):
    limits = Limits(language="cuda", arch=arch)
    monkeypatch.setattr(cuda, "Gpu", lambda _: SimpleNamespace(name="", driver="", cuda_version=version, limits=limits))
    return target_of(DeviceDef(target="CUDA")).identify()


def test_every_name_that_the_driver_is_given_is_one_of_the_bindings(monkeypatch):
    asked = []
    monkeypatch.setattr(driver, "call", lambda _, *given: asked.append(given) or 9)
    monkeypatch.setattr(driver.Gpu, "_text", lambda *_: "")
    monkeypatch.setattr(driver, "_library", lambda: SimpleNamespace(cuTensorMapEncodeTiled=lambda *a: asked.append(a)))
    assert driver.Gpu(0).limits.arch == "sm_99"
    driver.allow(0, "NON_PORTABLE_CLUSTER_SIZE_ALLOWED", 1)
    assert int(asked[-1][1]) == 14
    for dtype, number in MAP_DTYPES.items():
        encoded = driver.argument(TensorMap(buffer=0, dtype=dtype, sizes=(8, 8), strides=(32,), box=(8, 8)), 0)
        assert (asked[-1][1], ctypes.addressof(encoded) % 128) == (number, 0)


@needs_nvrtc_13
@pytest.mark.parametrize(
    ("arch", "version", "message"),
    [("sm_61", (13, 0), "cannot build for sm_61"), ("sm_70", (13, 0), "for sm_70"), ("sm_90", (12, 8), "CUDA 12.8")],
)
def test_a_card_that_nvrtc_cannot_serve_is_missing_and_says_what_to_install(monkeypatch, arch, version, message):
    assert identify(monkeypatch, "sm_75", (13, 0)).compiler.startswith("NVRTC 13")
    with pytest.raises(UserError, match=f"{message}.*`cuda12`"):
        identify(monkeypatch, arch, version)


@needs_nvrtc_13
@pytest.mark.parametrize(
    ("arch", "target"), [("sm_89", "sm_89"), ("sm_100", "sm_100a"), ("sm_100a", "sm_100a"), ("sm_120", "sm_120a")]
)
def test_every_architecture_that_has_a_target_of_its_own_gets_it(arch, target):
    assert f".target {target}\n".encode() in run_nvrtc("__global__ void k() {}", absent(arch).arch, ["PTX"])["PTX"]


@needs_nvrtc_13
@pytest.mark.parametrize(
    ("arch", "shared_kb", "blocks", "warps"),
    [
        ("sm_75", 64, 16, 32),
        ("sm_87", 163, 16, 48),
        ("sm_103", 227, 32, 64),
        ("sm_110", 227, 24, 48),
        ("sm_120", 99, 24, 48),
    ],
)
def test_an_absent_card_has_its_architectures_limits(arch, shared_kb, blocks, warps):
    limits = absent(arch)
    assert limits.local_bytes == shared_kb << 10
    assert occupancy(Launch(entry="k", args=(), local_size=(32, 1, 1)), 16, 0, limits) == blocks / warps
    assert occupancy(Launch(entry="k", args=(), local_size=(32, 1, 1)), 16, limits.local_bytes, limits) == 1 / warps


@needs_nvrtc_13
@pytest.mark.parametrize(("arch", "shape"), [("sm_75", "m16n8k8"), ("sm_80", "m16n8k16"), ("sm_120", "m16n8k16")])
def test_the_float16_ceiling_runs_on_tensor_cores(arch, shape):
    [half] = [each for each in ceilings(Limits(language="cuda", arch=arch)) if each.name == "float16"]
    ptx = run_nvrtc(half.program.source, arch, ["PTX", "CUBIN"])["PTX"].decode()
    assert set(re.findall(r"mma\.sync\.aligned\.(\w+)", ptx)) == {shape}


@pytest.mark.parametrize("arch", ["sm_70", "sm_100", "sm_103"])
def test_a_float16_peak_that_cannot_be_probed_is_left_unknown(arch):
    limits = Limits(language="cuda", arch=arch)
    assert "float16" not in {each.name for each in ceilings(limits)}
    probed = probe().model_copy(update={"limits": limits, "peak_gflops": {"float32": 1.0}})
    assert peak_gflops(probed, SimpleNamespace(dtype="float16")) is None


@pytest.mark.parametrize("target", ["CUDA", "AMD"])
def test_a_workload_is_built_on_the_card_that_its_device_names(target):
    with mended(DeviceDef(target=target, index=2)):
        assert Device.canonicalize(None) == f"{target}:2"
