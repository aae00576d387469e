import re

import numpy as np
import pytest

from harness import CL, CPU, CUDA
from tinysweep.bridge.targets import target_of
from tinysweep.config.devices import DeviceDef
from tinysweep.core.errors import UserError
from tinysweep.core.program import Limits
from tinysweep.core.records import Probe
from tinysweep.devices.ceilings import ceilings
from tinysweep.devices.clang import FLAGS, command, run_tool
from tinysweep.devices.cuda.compiler import compile_cuda, find_nvrtc
from tinysweep.devices.opencl.driver import pyopencl
from tinysweep.measure.verify.cases import load_data_set


@pytest.mark.parametrize("device", [CPU, CL, CUDA])
def test_the_probe_records_provenance_and_ceilings(lab, device):
    lab.configure(devices=[device]).workload("normal(8) + 1").schedule()
    probe = Probe.load(lab.paths.probe(device))
    assert all([probe.hardware, probe.driver, probe.compiler])
    assert probe.versions["tinygrad"] == "0.14.0"
    assert min(probe.peak_gflops["float32"], probe.bandwidth_gbps, probe.cache_gbps, probe.empty_launch_us) > 0


@pytest.mark.skipif(not find_nvrtc(), reason="needs NVRTC")
@pytest.mark.parametrize("arch", ["sm_75", "sm_80", "sm_90"])
def test_the_cuda_probes_compile(arch):
    [source] = {c.program.source for c in ceilings(Limits(language="cuda", arch=arch, memory_bytes=1 << 33))}
    assert compile_cuda(source, arch).startswith(b"\x7fELF")


@pytest.mark.parametrize("processor", ["skylake-avx512", "znver4"])
def test_the_cpu_probes_use_whole_vectors(processor):
    [source] = {c.program.source for c in ceilings(Limits(language="c", vector_bytes=64, memory_bytes=1 << 33))}
    target = ("--target=x86_64-none-unknown-elf", f"-march={processor}")
    assembly = run_tool([*command(None), "-S", "-x", "c", *FLAGS, *target, "-", "-o", "-"], source).decode()
    assert re.search(r"vfmadd\w+\s.*zmm", assembly)
    assert "ymm" not in assembly


def test_the_aarch64_peak_loop_is_multiply_adds_alone_and_fills_four_pipelines():
    [source] = {c.program.source for c in ceilings(Limits(language="c", arch="aarch64", vector_bytes=16))}
    target = ("--target=arm64-none-unknown-elf", "-mcpu=neoverse-v1")
    assembly = run_tool([*command(None), "-S", "-x", "c", *FLAGS, *target, "-", "-o", "-"], source).decode()
    [loop] = [block for block in re.split(r"\.LBB\w+", assembly) if "fmla" in block]
    vector_steps = re.findall(r"^\s+(\w+)\s+v\d+", loop, re.MULTILINE)
    assert set(vector_steps) == {"fmla"}
    assert len(vector_steps) >= 16


@pytest.mark.needs("cl")
def test_opencl_probes_keep_to_the_work_group_that_their_kernels_allow(monkeypatch):
    monkeypatch.setattr(pyopencl().Kernel, "get_work_group_info", lambda *_: 64)
    gpu = Limits(language="opencl", local_threads=1024, memory_bytes=1 << 33)
    found = target_of(DeviceDef(target="CL")).ceilings(gpu)
    assert max(each.program.launches[0].local_size for each in found) == (64, 1, 1)


@pytest.mark.needs("cl")
def test_a_workload_is_built_on_the_opencl_device_that_is_named(lab, monkeypatch):
    if not any("Portable" in platform.name for platform in pyopencl().get_platforms()):
        pytest.skip("needs PoCL, which can show one processor as two devices")
    monkeypatch.setenv("POCL_DEVICES", "basic pthread")
    lab.configure(devices=["cl"], device_defs={"cl": {"platform": "portable", "index": 1}}).workload("""
        def build():
            from tinygrad import Device
            open(__file__ + ".device", "w").write(Device.default.device_name)
            return normal(8) + 1
    """)
    lab.schedule()
    assert (lab.folder / "w.py.device").read_text().strip() == lab.planned.identities["cl"].hardware


def test_opencl_probes_on_a_cpu_read_in_order_with_whole_vectors():
    limits = Limits(language="opencl", units=2, vector_bytes=64, local_threads=4096, memory_bytes=1 << 33)
    programs = [ceiling.program for ceiling in ceilings(limits)]
    assert {program.launches[0].local_size for program in programs} == {(1, 1, 1)}
    assert "#define LANES 16" in programs[0].source


@pytest.mark.parametrize("device", [CPU, CL, CUDA])
def test_cold_times_are_labelled_and_kept_apart_from_warm_ones(lab, device):
    warm = lab.configure(devices=[device]).workload("normal(4096) + 1").plan().key("sweep", device, "w", "default")
    [row] = lab.configure(timing={"cache": "cold"}).sweep()["default"].measurements
    assert (row.status, row.cache) == ("ok", "cold")
    assert lab.planned.key("sweep", device, "w", "default") != warm
    assert lab.time().tuned.cache == "cold"


def test_a_warm_run_adds_a_cold_time_only_for_a_kernel_that_matters(lab):
    lab.workload("normal(1 << 20) + 1, normal(4) * 2").configure(timing={"final_seconds": 0.1}).sweep()
    large, speck = sorted(lab.time().kernels, key=lambda timed: -lab.scheduled.kernels[timed.kernel].bytes)
    assert (large.cold.cache, speck.cold) == ("cold", None)


@pytest.mark.parametrize("target", ["PYTHON", "CPU:X86"])
def test_other_targets_go_through_the_general_launcher(lab, target):
    if target == "CPU:X86" and lab.workload("normal(1)").plan().identities["cpu"].limits.arch != "x86_64":
        pytest.skip("needs an x86 processor")
    lab.configure(devices=["other"], device_defs={"other": {"target": target}}).workload("normal(3).sum()")
    rows = lab.strategy("o", kind="opts", configs={"right": [], "wrong": "PADTO 0 2, UNROLL 0 2"}).rows()
    assert [row.status for row in rows.values()] == ["ok", "wrong"]


def test_a_missing_device_is_skipped_by_auto_and_is_an_error_by_name(lab):
    lab.workload("normal(8) + 1").configure(device_defs={"far": {"target": "CL", "platform": "no such platform"}})
    plan = lab.configure(devices="auto").plan()
    assert "cpu" in plan.sweeps
    assert "OpenCL" in plan.skipped["far"] or "pyopencl" in plan.skipped["far"]
    with pytest.raises(UserError, match="'far' does not work here"):
        lab.configure(devices=["far"]).plan()
    with pytest.raises(UserError, match="'no-such-cc' was not found: install it"):
        lab.configure(devices=["cpu"], device_defs={"cpu": {"cc": "no-such-cc"}}).plan()


def test_one_kernel_alone_gets_the_inputs_that_the_kernels_before_it_make(lab):
    lab.workload("(given(np.arange(6).reshape(2, 3)) + 1).contiguous().sum(1)", kernels=[1]).schedule()
    real = load_data_set(lab.paths.cases("cpu", "w") / "1", "real")
    assert real.start[1].view(np.float32).tolist() == [1, 2, 3, 4, 5, 6]
    assert real.expected[0].values.tolist() == [6, 15]
