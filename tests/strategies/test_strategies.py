import pytest

from harness import CL, CPU, CUDA
from tinysweep.core.opts import expand

MATMUL = {"kind": "matmul", "m": 64, "n": 128, "k": 32}


def on_matmul(lab, device=CPU, **fields):
    return lab.configure(devices=[device], workloads=["mm"], workload_defs={"mm": {**MATMUL, **fields}})


@pytest.mark.parametrize("device", [CL, CUDA])
def test_the_shipped_hand_lists_verify_and_staged_ones_use_local_memory(lab, device):
    sweep = on_matmul(lab, device).configure(strategies=["hand_opts"]).sweep()["hand_opts"]
    statuses = {row.config: row.status for row in sweep.measurements}
    assert {statuses[name] for name in ("no_opts", "tile16", "tile16 staged", "tile16_up4 staged")} == {"ok"}
    assert "tile4x16" not in statuses
    lab.configure(strategies=[]).strategy(
        "s", kind="opts", configs={"s": "UNROLL 0 8, LOCAL 1 8, LOCAL 0 4"}, stage_local=True
    )
    [finalist] = lab.sweep()["s"].finalists
    assert finalist.program.source.count("__local" if device == "cl" else "__shared__") >= 2


def test_a_grid_gives_one_row_for_each_combination_with_its_place(lab):
    rows = on_matmul(lab).strategy("grid", kind="opts", configs={"g": ["UPCAST 0 {2,4}", "unroll 0 {2, 8}"]}).rows()
    assert list(rows) == [f"UPCAST 0 {a}, UNROLL 0 {b}" for a in (2, 4) for b in (2, 8)]
    assert rows["UPCAST 0 4, UNROLL 0 2"].params == {"UPCAST 0": 4, "UNROLL 0": 2}


def test_the_parts_of_a_thread_axis_run_at_the_same_time(lab):
    # Each thread waits for the other, which would never end if they ran one after another.
    meet = """
        static volatile int calls[2];
        calls[thread]++;
        while (calls[1 - thread] < calls[thread]) sched_yield();
        for (int i = thread; i < 64; i += threads) out[i] = a[i] * 2;
    """
    lab.configure(device_defs={"cpu": {"threads": 2}}, timing={"timeout_s": 20}).workload("normal(64) * 2")
    lab.sources(
        {"MEET": meet}, "void k(float *out, float *a, int thread, int threads)", "int sched_yield(void);", threaded=True
    )
    sweeps = lab.strategy("threaded", kind="opts", configs={"t": "THREAD 0 all"}).sweep()
    assert sweeps["mine"].measurements[0].status == "ok"
    [launch] = sweeps["threaded"].finalists[0].program.launches
    assert (launch.global_size[0], launch.call) == (2, "thread")


@pytest.mark.parametrize("device", [CL, CUDA])
def test_a_gpu_source_kernel_takes_launch_sizes_from_its_params(lab, device):
    head, place = {
        "cl": ("__kernel void k(__global float *out, __global float *a)", "get_global_id(0)"),
        "cuda": ('extern "C" __global__ void k(float *out, float *a)', "blockIdx.x * blockDim.x + threadIdx.x"),
    }[device]
    path = lab.write("k.txt", f"{head} {{ int i = {place}; out[i] = a[i] * 2; }}")
    sizes = {"global_size": ["64 / GROUP"], "local_size": ["GROUP", 1]}
    lab.configure(devices=[device]).workload("normal(64) * 2")
    rows = lab.strategy("mine", kind="source", path=path, entry="k", params={"GROUP": [8, 32, 5, 0]}, **sizes).rows()
    assert [row.status for row in rows.values()] == ["ok", "ok", "invalid", "invalid"]


def test_a_c_source_may_use_the_compilers_own_headers_and_helpers_before_its_entry(lab):
    prelude = "#include <stdint.h>\nfloat twice(float x) { return x * 2; }"
    lab.workload("normal(64) * 2").sources(
        {"A": "for (uint8_t i = 0; i < 64; i++) out[i] = twice(a[i]);"}, prelude=prelude
    )
    assert lab.rows()["A"].status == "ok"


def test_a_search_can_be_given_the_time_that_another_took(lab):
    on_matmul(lab).strategy("list", kind="opts", configs={"a": "UPCAST 0 2"})
    sweeps = lab.strategy("s", kind="search", seconds=1e5, as_long_as="list").sweep()
    assert sweeps["s"].cut_short == (0,)


def test_beam_runs_to_its_end_on_a_small_kernel(lab):
    sweep = lab.workload("normal(6, 4).sum(1)").strategy("b", kind="beam", width=1, seconds=300).sweep()["b"]
    assert sweep.cut_short == ()
    assert {len(expand([row.config])[0][0]) for row in sweep.measurements} >= {1, 2}
    assert sweep.finalists


@pytest.mark.parametrize("kind", ["beam", "search", "library"])
def test_a_search_that_meets_its_budget_stops_and_says_so(lab, kind):
    sweep = on_matmul(lab).strategy("s", kind=kind, seconds=0.001).sweep()["s"]
    assert sweep.cut_short == (0,)
    assert len(sweep.measurements) == 1


@pytest.mark.parametrize("device", [CPU, CUDA])
def test_the_library_serves_a_users_own_model_and_says_why_it_skips_a_kernel(lab, device):
    model = """
        def build():
            x = (normal(1, 5, 9, 7).conv2d(normal(6, 5, 1, 1), normal(6)) * normal(1, 6, 1, 1)).gelu()
            x = x.conv2d(normal(6, 1, 3, 3), groups=6, padding=1) + normal(1, 6, 9, 7)
            x = x.conv2d(normal(7, 6, 3, 3), stride=2).relu().flatten(1) @ normal(11, 84, dtype="float16").T
            return x.contiguous().prod()
    """
    lab.configure(devices=[device]).workload(model).strategy("lib", kind="library", total_seconds=4)
    sweep = lab.sweep()["lib"]
    assert {row.status for row in sweep.measurements} <= {"ok", "too_slow", "duplicate"}
    assert {entry.measurement.kernel for entry in sweep.finalists} == {0, 1, 2, 3}
    assert sweep.notes == ("kernel 4: no family matches it: it reduces by MUL in float32",)


def test_a_huge_candidate_is_called_too_slow_from_a_part_of_its_grid(lab, monkeypatch):
    monkeypatch.setattr("tinysweep.measure.sweeper.SLOW_US", 0)
    monkeypatch.setattr("tinysweep.measure.sweeper.PREVIEW_FROM_US", 0)
    monkeypatch.setattr("tinysweep.measure.sweeper.BEHIND", 1e-3)
    rows = on_matmul(lab, m=2048, n=256, k=256).strategy("o", kind="opts", configs={"none": []}).rows()
    assert (rows["none"].status, rows["none"].time_us) == ("too_slow", None)
    assert "1/4 of its grid" in rows["none"].detail


def test_a_repeated_kernel_is_tuned_once_and_one_kernel_can_be_picked(lab):
    model = """
        def build():
            x = normal(8, 8)
            for _ in range(3):
                x = x @ normal(8, 8)
            return x.sum(1)
    """
    assert [row.kernel for row in lab.workload(model).sweep()["default"].measurements] == [0, 2]
    assert [kernel.same_as for kernel in lab.scheduled.kernels] == [0, 0, 2]
    assert [row.kernel for row in lab.workload(model, kernels=[1, 2]).sweep()["default"].measurements] == [1, 2]
    assert lab.time().tuned.status == "ok"
