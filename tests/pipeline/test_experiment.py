"""Results are reused only while all that they depend on stays the same."""

import shutil

import pytest

from tinysweep.core.errors import UserError
from tinysweep.pipeline import experiment, fingerprints
from tinysweep.pipeline.memory import share_mb

FINAL = ["rounds", "timing", "plan", "ablation"]
EVERYTHING = ["probe", "schedule", "peers", *FINAL, "regions", "default", "mine", "library"]


@pytest.fixture
def changed(lab):
    """Gives the records whose own keys have changed since it was last called. Snakemake reruns what follows them."""
    lab.write("layers.py", "SCALE = 2")
    lab.write("extra.h", "#define TWO 2")
    lab.workload("def build():\n    from layers import SCALE\n    return normal(8) * SCALE")
    lab.sources({"A": ""}, prelude='#include "extra.h"').configure(strategies=["mine", "library"])

    def now():
        fingerprints.file_digest.cache_clear()
        fingerprints.code_digest.cache_clear()
        return {path.stem: key for _, path, key in lab.plan().records("cpu", lab.paths)}

    known = now()

    def changed():
        nonlocal known
        before, known = known, now()
        return [name for name in known if known[name] != before[name]]

    return changed


def test_an_edit_makes_stale_just_what_depends_on_it(lab, changed):
    lab.configure(out=str(lab.folder / "moved"), figures={"font_size": 12}, timing={"memory_gb": 9})
    lab.configure(workload_defs={"w": {"quoted_gflops": {"a": 1}, "only": {"devices": "cpu"}}})
    assert changed() == []
    lab.write("extra.h", "#define TWO (1 + 1)")
    assert changed() == ["mine"]
    lab.configure(strategy_defs={"library": {"seconds": 1}})
    assert changed() == ["library"]
    lab.configure(timing={"final_seconds": 7})
    assert changed() == FINAL
    lab.configure(timing={"cache": "cold"})
    assert changed() == ["peers", *FINAL, "default", "mine", "library"]
    lab.write("layers.py", "SCALE = 3")
    assert changed() == ["schedule"]
    lab.configure(device_defs={"cpu": {"threads": 77}})
    assert changed() == ["probe", "schedule"]


def test_an_edit_to_a_library_kernel_reruns_only_the_librarys_sweep(lab, changed, monkeypatch):
    package = shutil.copytree(fingerprints.PACKAGE, lab.folder / "package")
    monkeypatch.setattr(fingerprints, "PACKAGE", package)
    (package / "analysis/tables.py").write_text("edited")
    assert changed() == []
    (package / "kernels/cpu/tile.h").write_text("edited")
    assert changed() == ["regions", "library"]
    (package / "graph/evaluate.py").write_text("edited")
    assert changed() == EVERYTHING
    fingerprints.code_digest.cache_clear()


@pytest.mark.parametrize("part", ["hardware", "driver", "compiler"])
def test_another_machine_is_probed_again(lab, monkeypatch, part):
    before, real = lab.plan().machine("cpu"), experiment.discover
    monkeypatch.setattr(experiment, "discover", lambda d: {"cpu": real(d)["cpu"].model_copy(update={part: "new"})})
    assert lab.plan().machine("cpu") != before


def test_another_tinygrad_makes_everything_stale(changed, monkeypatch):
    assert "tinygrad" in fingerprints.versions(fingerprints.KERNEL_PACKAGES)
    monkeypatch.setattr(experiment, "versions", lambda names: {**fingerprints.versions(names), "tinygrad": "0.15"})
    assert changed() == EVERYTHING


def test_sizes_become_workloads_and_gpu_workloads_skip_the_cpu(lab):
    lab.configure(
        workloads=["square", "matmul_4096_f16"], workload_defs={"square": {"kind": "matmul", "sizes": [8, 16]}}
    )
    made = lab.plan()
    assert list(made.sweeps["cpu"]) == ["square_8", "square_16"]
    assert made.workloads["square_16"].definition.mnk == (16, 16, 16)


def test_a_workload_that_cannot_fit_is_refused_at_once_with_its_size(lab):
    lab.configure(workloads=["mm"], workload_defs={"mm": {"kind": "matmul", "sizes": [40_000]}})
    with pytest.raises(UserError, match=r"mm needs at least 115\.2 GB .* may take 24\.0 GB \(timing\.memory_gb\)"):
        lab.configure(timing={"memory_gb": 24}).plan()


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("Tensor.empty(40000, 40000) @ Tensor.empty(40000, 40000)", r"kernel 0 needs at least 115\.2 GB"),
        ("def build():\n    kept = [np.ones(10**7) for _ in range(50)]\n    return normal(4) + 1", r"over 0\.5 GB"),
    ],
)
def test_the_memory_limit_holds_while_a_users_model_is_built_and_scheduled(lab, body, message):
    with pytest.raises(UserError, match=message):
        lab.workload(body).configure(timing={"memory_gb": 0.5}).schedule()


def test_jobs_that_run_side_by_side_share_the_memory(lab):
    defined = lab.workload("normal(4) + 1").plan().settings.workload_defs
    small, large, unknown = (share_mb(defined[name], 8000) for name in ("conv1x1_96_24", "matmul_4096", "w"))
    assert small == 2000 < large < unknown == 8000
