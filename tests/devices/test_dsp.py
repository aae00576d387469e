"""Hexagon code, really run under qemu."""

import struct

import numpy as np
import pytest

from tinysweep.analysis.tables import write_tables
from tinysweep.bridge.targets import target_of
from tinysweep.config.devices import DeviceDef
from tinysweep.core.program import Launch, Program
from tinysweep.core.records import Entry, Measurement
from tinysweep.deploy.winners import gather_winners
from tinysweep.devices.dsp.target import LIMITS
from tinysweep.graph.model import ModelFile
from tinysweep.measure.timing.verdict import judge
from tinysweep.measure.verify.buffers import load
from tinysweep.measure.verify.cases import load_data_set
from tinysweep.strategies import rules

pytestmark = pytest.mark.needs("dsp_sim")


def test_each_rule_by_shape_matches_a_kernel_of_the_blocked_mobilenet(lab):
    schedule = lab.configure(devices=["dsp_sim"], workloads=["mobilenet_blocked"]).schedule()
    notes = rules.notes(lab.planned.settings.strategy_defs["dsp_rules"], schedule.kernels)
    assert [note.partition(" matched ")[2] for note in notes[2:]] == ["1 of 5 kernels"] * 4
    cases = lab.paths.cases("dsp_sim", "mobilenet_blocked")
    reference = ModelFile(lab.paths.model(lab.device, lab.name)).outside(0).ravel()
    scheduled = load_data_set(cases / "4", "real").expected[0].values
    assert np.array_equal(scheduled, reference)
    assert len(np.unique(reference)) > 200


def test_a_model_is_ranked_by_instructions_and_gets_no_time(lab):
    """Its first kernel rounds, and its second loads whole vectors from odd addresses: tinygrad alone fails both."""
    halves = "np.r_[np.arange(-30, 31) / 2, 1e20, -1e10, np.inf, -0.3]"
    lab.configure(devices=["dsp_sim"]).workload(f"given({halves}).round(), given(np.arange(129), 'uint8')[1:] + 1")
    lab.strategy(
        "tiles",
        kind="opts",
        configs={"wide": ["UPCAST 0 128"]},
        only={"kernels": [1]},
    ).sweep()
    timing = lab.time()
    assert [row.error for row in (timing.tuned, timing.default, timing.by_strategy["tiles"])] == [0, 0, 0]
    fewest = [min(entry.measurement.instructions for entry in each.entries) for each in timing.kernels]
    assert timing.tuned.instructions == sum(fewest) < timing.by_strategy["tiles"].instructions

    lab.planned.run().save(lab.paths.run)
    write_tables(lab.paths.out, lab.paths.tables)
    for name in ("measurements", "best", "summary"):
        rows = lab.table(name)
        assert rows
        for row in rows:
            assert (row["status"], row["instructions"].isdigit()) == ("ok", True)
            assert not any(cell for column, cell in row.items() if column.endswith(("_us", "gflops", "gbps")))
    assert not gather_winners(lab.paths.out).devices


@pytest.mark.parametrize(("count", "winner", "ties"), [(9_999_999, 1, ()), (10_000_000, 0, (1,))])
def test_one_instruction_fewer_beats_the_default(count, winner, ties):
    def entry(strategy, instructions):
        row = Measurement(config="", status="ok", instructions=instructions)
        return Entry(strategy=strategy, measurement=row, program=Program(source="", launches=()))

    assert judge([entry("default", 10_000_000), entry("mine", count)], 0) == (winner, winner, winner, ties)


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
