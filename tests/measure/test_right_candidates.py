"""A correct kernel is never rejected."""

import pytest

from harness import CL, CPU, CUDA

AWKWARD = """
    def build():
        halves = np.concatenate([np.full(3000, 1000.1), np.full(3000, -1000.1)])
        masked = np.where(rng.random((6, 40)) < 0.3, -np.inf, rng.standard_normal((6, 40)))
        return [
            given(np.full((2, 30000), 0.1)).sum(1),  # rounding that always errs the same way
            given(np.stack([halves, np.tile([1e4, -1e4], 3000) + rng.standard_normal(6000)])).sum(1),
            normal(2, 32000).exp().sum(1),
            given(np.zeros((8, 24))) @ normal(24, 8),
            normal(16, 256, dtype="float16") @ normal(256, 16, dtype="float16"),
            (normal(300, dtype="float16") * 3 + 1).relu(),
            given(rng.integers(-2**31, 2**31, (8, 64)), "int32").sum(1),  # it wraps
            given(rng.integers(0, 256, (8, 32)), "uint8").cast("int32") @ given(rng.integers(-9, 9, (32, 8)), "int32"),
            given([2**62 + 1, -5, 7], "int64") + 1,
            given([0, 1, 3e38, -1]).log() * given([1, 1, 3e38, 1]),  # -inf, 0, overflow and NaN
            given(masked).softmax(),
            (given(np.arange(-40, 40) / 20) * 10).round().cast("int8"),  # every other value is a tie
            normal(50, 8)[given([3, 49, 0], "int32")],
            normal(5, 33).argmax(1),
            normal(64) > 0,
            normal(4, 100).layernorm().gelu().tanh(),
        ]
"""
ORDERS = {"unrolled": "UNROLL 0 8", "upcast": "UPCAST 0 2", "grouped": "GROUP 0 4", "plain": []}


@pytest.mark.parametrize("device", [CPU, CL, CUDA])
def test_awkward_data_passes_in_every_order_of_summation(lab, device):
    orders = {"grouped": ORDERS["grouped"]} if device == "cl" else ORDERS  # its compiler is slow
    lab.configure(devices=[device]).workload(AWKWARD).strategy("orders", kind="opts", configs=orders)
    sweeps = lab.sweep()
    assert [row for row in sweeps["default"].measurements if row.status != "ok"] == []
    assert [row for row in sweeps["orders"].measurements if row.status not in ("ok", "invalid", "duplicate")] == []
    assert sum(row.status == "ok" for row in sweeps["orders"].measurements) >= 5


def test_hand_written_orders_of_a_long_cancelling_sum_pass(lab):
    def lanes(count):
        return (
            f"float s[{count}] = {{0}}; for (int i = 0; i < 30000; i++) s[i % {count}] += a[i];"
            f"*out = 0; for (int i = 0; i < {count}; i++) *out += s[i];"
        )

    bodies = {f"LANES_{count}": lanes(count) for count in (1, 2, 3, 16, 256)}
    bodies["BACKWARDS"] = "*out = 0; for (int i = 29999; i >= 0; i--) *out += a[i];"
    bodies["DOUBLE"] = "double s = 0; for (int i = 0; i < 30000; i++) s += a[i]; *out = s;"
    lab.workload("given(np.tile([100, -100], 15000) + rng.standard_normal(30000)).sum()").sources(bodies)
    assert {row.status for row in lab.rows().values()} == {"ok"}


@pytest.mark.parametrize("device", [CPU, CL, CUDA])
def test_in_place_kernels_verify_however_often_they_were_timed(lab, device):
    model = """
        def build():
            x, y = normal(1000), normal(8, 8)
            y[2:4].assign(y[2:4] + 1)
            return x.assign(x * 2), y
    """
    sweeps = (
        lab.configure(devices=[device]).workload(model).strategy("up", kind="opts", configs={"2": "UPCAST 0 2"}).sweep()
    )
    assert [row.status for sweep in sweeps.values() for row in sweep.measurements] == ["ok"] * 4
    timing = lab.time()
    assert timing.tuned.status == "ok"
    assert timing.tuned.error < 1e-6
    assert all(entry.measurement.error < 1e-6 for kernel in timing.kernels for entry in kernel.entries)
