"""Results are reused only while all that they depend on stays the same."""

import pytest

from tinysweep.errors import UserError
from tinysweep.pipeline import fingerprints, plan


@pytest.fixture
def digests(lab):
    lab.write("layers.py", "SCALE = 2")
    lab.write("extra.h", "#define TWO 2")
    lab.workload("def build():\n    from layers import SCALE\n    return normal(8) * SCALE")
    lab.sources({"A": ""}, prelude='#include "extra.h"').configure(strategies=["mine", "library"])

    def now():
        fingerprints.file_digest.cache_clear()
        made = lab.plan()
        sweeps = {name: made.sweep("cpu", "w", name) for name in ("default", "mine", "library")}
        specs = {"probe": made.probe("cpu"), "build": made.build("cpu", "w"), **sweeps, "time": made.time("cpu", "w")}
        return {name: spec.digest for name, spec in specs.items()}

    known = now()

    def changed():
        nonlocal known
        before, known = known, now()
        return [name for name in known if known[name] != before[name]]

    return changed


EVERYTHING = ["probe", "build", "default", "mine", "library", "time"]


def test_an_edit_makes_stale_just_what_depends_on_it(lab, digests):
    lab.configure(out=str(lab.folder / "moved"), figures={"font_size": 12})
    assert digests() == []
    lab.write("extra.h", "#define TWO (1 + 1)")
    assert digests() == ["mine", "time"]
    lab.configure(strategy_defs={"library": {"seconds": 1}})
    assert digests() == ["library", "time"]
    lab.configure(timing={"cache": "cold"})
    assert digests() == EVERYTHING[2:]
    lab.write("layers.py", "SCALE = 3")
    assert digests() == EVERYTHING[1:]
    lab.configure(device_defs={"cpu": {"threads": 77}})
    assert digests() == EVERYTHING


@pytest.mark.parametrize("part", ["hardware", "driver", "compiler"])
def test_another_machine_makes_everything_stale(digests, monkeypatch, part):
    real = plan.discover
    monkeypatch.setattr(plan, "discover", lambda d: {k: v.model_copy(update={part: "new"}) for k, v in real(d).items()})
    assert digests() == EVERYTHING


def test_another_tinygrad_makes_everything_stale(digests, monkeypatch):
    assert "tinygrad" in fingerprints.versions(fingerprints.KERNEL_PACKAGES)
    monkeypatch.setattr(plan, "versions", lambda packages: {**fingerprints.versions(packages), "tinygrad": "0.15"})
    assert digests() == EVERYTHING


def test_sizes_become_workloads_and_gpu_workloads_skip_the_cpu(lab):
    lab.configure(
        workloads=["square", "matmul_4096_f16"], workload_defs={"square": {"kind": "matmul", "sizes": [8, 16]}}
    )
    made = lab.plan()
    assert list(made.sweeps["cpu"]) == ["square_8", "square_16"]
    assert made.build("cpu", "square_16").workload_def.mnk == (16, 16, 16)


def test_a_workload_larger_than_the_device_is_refused_at_once(lab):
    with pytest.raises(UserError, match=r"matmul_4096 needs .* GB, and cpu has"):
        lab.configure(workloads=["matmul_4096"], workload_defs={"matmul_4096": {"m": 10**7, "n": 10**7}}).plan()
