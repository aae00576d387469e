"""Hexagon code, really run under qemu."""

import struct

import numpy as np
import pytest

from tinysweep.analysis.tables import write_tables
from tinysweep.backend.targets import target_of
from tinysweep.backend.targets.dsp import LIMITS
from tinysweep.config.devices import DeviceDef
from tinysweep.measure.rig import load
from tinysweep.program import Launch, Program
from tinysweep.winners import gather_winners

pytestmark = pytest.mark.needs("dsp_sim")


def test_the_blocked_mobilenet_is_ranked_by_instructions_and_each_rule_by_shape_matches(lab):
    sweeps = lab.configure(devices=["dsp_sim"], workloads=["mobilenet_blocked"], strategies=["dsp_rules"]).sweep()
    for rule in ("depthwise 3x3", "pointwise, rank 3", "pointwise, rank 4", "elementwise"):
        assert f"{rule} matched 1 of 5 kernels" in sweeps["dsp_rules"].notes
    timing = lab.time()
    assert (timing.tuned.error, timing.default.error) == (0, 0)  # against NumPy
    winners = [each.entries[each.winner].measurement for each in timing.kernels]
    assert timing.tuned.instructions == sum(row.instructions for row in winners) < timing.default.instructions

    lab.planned.run().save(lab.layout.run)
    write_tables(lab.layout.out, lab.layout.out)
    for name in ("measurements", "best", "summary"):
        for row in lab.table(name):
            assert bool(row["instructions"]) == (row["status"] == "ok")
            assert not any(cell for column, cell in row.items() if column.endswith(("_us", "gflops", "gbps")))
    assert not gather_winners(lab.layout.out).devices


def test_every_check_holds_and_a_crash_or_a_hang_costs_one_row(lab):
    double = "for (int i = 0; i < 8; i++) out[i] = 2 * a[i];"
    bodies = {
        "crash": "*(volatile int *)8 = 1;",
        "hang": 'for (;;) __asm__ volatile("");',
        "unwritten": "",
        "outside": f"{double} out[8] = 0;",
        "input": f"{double} a[0] = 0;",
        "positive": "for (int i = 0; i < 8; i++) out[i] = 2 * __builtin_fabsf(a[i]);",
        "stack": f"volatile float zero[512]; {double} out[0] += zero[0];",
        "right": double,
    }
    lab.configure(devices=["dsp_sim"], timing={"timeout_s": 2}).workload("given(np.arange(1, 9)) * 2")
    rows = lab.sources(bodies).rows()
    assert {name: row.status for name, row in rows.items() if row.status != "wrong"} == {
        "crash": "crashed",
        "hang": "timeout",
        "right": "ok",
    }
    causes = {"crash": "SIGSEGV", "unwritten": "never written", "outside": "outside", "input": "changed its input"}
    for name, cause in (causes | {"positive": "negative data", "stack": "element 0"}).items():
        assert cause in rows[name].detail


def test_unaligned_vectors_and_rounding_are_right(lab):
    halves = "np.r_[np.arange(-126, 127) / 2, 1e20, -8388609, np.inf, -0.3]"
    lab.configure(devices=["dsp_sim"]).workload(f"given({halves})[1:].round(), given(np.arange(257), 'int32')[1:] + 1")
    rows = lab.strategy("wide", kind="opts", configs={"wide": ["UPCAST 0 32"]}).sweep()["wide"].measurements
    assert [row.status for row in rows] == ["ok", "ok"]


def test_a_count_is_exact_beyond_32_bits():
    """Billions of real instructions take too long, so the kernel also winds qemu's counter on, between long loops."""
    source = r"""void k(unsigned *given) {
      _Pragma("nounroll") for (int i = 0; i < 3; i++) {
        __asm__ volatile(".word 0x6a15c000\n r0 = add(r0, %0)\n .word 0x6220c015" : : "r"(given[1]) : "r0");
        __asm__ volatile("loop0(1f, %0)\n 1: .rept 199\n r2 = #0\n .endr\n { r2 = #0 }:endloop0"
                         : : "r"(given[0]) : "r2", "lc0", "sa0");
      }
    }"""
    target = target_of(DeviceDef(target="DSP", simulate=True))
    launcher, program = target.launcher(), Program(source=source, launches=(Launch(entry="k", args=(0,)),))
    given = launcher.allocate(8)
    [call] = load(launcher, program, target.compile(program, LIMITS)).calls([given])

    def count(rounds, jump):
        launcher.write(given, np.array([rounds, jump], np.uint32).view(np.uint8))
        return launcher.count(call)

    assert 600 < count(1, 0) < 660
    assert count(200_001, 2**31) - count(1, 0) == 3 * (200 * 200_000 + 2**31)


def test_the_hardware_gets_the_same_source_as_a_library_with_an_entry_point():
    program = Program(source="void k(int *out) { *out = 1; }", launches=(Launch(entry="k", args=(0,)),))
    library = target_of(DeviceDef(target="DSP")).compile(program, LIMITS)
    assert struct.unpack_from("<HH", library, 16) == (3, 164)  # a shared object, for Hexagon
    assert b"\0entry\0" in library
