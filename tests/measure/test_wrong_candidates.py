"""A wrong candidate never wins."""

import pytest

from harness import CL, CPU, CUDA

N = 64
HEADS = {
    "cpu": "void k(float *out, float *a)",
    "cl": "__kernel void k(__global float *out, __global float *a)",
    "cuda": 'extern "C" __global__ void k(float *out, float *a)',
}
ONE_THREAD = {"global_size": 1, "local_size": 1}
RIGHT = f"for (int i = 0; i < {N}; i++) out[i] = a[i] * 2;"
FAULTS = {
    "NOTHING": ("", "never written"),
    "FIRST_HALF": (f"for (int i = 0; i < {N // 2}; i++) out[i] = a[i] * 2;", "never written"),
    "SECOND_HALF": (f"for (int i = {N // 2}; i < {N}; i++) out[i] = a[i] * 2;", "never written"),
    "ONE_NAN": (RIGHT + "out[7] = (a[0] - a[0]) / (a[1] - a[1]);", "element 7"),
    "ONE_INFINITY": (RIGHT + "out[9] = 1 / (a[1] - a[1]);", "element 9"),
    "SLIGHTLY_OFF": (RIGHT + "out[3] *= 1.0002f;", "element 3"),
    "CHANGES_INPUT": (RIGHT + "a[5] = 0;", "changed its input"),
    "PAST_THE_END": (RIGHT + f"out[{N}] = 0;", "after buffer 0"),
    "BEFORE_THE_START": (RIGHT + "out[-1] = 0;", "before buffer 0"),
    "COPIES_PAST_THE_END": (RIGHT + f"out[{N}] = a[{N}];", "after buffer 0"),
    "PAST_ITS_INPUT": (RIGHT + f"a[{N + 100}] = 0;", "after buffer 1"),
    "READS_PAST_THE_END": (RIGHT + f"out[0] += 0 * a[{N}];", "element 0"),
    "ADDS_TO_THE_OUTPUT": (f"for (int i = 0; i < {N}; i++) out[i] += a[i] * 2;", "real data"),
    "TRUSTS_THE_OUTPUT": ("if (out[0] > -99 && out[0] < 99) return;" + RIGHT, "signs data"),
    "ONLY_WITH_A_POSITIVE": (
        f"int any = 0; for (int i = 0; i < {N}; i++) any |= a[i] > 0; if (any) {RIGHT}",
        "negative",
    ),
}


def statuses(rows):
    return {config: row.status for config, row in rows.items()}


@pytest.mark.parametrize("device", [CPU, CL, CUDA])
def test_each_kind_of_fault_is_caught_and_the_right_kernel_between_them_passes(lab, device):
    bodies = {"RIGHT": RIGHT, **{name: body for name, (body, _) in FAULTS.items()}, "STILL_RIGHT": RIGHT}
    lab.configure(devices=[device]).workload(f"normal({N}) * 2").sources(bodies, HEADS[device], **ONE_THREAD)
    rows = lab.rows()
    assert statuses(rows) == {"RIGHT": "ok", **dict.fromkeys(FAULTS, "wrong"), "STILL_RIGHT": "ok"}
    for name, (_, explanation) in FAULTS.items():
        assert explanation in rows[name].detail
        assert rows[name].time_us is None
    entries = lab.time().kernels[0].entries
    assert {entry.measurement.config for entry in entries} <= {"default", "CASE=RIGHT", "CASE=STILL_RIGHT"}


@pytest.mark.parametrize("device", [CPU, CUDA])
def test_a_kernel_that_is_right_only_at_first_is_wrong(lab, device):
    bodies = {f"FIRST_{count}": f"if (calls++ < {count}) {RIGHT}" for count in (1, 4, 20)}
    counter = "static int calls;" if device == CPU else "__device__ int calls;"
    lab.configure(devices=[device]).workload(f"normal({N}) * 2").sources(bodies, HEADS[device], counter, **ONE_THREAD)
    assert set(statuses(lab.rows()).values()) == {"wrong"}


@pytest.mark.parametrize("device", [CPU, CL, CUDA])
def test_memory_that_a_kernel_never_wrote_holds_poison(lab, device):
    space = {"cpu": "volatile", "cl": "volatile __local", "cuda": "volatile __shared__"}[device]
    reads = f"{space} float spare[1024]; if (a[0] > 99) spare[(int)a[1]] = 0; {RIGHT} out[0] += spare[100];"
    lab.configure(devices=[device]).workload(f"normal({N}) * 2").sources({"STALE": reads}, HEADS[device], **ONE_THREAD)
    assert lab.rows()["STALE"].status == "wrong"


def test_zeros_do_not_pass_for_the_tiny_outputs_of_a_wide_softmax(lab):
    loop = "for (int i = 0; i < 200000; i++) out[i] = "
    bodies = {"ZEROS": loop + "0;", "RIGHT": loop + "__builtin_expf(x[i] - *top) / *sum;"}
    last_kernel = """
        def build():
            x = (normal(200000) * 0.1).realize()
            top = x.max().realize()
            return (x - top).exp() / (x - top).exp().sum().realize()
    """
    lab.workload(last_kernel)
    lab.sources(bodies, "void k(float *out, float *x, float *top, float *sum)")
    assert statuses(lab.rows()) == {"ZEROS": "wrong", "RIGHT": "ok"}


@pytest.mark.parametrize(("dtype", "c_type"), [("float32", "float"), ("float16", "__fp16")])
def test_one_dropped_term_in_one_element_is_caught_even_where_that_term_is_zero(lab, dtype, c_type):
    def product(skip):
        return (
            "for (int i = 0; i < 8; i++) for (int j = 0; j < 8; j++) { float sum = 0; for (int t = 0; t < 4096; t++) "
            f"if (!({skip})) sum += (float)a[i * 4096 + t] * b[t * 8 + j]; out[i * 8 + j] = sum; }}"
        )

    lab.workload(
        f"given(rng.standard_normal((8, 4096)) * (np.arange(4096) != 77), '{dtype}') @ normal(4096, 8, dtype='{dtype}')"
    )
    bodies = {"RIGHT": product(0), "DROPPED": product("i == 3 && j == 5 && t == 77")}
    rows = lab.sources(bodies, f"void k({c_type} *out, {c_type} *a, {c_type} *b)").rows()
    assert statuses(rows) == {"RIGHT": "ok", "DROPPED": "wrong"}
    assert rows["RIGHT"].error <= rows["RIGHT"].bound < {"float32": 2e-5, "float16": 1.5e-3}[dtype]


MISCOMPILED = """
    def build():
        pairs = given([[-1, -2], [-3, -4], [-5, -6]]).sum(1).max()
        positive_pairs = given([[1, 2, 1], [3, 4, 1], [5, 6, 1]]).sum(1).max()
        return given([1, 2, 3]).sum(), given(np.ones((2, 17))).sum(1), given([1, 2, 3, 4]).sum(), pairs, positive_pairs
"""
MISCOMPILES = [
    ((3,), "PADTO 0 2, UNROLL 0 2"),
    ((2, 17), "PADTO 1 32, UNROLL 0 16"),
    ((2, 17), "PADTO 1 32, UNROLL 0 0"),
    ((4,), "PADTO 0 -2"),
    ((2, 3), "PADTO 1 2"),
    ((3, 3), "PADTO 1 2"),  # right on its own data, which is positive
]


@pytest.mark.parametrize("device", [CPU, CL, CUDA])
def test_tinygrads_known_miscompiles_are_wrong(lab, device):
    # This one reads local memory that it never wrote.
    known = MISCOMPILES + [((3,), "PADTO 0 4, GROUP 0 0")] * (device != CPU)
    lab.configure(devices=[device]).workload(MISCOMPILED)
    sweep = lab.strategy("bad", kind="opts", configs={opts: opts for _, opts in known}).sweep()["bad"]
    shapes = {kernel.index: kernel.shape for kernel in lab.scheduled.kernels}
    found = {(shapes[row.kernel], row.config): row.status for row in sweep.measurements}
    assert {case: found[case] for case in known} == dict.fromkeys(known, "wrong")


def test_a_finalist_that_turns_wrong_in_the_final_timing_does_not_win(lab):
    marker = lab.folder / "turned"
    body = f'if (access("{marker}", 0)) {RIGHT}'
    lab.workload(f"normal({N}) * 2").sources({"TURNS": body}, prelude="int access(const char *, int);")
    assert lab.rows()["TURNS"].status == "ok"
    marker.touch()
    [timing] = lab.time().kernels
    assert [entry.measurement.status for entry in timing.entries] == ["ok", "wrong"]
    assert timing.winner == timing.relaxed_winner == 0
