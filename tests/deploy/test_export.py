"""`tinysweep export`: real compilers, in a folder with no Python on the path."""

import os
import platform
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest

import tinysweep
from deploy.net import Y, assert_close, fresh_inputs
from harness import CPU
from tinysweep.cli import main
from tinysweep.core.plan import Plan
from tinysweep.devices.clang import zig

on_the_cpu = pytest.mark.parametrize("net", [CPU], indirect=True)
on_x86 = pytest.mark.skipif(platform.machine() != "x86_64", reason="it emulates other processors from x86")
BOTH = """
#include "one/model.h"
#include "two/model.h"
int main(void) {
  one_instance *a;
  two_instance *b;
  if (one_create(&a, "one/weights.bin", 0) || two_create(&b, "two/weights.bin", 0)) return 1;
  if (one_run(a, 0, 0) != ONE_NO_ARRAY || two_outputs[0].bytes != 96 * 32 * 4) return 2;
  one_destroy(a), two_destroy(b);
  return one_create(&a, "missing", 0) != ONE_NO_WEIGHTS || a;
}
"""


def exported(net, folder, *options):
    assert main(["export", str(net.paths.out), "-o", str(folder), *options]) == 0
    return folder


def run(*command, status=0, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, check=False, **options)
    assert done.returncode == status, done.stdout + done.stderr
    return done.stdout + done.stderr


def make(folder, *settings):
    tools = folder.parent / "bin"
    tools.mkdir(exist_ok=True)
    for name in {"make", "gcc", "cc", "as", "ld"} - set(os.listdir(tools)):
        (tools / name).symlink_to(shutil.which(name))
    return run(tools / "make", "-s", "-j2", *settings, cwd=folder, env={"PATH": str(tools), "HOME": str(Path.home())})


def needing(program):
    return shutil.which(program) or pytest.skip(f"{program} is not installed")


def outputs_of(folder, inputs, expected, *runner):
    for number, values in enumerate(inputs.values()):
        np.asarray(values).tofile(folder / f"in{number}")
    names = [*(f"in{n}" for n in range(len(inputs))), *(f"out{n}" for n in range(len(expected)))]
    run(*runner, "./example", *names, cwd=folder)
    return {
        name: np.fromfile(folder / f"out{number}", values.dtype).reshape(values.shape)
        for number, (name, values) in enumerate(expected.items())
    }


def test_an_export_builds_without_a_warning_runs_checks_itself_and_loads(net, tmp_path):
    folder, given = exported(net, tmp_path / "a model"), fresh_inputs()
    assert make(folder, "CFLAGS=-O2 -Wall") == ""
    assert_close(outputs_of(folder, given, net.expected(given)), net.expected(given))
    assert f"{Y}: right" in run(folder / "example", "--check")
    assert_close(tinysweep.load(folder)(**given), net.expected(given))
    assert "in0 should hold 384 bytes of int64" in run("./example", *["in0"] * 8, cwd=folder, status=1)

    weights = np.memmap(folder / "weights.bin", np.float32)
    weights[Plan.load(folder / "plan.json").weights.recorded[0].offset // 4] += 1e-3
    weights.flush()
    assert f"{Y}: WRONG" in run(folder / "example", "--check", status=1)
    os.truncate(folder / "weights.bin", 5000)
    assert "weights.bin: the weights file is truncated" in run(folder / "example", "--check", status=1)


def test_gcc_builds_tinygrads_kernels_on_any_dtype(lab):
    lab.workload("""
        x, n = normal(8, 16, dtype="float16"), given(range(16), "uint8")
        inputs = {"x": x, "n": n}
        def build(): return [x.exp() @ x.T, x > 0, x.argmax(), (x * n).sum().double(), n // 3, x[:0]]
    """).sweep()
    lab.time()
    make(folder := exported(lab, lab.folder / "model"))
    assert run(folder / "example", "--check").count(": right") == 6


@on_the_cpu
@pytest.mark.parametrize("sanitizer", ["address,undefined", "thread"])
def test_it_is_clean_under_the_sanitizers(net, tmp_path, sanitizer):
    make(folder := exported(net, tmp_path / "model"), "example", f"CFLAGS=-O1 -fsanitize={sanitizer}")
    # With addresses randomised as widely as newer kernels do, older sanitizers fail to start.
    printed = run("setarch", "-R", folder / "example", "--check")
    assert ("Sanitizer" in printed, "runtime error" in printed) == (False, False), printed


def test_two_exports_link_into_one_program(net, tmp_path):
    for name in ("one", "two"):
        make(exported(net, tmp_path / name, "--prefix", name), "libmodel.so")
    (tmp_path / "main.c").write_text(BOTH)
    for parts in (["one/libmodel.so", "two/libmodel.so"], tmp_path.rglob("*.o")):
        run("cc", "main.c", *parts, "-pthread", "-lm", cwd=tmp_path)
        run("./a.out", cwd=tmp_path)


@on_the_cpu
@on_x86
def test_an_export_for_aarch64_is_right_and_one_for_a_later_processor_says_so(net, tmp_path):
    qemu, given = needing("qemu-aarch64-static"), fresh_inputs()
    make(folder := exported(net, tmp_path / "arm", "--target", "aarch64+dotprod"), "example", *for_arm())
    assert_close(outputs_of(folder, given, net.expected(given), qemu), net.expected(given))
    assert "lacks the instructions" in run(qemu, "-cpu", "cortex-a53", folder / "example", "--check", status=1)


def for_arm():
    return [f"CC={zig()} cc -target aarch64-linux-musl", "TARGET=-mcpu=cortex_a76"]


@on_the_cpu
@on_x86
def test_an_older_x86_gets_an_error_and_not_a_signal(net, tmp_path):
    qemu = needing("qemu-x86_64-static")
    make(folder := exported(net, tmp_path / "model", "--target", "x86-64-v3"), "example", "CFLAGS=-O1")
    printed = run(qemu, "-cpu", "Nehalem", folder / "example", "--check", status=1)
    assert "lacks the instructions that the model was built for: x86-64-v3" in printed


@on_the_cpu
@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--target", "pentium"], "'pentium' is not an instruction set"),
        (["--prefix", "a;b"], "should be a letter"),
        (["--workload", "nett"], "no plan for the workload 'nett': it has net"),
        ([], "is not empty"),
    ],
)
def test_a_bad_request_is_refused_and_nothing_is_lost(net, tmp_path, capsys, options, message):
    (tmp_path / "mine.c").write_text("mine")
    assert main(["export", str(net.paths.out), "-o", str(tmp_path), *options]) == 2
    assert message in capsys.readouterr().err
    assert os.listdir(tmp_path) == ["mine.c"]


def test_the_workflow_exports_too(lab):
    lab.configure(workloads=["mm"], workload_defs={"mm": {"kind": "matmul", "size": 16}}).run("export")
    a = np.arange(256, dtype=np.float32).reshape(16, 16)
    assert np.array_equal(tinysweep.load(lab.paths.program("cpu", "mm"))(a, a)["output0"], a @ a)
