"""A machine with nothing but wheels. PoCL's own is too large to install for a test."""

import os
import subprocess

import pytest

from tinysweep.devices.cpu.compiler import compile_object
from tinysweep.devices.opencl import wheels as opencl_wheels


@pytest.mark.needs("cpu")
def test_without_an_ld_pocl_is_offered_one_that_needs_no_libraries(tmp_path, monkeypatch):
    (tmp_path / "k.o").write_bytes(compile_object("int k(void) { return 1; }"))
    (tmp_path / "pocl_binary_distribution.py").touch()
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setenv("PATH", str(tmp_path))
    opencl_wheels.offer_linker()
    subprocess.run(["ld", "-shared", "k.o", "-lgcc", "-lgcc_s", "-o", "my k.so"], cwd=tmp_path, check=True)
    assert (tmp_path / "my k.so").read_bytes().startswith(b"\x7fELF")


def test_tinygrad_is_sent_to_the_wheels_loader_unless_the_user_names_one(tmp_path, monkeypatch):
    monkeypatch.delenv("OPENCL_PATH", raising=False)
    assert opencl_wheels.loader_variables(tmp_path / "pyopencl") == {}
    os.makedirs(tmp_path / "pyopencl/.libs")
    (loader := tmp_path / "pyopencl/.libs/libOpenCL-1a.so.1.0.0").touch()
    assert opencl_wheels.loader_variables(tmp_path / "pyopencl") == {"OPENCL_PATH": str(loader)}
    monkeypatch.setenv("OPENCL_PATH", "mine.so")
    assert opencl_wheels.loader_variables(tmp_path / "pyopencl") == {"OPENCL_PATH": "mine.so"}
