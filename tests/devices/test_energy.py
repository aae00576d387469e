"""Energy comes from a counter that moves in steps, and is left out where there is none."""

import pynvml
import pytest

from harness import CPU, CUDA
from tinysweep.devices.cuda import driver
from tinysweep.devices.cuda.energy import mean_watts, watts_during

ONE = "normal(256, 256) @ normal(256, 256)"
WORKLOADS = [ONE, f"({ONE}).contiguous() @ normal(256, 256)"]


def test_power_is_taken_between_the_counters_moves_and_not_between_the_ends_of_the_loop():
    readings = [(tick / 100, 5000 + 30_000 * ((tick + 7) // 10)) for tick in range(125)]
    assert mean_watts(readings) == pytest.approx(300)


@pytest.mark.parametrize("counts", [[], [7, 7, 7], [7, 7, 9, 9], [7, 9, 0]])
def test_a_counter_that_stands_still_or_starts_again_gives_no_power(counts):
    assert mean_watts(list(enumerate(counts))) is None


@pytest.mark.parametrize("error", [pynvml.NVML_ERROR_NOT_SUPPORTED, pynvml.NVML_ERROR_FUNCTION_NOT_FOUND])
def test_a_card_with_no_counter_gives_no_power(monkeypatch, error):
    def refuse(_):
        raise pynvml.NVMLError(error)

    monkeypatch.setattr(pynvml, "nvmlDeviceGetTotalEnergyConsumption", refuse)
    gpu, ran = object.__new__(driver.Gpu), []
    for gpu._managed in (None, "a handle"):
        assert gpu.millijoules() is None
    assert watts_during(lambda: ran.append(True), gpu.millijoules) is None
    assert ran


@pytest.mark.parametrize("device", [CPU, CUDA])
@pytest.mark.parametrize("body", WORKLOADS, ids=["one kernel", "two kernels"])
def test_a_workload_and_its_peer_have_an_energy_only_where_there_is_a_counter(lab, device, body):
    lab.configure(devices=[device]).workload(body).sweep()
    timing = lab.time()
    has_counter = device == "cuda" and driver.Gpu(0).millijoules() is not None
    for row in filter(None, (timing.tuned, timing.peer)):
        if has_counter:
            assert 0.5 * row.idle_w < row.energy_uj / row.time_us < 2000
        else:
            assert (row.energy_uj, row.idle_w) == (None, None)
    assert timing.tuned.status == "ok"
