"""Targets that are built for, and not run."""

from pathlib import Path

import pytest
from pydantic import ValidationError

from tinysweep.analysis.tables import write_tables
from tinysweep.bridge.targets import target_of
from tinysweep.config.devices import DeviceDef
from tinysweep.config.files import load_settings
from tinysweep.core.program import Launch, Program
from tinysweep.deploy.winners import gather_winners
from tinysweep.devices import CompileError

ASSEMBLY = str(Path(__file__).parents[2] / "docs/examples/matmul_gfx1100.s")
GRID = {"global_size": [32, 32, 1], "local_size": [128, 1, 1]}


def matmul(lab, device):
    definition = {"kind": "matmul", "m": 64, "n": 64, "k": 64}
    return lab.configure(devices=[device], workloads=["mm"], workload_defs={"mm": definition})


def statuses(sweeps):
    return {name: [row.status for row in sweep.measurements] for name, sweep in sweeps.items()}


def test_amd_builds_opts_and_assembly_and_nothing_gets_a_time(lab):
    tiles = {"staged": {"opts": ["UNROLL 0 16", "LOCAL 1 16", "LOCAL 0 16"], "stage_local": True}}
    matmul(lab, "amd_compile").strategy("tiles", kind="opts", configs=tiles | {"huge": ["LOCAL 0 32", "LOCAL 1 64"]})
    lab.strategy("assembly", kind="source", path=ASSEMBLY, entry="matmul", params={"UNROLL": [8, "oops"]}, **GRID)
    assert statuses(lab.sweep()) == {
        "default": ["compiled"],
        "tiles": ["compiled", "invalid"],
        "assembly": ["compiled", "compile_error"],
    }
    lab.time()
    lab.planned.run().save(lab.paths.run)
    write_tables(lab.paths.out, lab.paths.tables)
    assert [row["status"] for row in (*lab.table("best"), *lab.table("summary"))] == ["compiled"] * 2
    assert [row["time_us"] + row["instructions"] for row in lab.table("measurements")] == [""] * 5
    assert not gather_winners(lab.paths.out).devices


@pytest.mark.parametrize("name", ["amd_compile", pytest.param("cuda_compile", marks=pytest.mark.needs("cuda_compile"))])
def test_a_kernel_builds_without_a_card_and_a_missing_entry_is_an_error(name):
    target = target_of(load_settings([], {}).device_defs[name])
    source, limits = 'extern "C" __attribute__((global)) void k(float *out) { *out = 1; }', target.identify().limits

    def build(entry):
        return target.compile(Program(source=source, launches=(Launch(entry=entry, args=(0,)),)), limits)

    assert build("k").startswith(b"\x7fELF")
    with pytest.raises(CompileError, match="other"):
        build("other")


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"target": "CPU", "simulate": True}, "target: DSP"),
        ({"target": "CL", "compile_only": True}, "AMD, CUDA or DSP"),
        ({"target": "CUDA", "arch": "sm_90"}, "compile_only"),
        ({"target": "AMD", "compile_only": True, "arch": "sm_90"}, "gfx1100"),
    ],
)
def test_settings_that_cannot_work_are_refused(fields, message):
    with pytest.raises(ValidationError, match=message):
        DeviceDef(**fields)
