"""`tinysweep.load`, on real runs."""

import gc
import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import psutil
import pytest

import tinysweep
from deploy.net import IDS, X, Y, assert_close, fresh_inputs
from harness import CPU, CUDA, use_tinygrad_here
from tinysweep.analysis.tables import write_tables
from tinysweep.core.errors import UserError
from tinysweep.core.plan import Plan


def loaded(lab, **options):
    lab.sweep()
    lab.time()
    return tinysweep.load(lab.paths.out, **options)


def test_it_gives_the_source_models_outputs_by_name_or_in_order_and_keeps_earlier_ones(net):
    model, first, second = tinysweep.load(net.paths.out), fresh_inputs(1), fresh_inputs(2)
    results = [model(**first), model(*second.values())]
    assert_close(results[0], net.expected(first))
    assert_close(results[1], net.expected(second))
    write_tables(net.paths.out, net.paths.tables)
    assert float(net.table("summary")[0]["call_us"]) > 0


def test_inputs_that_a_mapping_makes_afresh_outlive_the_call(net, tmp_path):
    np.savez(tmp_path / "given.npz", **(given := fresh_inputs()))
    assert_close(tinysweep.load(net.paths.out).run(np.load(tmp_path / "given.npz")), net.expected(given))


def test_any_layout_of_an_input_will_do_and_outputs_go_where_the_caller_asks(net):
    model, given = tinysweep.load(net.paths.out, workload="net", threads=1), fresh_inputs()
    shifted = np.empty(48 * 64 + 1, np.float32)[1:].reshape(48, 64)
    shifted[:] = given[X]
    for x in (shifted, np.asfortranarray(given[X]), given[X].tolist()):
        assert_close(model(**given | {X: x, IDS: given[IDS].tolist()}), net.expected(given))
    expected, out = net.expected(given), {Y: given[X].reshape(96, 32)}  # over an input
    assert model.run(given, out=out)[Y] is out[Y]
    np.testing.assert_allclose(out[Y], expected[Y], atol=1e-6)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"idz": 1}, "has no input 'idz': its inputs are"),
        ({IDS: None}, "also needs"),
        ({X: np.zeros((64, 48), np.float32)}, r"has the shape \[64, 48\], and was tuned for \[48, 64\]"),
        ({X: np.zeros((48, 64))}, "is float64, and should be float32"),
        ({X: np.zeros((48, 64), ">f4")}, "is >f4, and should be float32"),
        ({IDS: [0.5] * 48}, "cannot be read as an array of int64"),
        ({"unused": "text"}, "it is a str"),
        ({"shape": np.array([32, 96])}, "values were built into the model"),
    ],
)
def test_a_wrong_input_is_refused_with_the_cause(net, changes, message):
    model = tinysweep.load(net.paths.out)
    with pytest.raises(UserError, match=message):
        model(**{name: value for name, value in (fresh_inputs() | changes).items() if value is not None})


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda data: data[:-1], "is truncated"),
        (lambda data: b"", "is truncated"),
        (lambda data: data[:30] + b"x" + data[31:], "belongs to another model"),
        (lambda data: b"PK" + data[2:], "does not hold weights"),
    ],
)
def test_damaged_or_foreign_weights_are_refused(net, tmp_path, damage, message):
    [weights] = shutil.copytree(net.paths.out, tmp_path / "out").glob("weights/*/net.bin")
    weights.write_bytes(damage(weights.read_bytes()))
    with pytest.raises(UserError, match=f"net.bin: .*{message}"):
        tinysweep.load(tmp_path / "out")


def test_the_plan_that_is_meant_is_found_or_asked_for(net, tmp_path):
    with pytest.raises(UserError, match="has no plan: it should be"):
        tinysweep.load(tmp_path)
    out = shutil.copytree(net.paths.out, tmp_path / "out")
    shutil.copytree(out / "records" / net.device / "net", out / "records" / net.device / "other")
    with pytest.raises(UserError, match="several workloads: name the workload, one of net, other"):
        tinysweep.load(out)
    with pytest.raises(UserError, match="no plan for the device 'far'"):
        tinysweep.load(out, "net", device="far")
    path = out / "records" / net.device / "net/plan.json"
    Plan.load(path).model_copy(update={"hardware": "Sibling"}).save(path)
    with pytest.warns(UserWarning, match="tuned on Sibling"):
        assert_close(tinysweep.load(out, "net")(**fresh_inputs()), net.expected(fresh_inputs()))


def test_calls_from_several_threads_are_right(net):
    model, given = tinysweep.load(net.paths.out), [fresh_inputs(seed) for seed in range(8)]
    with ThreadPoolExecutor(8) as pool:
        results = list(pool.map(lambda inputs: [model(**inputs) for _ in range(50)], given))
    for inputs, outputs in zip(given, results, strict=True):
        assert all(np.array_equal(each[Y], outputs[0][Y]) for each in outputs)
        assert_close(outputs[0], net.expected(inputs))


def test_a_model_that_is_dropped_leaves_no_thread_and_no_mapping(net):
    def held():
        tinysweep.load(net.paths.out)(**fresh_inputs())
        gc.collect()
        return psutil.Process().num_threads(), [m.path for m in psutil.Process().memory_maps() if "net.bin" in m.path]

    assert held()[0] >= held()[0]
    assert held()[1] == []


def test_calls_leave_nothing_behind(net):
    model, given = tinysweep.load(net.paths.out), fresh_inputs()
    model(**given)
    before = psutil.Process().memory_info().rss
    for _ in range(2000):
        model(**given)
    assert psutil.Process().memory_info().rss - before < 2000 * 1024  # a call's outputs are 18 KB


def test_it_needs_no_tinygrad_snakemake_or_pandas_and_no_writable_home(net, tmp_path):
    (home := tmp_path / "home").touch()
    script = f"""if True:
        import os, sys, numpy as np, tinysweep
        model = tinysweep.load({str(net.paths.out)!r})
        given = [np.zeros((48, 64), "f4"), [0] * 48, 0, [96, 32]]
        assert model(*given)["size"].tolist() == [48, 64]
        assert not {{"tinygrad", "snakemake", "pandas", "onnx"}} & sys.modules.keys()
        if not model.gpu and not os.fork():  # the helpers stay behind
            model(*given)
            del model
            os._exit(0)
        assert model.gpu or os.wait()[1] == 0
    """
    env = {**os.environ, "PYTHONPATH": os.pathsep.join(sys.path), "HOME": str(home), "XDG_CACHE_HOME": ""}
    subprocess.run([sys.executable, "-c", script], env=env, check=True, timeout=120)


@pytest.mark.parametrize("device", [CPU, CUDA])
def test_a_captures_state_lasts_between_calls_and_its_caller_keeps_its_inputs(lab, device):
    use_tinygrad_here()
    from tinygrad import Tensor

    total = Tensor.zeros(8).contiguous().realize()

    def step(x, more):
        x.assign(x * more["scale"]).realize()
        return {"total": total.assign(total + x), "half": x / 2}

    tinysweep.capture(step, Tensor([0.0] * 8), more={"scale": Tensor([2.0])}).save(lab.folder / "step.zip")
    definition = {"kind": "jit", "path": str(lab.folder / "step.zip")}
    model = loaded(lab.configure(devices=[device], workloads=["step"], workload_defs={"step": definition}))
    x = np.arange(8, dtype=np.float32)
    results = [model(x, **{"more.scale": [scale]}) for scale in (1, 2, 3)]
    assert [result["total"][1] for result in results] == [1, 3, 6]
    assert (results[2]["half"][1], x[1]) == (1.5, 1)
    assert tinysweep.load(lab.paths.out)(x, [5])["total"][1] == 5


def test_an_input_that_was_used_while_the_model_was_built_takes_no_other_values(lab):
    model = loaded(
        lab.workload("""
            x, y = given([1, 2]), given([3, 4])
            inputs = {"x": x, "y": y}
            def build(): return (x * 2).realize() + x * y
        """)
    )
    assert model([1, 2], [0, 1])["output0"].tolist() == [2, 6]
    with pytest.raises(UserError, match="values were built into the model"):
        model([2, 2], [0, 1])


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("normal(4) + 1", "it has no named inputs"),
        ("x = normal(4, 2).T\ninputs = {'x': x}\ndef build(): return x + 1", "'x' is not a whole, realised Tensor"),
    ],
)
def test_a_workload_that_takes_no_new_inputs_says_so(lab, body, message):
    with pytest.raises(UserError, match=f"w on cpu cannot be loaded or exported: .*{message}"):
        loaded(lab.workload(body))


@pytest.mark.parametrize("net", [CUDA], indirect=True)
def test_arrays_on_a_gpu_come_and_go_through_dlpack(net):
    torch, model, given = pytest.importorskip("torch"), tinysweep.load(net.paths.out), fresh_inputs()
    on_card = {name: torch.as_tensor(values).cuda() for name, values in given.items()}
    results = [{name: torch.from_dlpack(each) for name, each in model(**on_card).items()} for _ in range(3)]
    assert len({each[Y].data_ptr() for each in results}) == 3
    assert_close({name: each.cpu().numpy() for name, each in results[0].items()}, net.expected(given))
    assert torch.equal(model.run(on_card, out={Y: torch.zeros(96, 32, device="cuda")})[Y], results[0][Y])
    with pytest.raises(UserError, match="has to be contiguous"):
        model(**on_card | {X: torch.zeros(64, 48, device="cuda").T})
