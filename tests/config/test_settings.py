from pathlib import Path

import pytest

from tinysweep.config.files import WORKFLOW, load_settings
from tinysweep.core.errors import UserError


@pytest.fixture
def load(tmp_path):
    def load(text):
        (tmp_path / "c.yaml").write_bytes(text if isinstance(text, bytes) else text.encode())
        return load_settings([tmp_path / "c.yaml"], {})

    return load


def test_plain_slips_mean_what_they_plainly_mean(load):
    text = """\
out: ~/results
devices: CPU, cuda
workloads: mm
strategies: []
timing:
figures: {formats: png}
workload_defs:
  mm: {kind: MatMul, m: "4096", n: 8, k: 8, dtype: fp16, b_dtype: half, rtol: 1e-5, kernels: 0}
strategy_defs:
"""
    settings = load(b"\xef\xbb\xbf" + text.replace("\n", "\r\n").encode())
    mm = settings.workload_defs["mm"]
    assert (settings.out, settings.devices, settings.workloads) == (Path.home() / "results", ("cpu", "cuda"), ("mm",))
    assert (mm.m, mm.dtype, mm.b_dtype, mm.rtol, mm.kernels) == (4096, "float16", "float16", 1e-5, (0,))
    assert (settings.strategies, settings.timing.timeout_s, settings.figures.formats) == (("default",), 120, ("png",))
    assert "beam2" in settings.strategy_defs


def test_choices_and_names_have_any_case_and_numbers_any_usual_form(load):
    settings = load("""
        out: 2025-13-01
        figures: {width: Single, formats: [PDF, .svg]}
        device_defs: {CPU: {threads: 010}}
        workload_defs: {matmul_4096: {m: 1e3}, conv3x3_s2: {input: 1x288x9x9}, fastvit_block: {part: Stage},
                        3x3: {kind: conv2d, input: '(1, 2, 8, 8)', weight: 2x2x3x3, stride: 2x1}}
        workloads: 3x3
        strategy_defs: []
    """)
    assert (settings.workloads, settings.workload_defs["3x3"].stride) == (("3x3",), (2, 1))
    figures, workloads = settings.figures, settings.workload_defs
    assert (settings.out.name, figures.width, figures.formats) == ("2025-13-01", "single", ("pdf", "svg"))
    assert (settings.device_defs["cpu"].threads, workloads["matmul_4096"].m) == (10, 1000)
    assert (workloads["conv3x3_s2"].input, workloads["fastvit_block"].part) == ((1, 288, 9, 9), "stage")


@pytest.mark.parametrize("folder", ["2025.10", "007", "2025_01", "0x10", "12:30"])
def test_a_folder_that_looks_like_a_number_keeps_its_name(load, folder):
    assert load(f"out: {folder}  # a no-break\xa0space does no harm here").out == Path(folder)


def test_maps_merge_unless_the_kind_changes_and_paths_may_lie_beside_the_file(load, tmp_path):
    (tmp_path / "m.py").touch()
    settings = load("workload_defs: {matmul_4096: {m: 8}, fastvit_stage1: {kind: python, path: m.py}}")
    assert settings.workload_defs["matmul_4096"].mnk == (8, 4096, 4096)
    assert settings.workload_defs["fastvit_stage1"].path == tmp_path / "m.py"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("worklods: [a]", "'worklods' is not a setting here: did you mean 'workloads'?"),
        ("timing: {timout_s: 1}", "timing: 'timout_s' is not a setting here: did you mean 'timeout_s'?"),
        ("timing: {timeout_s: -1}", "timing.timeout_s is -1: it should be greater than 0"),
        ("timing: {cache: tepid}", "timing.cache is 'tepid': it should be 'warm' or 'cold'"),
        ("timing: 5", "timing is 5: it should be a map"),
        ("out: a\nout: b", "line 2: 'out' is given twice"),
        ("timing:\n\tcache: warm", "line 2: YAML allows no tab"),
        ("- a", "should be a map of settings"),
        (b"out: \xe9", "not UTF-8"),
        ("strategies: [serach]", "strategies has 'serach', which is not defined: did you mean 'search'?"),
        ("workloads: []", "workloads is empty"),
        ("workload_defs: {../up: {kind: matmul, m: 1, n: 1, k: 1}}", "is '../up': a name has"),
        ("workload_defs: {'a;rm': {kind: matmul, m: 1, n: 1, k: 1}}", "is 'a;rm': a name has"),
        (
            "workload_defs: {w: {kind: matmull}}",
            "workload_defs.w.kind is 'matmull', which is not a kind: did you mean 'matmul'?",
        ),
        ("workload_defs: {w: {m: 1}}", "workload_defs.w needs a 'kind'"),
        ("workload_defs: {w: {kind: matmul, m: 1}}", "workload_defs.w: a matmul needs n, k"),
        ("workload_defs: {matmul_4096: {m: 0}}", "workload_defs.matmul_4096.m is 0"),
        ("workload_defs: {matmul_4096: {m: true}}", "it should be a number"),
        ("workload_defs: {conv3x3_s2: {input: [1, 288, 2, 2]}}", "is larger than the input"),
        ("workload_defs: {conv3x3_s2: {groups: 2}}", "input has 288 channels"),
        ("{workloads: w, workload_defs: {w: {kind: python, path: none.py}}}", "none.py, and there is no such file"),
        ("strategy_defs: {s: {kind: opts, configs: {a: [UPCST 0 4]}}}", "did you mean UPCAST?"),
        ("strategy_defs: {s: {kind: opts, configs: {a: [UPCAST 0]}}}", "needs 2 numbers"),
        ("strategy_defs: {search: {only: {devices: gpu}}}", "strategy_defs.search.only.devices has 'gpu'"),
        ("strategy_defs: {s: {kind: source, path: c.yaml, entry: k, global_size: ['len(1)']}}", "is not arithmetic"),
        ("strategy_defs: {s: {kind: source, path: c.yaml, entry: 'k;'}}", "not a C identifier"),
        ("timing: {cache: wram}", "did you mean 'warm'?"),
        ("out: a".encode("utf-16"), "not UTF-8"),
        ("timing:\n\xa0\xa0cache: cold", "line 2: it has a no-break space"),
        ("devices: cpu\nout: \xa0mine", "line 2: it has a no-break space"),
        ("out: mine\xa0# a comment", "line 1: it has a no-break space"),
        ("timing: {timeout_s: 1:30}", "timing.timeout_s is '1:30': it should be a number"),
        ("timing: {timeout_s: 1:30.5}", "timing.timeout_s is '1:30.5': it should be a number"),
        ("out: [a]", "one folder's path"),
        ("out: ~nobody_at_all/a", "no such user"),
        ("workload_defs: {w: {knid: matmul}}", "needs a 'kind', and has 'knid'"),
        ("{workloads: w, workload_defs: {w: {kind: python, path: ~nobody_at_all/m.py}}}", "no such file"),
        ("strategy_defs: {search: {only: {targets: cdua}}}", "targets has 'CDUA', which is not defined: did you mean"),
        ("strategy_defs: {hand_opts: {configs: {tile16: {only: {devices: gpu}}}}}", "tile16.only.devices has 'gpu'"),
        ("device_defs: {cpu: {slurm: {partition: 'a;b'}}}", "partition is 'a;b': it may hold only"),
        ("device_defs: {cpu: {target: CPPU}}", "did you mean 'cpu'?"),
    ],
)
def test_a_mistake_gets_one_message_that_names_it(load, text, message):
    with pytest.raises(UserError) as raised:
        load(text)
    assert message in str(raised.value)


@pytest.mark.parametrize("path", [*WORKFLOW.glob("docs/examples/*.yaml"), *WORKFLOW.glob("scripts/benchmarks/*.yaml")])
def test_the_shipped_configs_load(path):
    assert load_settings([path], {}).workloads
