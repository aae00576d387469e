"""From a sweep to the user's own process, on each real device."""

import os
import subprocess
import sys

import pytest

from analysis.factories import Workload, failed, probe, read_rows, simple, timed, write_results
from harness import CL, CPU, CUDA
from tinysweep.analysis.console import summary_text
from tinysweep.analysis.tables import write_tables
from tinysweep.deploy.winners import gather_winners, load_winners, update_winners
from tinysweep.kernels import families
from tinysweep.kernels.family import Declined

MODEL = """
def inputs(): return normal({size}, {size}, dtype="{dtype}") / 8, normal({size}, {size}, dtype="{dtype}") / 8
def model(a, b): return ((a @ b).relu().contiguous() @ b).relu().contiguous() + 1
def build(): return model(*(each.realize() for each in inputs()))
"""
USER = """
import numpy as np, tinysweep
from tinygrad import Context, TinyJit
from w import inputs, model

def check(function):
    a, b = (each.realize() for each in inputs())
    left, right = a.numpy().astype(float), b.numpy().astype(float)
    expected, before = ((left @ right).clip(0) @ right).clip(0) + 1, (applied.hits, applied.misses)
    error = abs(function(a, b).numpy() - expected).max() / abs(expected).max()
    assert error < (1e-5 if a.dtype.itemsize == 4 else 3e-3), error
    return applied.hits - before[0], applied.misses - before[1]

with tinysweep.tuned("out") as applied:
    step = TinyJit(model)
    assert (counts := [check(model), *(check(step) for _ in range(4))]) == [(3, 0)] * 3 + [(0, 0)] * 2, counts
    with Context(DEBUG=2):
        check(model), check(step)
"""


def finish(lab):
    lab.sweep()
    lab.time()
    lab.planned.run().save(lab.paths.run)


def use_family(lab, name):
    """Makes one of the library's kernels the winner of the product, so that no test depends on a speed."""
    winners, kernel = gather_winners(lab.paths.out), lab.scheduled.kernels[0]
    limits, plain = winners.devices[lab.device].limits, winners.devices[lab.device].plain
    [family] = [each for each in families(limits.language) if each.name == name]
    try:
        program = family.build(kernel.problem, limits, next(iter(family.space(kernel.problem, limits))), 3)
    except Declined as reason:
        pytest.skip(str(reason))
    plain[kernel.key] = plain[kernel.key].model_copy(update={"program": program})
    winners.save(lab.paths.winners)


def run_as_user(lab):
    env = {**os.environ, "DEV": lab.device.upper(), "CACHELEVEL": "0", "PYTHONPATH": os.pathsep.join(sys.path)}
    done = subprocess.run([sys.executable, "-c", USER], env=env, cwd=lab.folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("device", [CPU, CL, CUDA])
def test_every_kernel_of_a_swept_model_is_a_hit_eagerly_and_under_tinyjit(lab, device):
    lab.workload(MODEL.format(size=64, dtype="float32")).configure(devices=[device])
    finish(lab)
    if device != "cl":
        use_family(lab, {"cpu": "matmul", "cuda": "tiled"}[device])
    run_as_user(lab)


@pytest.mark.needs("cuda")
@pytest.mark.parametrize(("family", "dtype"), [("wgmma", "float16"), ("mma", "float16"), ("split", "float32")])
def test_tensor_maps_scratch_and_dynamic_shared_memory_are_deployed(lab, family, dtype):
    finish(lab.workload(MODEL.format(size=1024, dtype=dtype)).configure(devices=["cuda"]))
    use_family(lab, family)
    run_as_user(lab)


def test_a_kernel_with_two_variables_is_no_winner_and_the_tables_say_so(lab):
    lab.workload("""
        from tinygrad import Variable
        def build():
            rows = normal(8, 6, 4)[: Variable("n", 1, 8).bind(5), : Variable("m", 1, 6).bind(3)]
            return rows.sum((0, 1)).contiguous() + normal(4)
    """)
    finish(lab)
    assert [kernel.symbolic for kernel in lab.scheduled.kernels] == [True, False]
    assert list(gather_winners(lab.paths.out).devices["cpu"].plain) == [lab.scheduled.kernels[1].key]
    write_tables(lab.paths.out, lab.paths.tables)
    assert lab.table("summary")[0]["symbolic"] == "1"
    assert "cannot be deployed" in summary_text(lab.paths.out)
    assert "cannot be deployed" in (lab.paths.tables / "summary.md").read_text()


@pytest.mark.parametrize(
    ("whole", "note"),
    [
        ({"tuned": failed("tuned", "wrong", detail="run whole")}, "together they are wrong (run whole)"),
        ({"tuned": timed("tuned", 600)}, "together they ran at 0.17× the default's speed"),
        ({"stock": timed("stock", 20)}, "together they ran at 0.80× the default's speed"),
    ],
)
def test_winners_that_are_wrong_or_slower_as_a_whole_are_withdrawn(tmp_path, whole, note):
    def gathered(**timing):
        good, doubted = Workload("good", [simple(key="a")]), Workload("w", [simple(key="b")], timing=timing)
        device = probe(versions={"tinygrad": "0.14.0"}, definition={"target": "CPU"})
        notes = update_winners(write_results(tmp_path, good, doubted, device=device), tmp_path / "winners.json")
        return set(load_winners(tmp_path).devices["cpu"].plain), notes

    assert gathered() == ({"a", "b"}, [])
    deployed, [said] = gathered(**whole)
    assert deployed == {"a"}
    assert said.startswith(f"cpu w: its winners are not deployed: {note}")


def test_a_threaded_default_that_is_slower_than_stock_is_not_the_baseline(tmp_path):
    write_tables(
        write_results(tmp_path, Workload("w", [simple(500, 25)], timing={"stock": timed("stock", 85)})), tmp_path
    )
    [row] = read_rows(tmp_path / "summary.csv")
    assert (float(row["default_us"]), float(row["speedup_vs_default"])) == (85, 3.4)
