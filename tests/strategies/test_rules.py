import pytest

from harness import CL, CPU, CUDA
from tinysweep.config.rules import SHIPPED, load_rules
from tinysweep.core.errors import UserError
from tinysweep.core.opts import opts_text
from tinysweep.core.records import Kernel
from tinysweep.strategies.rules import opts_for


@pytest.mark.parametrize(
    ("index", "outputs", "sums", "expected"),
    [
        (0, (7, 8, 32), (27,), "UPCAST 2 32, UPCAST 1 4"),
        (65, (1000,), (1280,), "UNROLL 0 4, UPCAST 0 8"),
        (1, (3, 14, 28, 32), (3, 3), "UNROLL 0 0, UNROLL 0 0, UPCAST 3 0, UPCAST 2 4"),
        (1, (14, 7, 32), (3, 3), "UNROLL 0 0, UNROLL 0 0, UPCAST 2 0"),
        (1, (196, 32), (96,), "UNROLL 0 8, UPCAST 1 32, UPCAST 0 4"),
        (1, (49, 32), (96,), "UNROLL 0 8, UPCAST 1 32"),
        (1, (3, 196, 32), (16,), "UNROLL 0 8, UPCAST 2 32, UPCAST 1 4"),
        (1, (384,), (), "UPCAST 0 128"),
        (1, (96,), (), "UPCAST 0 32"),
        (1, (100,), (), "no_opts"),
        (1, (5, 5), (), None),
    ],
)
def test_the_shipped_dsp_rules_give_these_lists(index, outputs, sums, expected):
    types = ("LOOP",) * len(outputs) + ("REDUCE",) * len(sums)
    kernel = Kernel(
        index=index, name="", key="", same_as=index, shape=outputs + sums, axis_types=types, dtype="", flops=0, bytes=0
    )
    rule = next((rule for rule in load_rules(SHIPPED / "dsp.yaml") if rule.when.holds(kernel)), None)
    assert (rule and opts_text(opts_for(rule, kernel))) == expected


def test_rules_report_their_matches_and_warn_of_none(lab):
    rules = """
        - {name: tiles, when: {rank: 3, divisible: {-2: 4}}, opts: [UPCAST -2 4, UNROLL -1 2]}
        - {name: never, when: {ends_with: 99}, opts: UPCAST 0 2}
        - {opts: [UPCAST -9 2]}
    """
    lab.workload("normal(6, 10) @ normal(10, 8), normal(5) + 1")
    sweep = lab.strategy("r", kind="rules", path=lab.write("rules.yaml", rules)).sweep()["r"]
    assert {(row.config, row.status) for row in sweep.measurements} == {
        ("UPCAST 1 4, UNROLL 0 2", "ok"),
        ("rule 3", "invalid"),
    }
    assert sweep.notes == (
        "tiles matched 1 of 2 kernels",
        "warning: never matched 0 of 2 kernels",
        "rule 3 matched 1 of 2 kernels",
    )


@pytest.mark.parametrize("device", [CPU, CL, CUDA])
def test_each_shipped_cpu_and_gpu_rule_applies_and_verifies(lab, device):
    model = "normal(1, 4, 8, 32).conv2d(normal(4, 1, 3, 3), groups=4, padding=1), normal(24, 16) @ normal(16, 32), "
    lab.configure(devices=[device]).workload(model + "normal(16, 128).sum(1), normal(512) + 1")
    sweep = lab.strategy("r", kind="rules", shipped="cpu" if device == CPU else "cuda").sweep()["r"]
    assert len({row.params["rule"] for row in sweep.measurements if row.status in ("ok", "duplicate")}) == 4


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("- {wen: {rank: 1}, opts: []}", "rules.0: 'wen' is not a setting here: did you mean 'when'?"),
        ("- {when: {rank: 1}}", "rules.0 needs 'opts'"),
        ("- {opts: [UPCST 0 4]}", "rules.0.opts.0 is 'UPCST 0 4'"),
        ("- {opts: ['UPCAST 0 {2,4}']}", "not a grid"),
        ("- {opts: [{op: upcast, axis: 0}]}", "needs 'first_of'"),
        ("{version: 2, rules: [{opts: []}]}", "version is 2"),
        ("", "needs 'rules'"),
    ],
)
def test_a_mistake_in_a_rule_file_stops_the_plan(lab, text, message):
    lab.workload("normal(2)").strategy("r", kind="rules", path=lab.write("rules.yaml", text))
    with pytest.raises(UserError, match=r"rules\.yaml") as raised:
        lab.plan()
    assert message in str(raised.value)
