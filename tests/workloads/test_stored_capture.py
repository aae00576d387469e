"""A capture that was made elsewhere. Sweeping it needs no compiler for the CPU, which a GPU machine may lack."""

from pathlib import Path

import pytest

from harness import CUDA


@pytest.mark.parametrize("device", [CUDA])
def test_a_stored_capture_from_the_cpu_is_tuned_on_a_gpu(lab, device):
    step = {"kind": "jit", "path": str(Path(__file__).with_name("capture_version_1.zip"))}
    lab.configure(devices=[device], workloads=["step"], workload_defs={"step": step})
    sweeps = lab.strategy("mine", kind="opts", configs={"none": []}).sweep()
    assert [row.status for sweep in sweeps.values() for row in sweep.measurements] == ["ok", "ok"]
