import numpy as np
import pytest
from tinygrad import Tensor
from tinygrad.nn.onnx import OnnxRunner

import tinysweep
from harness import use_tinygrad_here
from onnx_models import write_onnx
from tinysweep.cli.run import snakemake_arguments
from tinysweep.config.files import load_settings
from tinysweep.core.errors import UserError
from tinysweep.core.records import Schedule
from tinysweep.deploy.winners import load_winners


@pytest.fixture(autouse=True)
def _files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_onnx(tmp_path / "my net.onnx", "(float[1, n] x) => (float[1, n] y) { y = Relu(x) }", {})
    for name in ("model.py", "model.pkl", "step.pkl", "net.thneed"):
        (tmp_path / name).touch()


def settings_of(tmp_path, *arguments):
    words = snakemake_arguments(arguments)
    last = len(words) - words[::-1].index("--configfile")
    return load_settings([tmp_path / name for name in words[last:]], {}), words[: last - 1]


def test_each_file_becomes_a_workload_and_the_rest_goes_to_snakemake(tmp_path):
    settings, rest = settings_of(tmp_path, "-n", "my net.onnx", "model.py", "--shape", "x=1x8", "step.pkl", "figures")
    kinds = {name: settings.workload_defs[name].kind for name in settings.workloads}
    assert kinds == {"my_net": "onnx", "model": "python", "step": "jit"}
    assert settings.workload_defs["my_net"].shapes == {"x": (1, 8)}
    assert settings.budget
    assert rest == ["-n", "figures"]


def test_a_config_file_still_chooses_the_strategies(tmp_path):
    (tmp_path / "own.yaml").write_text("{workloads: [matmul_4096], strategies: [beam2]}")
    settings, _ = settings_of(tmp_path, "--configfile", "own.yaml", "model.py")
    assert (settings.workloads, settings.strategies) == (("model",), ("default", "beam2"))


def test_a_thneed_file_gets_an_opencl_device_unless_a_config_names_its_own(tmp_path):
    settings, _ = settings_of(tmp_path, "net.thneed", "--inputs", "step.pkl")
    assert (settings.devices, settings.strategies) == (("cl",), ("default", "local_sizes"))
    assert settings.workload_defs["net"].inputs.name == "step.pkl"
    (tmp_path / "own.yaml").write_text("devices: [cl_image]")
    assert settings_of(tmp_path, "net.thneed", "--configfile", "own.yaml")[0].devices == ("cl_image",)


def test_arguments_without_a_model_are_left_alone():
    arguments = ["-F", "sweep_cpu", "--jobscript", "job.py", "--config", "out=a.py", "--", "figures"]
    assert snakemake_arguments(arguments) == arguments


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["lost.onnx"], "no such file"),
        (["model.py", "--shape", "x=1"], r"goes with an \.onnx file"),
        (["my net.onnx", "--shape", "1x8"], "a name and its sizes"),
        (["my net.onnx"], "give its sizes.*--shape x=1x1"),
        (["my net.onnx", "--shape", "x=2x8"], "does not fit"),
    ],
)
def test_a_slip_gets_one_message(arguments, message):
    with pytest.raises(UserError, match=message):
        snakemake_arguments(arguments)


def test_files_of_one_name_and_shapes_of_one_file_each_keep_their_winners(lab):
    for folder, body in (("a", "normal(8) + 1"), ("b", "normal(8) * 3")):
        (lab.folder / folder).mkdir()
        lab.workload(body, f"{folder}/model")
    lab.config = {key: value for key, value in lab.config.items() if not key.startswith("workload")}
    lab.run("a/model.py", "winners")
    lab.configure(devices=["cpu", "one"], device_defs={"one": {"target": "CPU", "threads": 1}}).run(
        "b/model.py", "winners"
    )
    assert [row["workload"] for row in lab.table("summary")] == ["model_2"] * 2
    assert "Sweeping" not in lab.configure(devices=["cpu"]).run("a/model.py", "winners")
    winners = load_winners(lab.paths.out).devices
    assert {name: len(each.plain) for name, each in winners.items()} == {"cpu": 2, "one": 1}

    def named(*arguments):
        return settings_of(lab.folder, "--configfile", "config.yaml", *arguments)[0].workloads

    schedule = Schedule.load(lab.paths.schedule("cpu", "model"))
    swept = {"kind": "onnx", "path": str(lab.folder / "my net.onnx"), "shapes": {"x": [1, 8]}}
    schedule.model_copy(update={"definition": swept}).save(lab.paths.schedule("cpu", "my_net"))
    assert named("my net.onnx", "--shape", "x=1x8") == ("my_net",)
    assert named("my net.onnx", "--shape", "x=1x16") == ("my_net_2",)
    assert named("b/model.py", "model.pkl", "a/model.py") == ("model_2", "model_3", "model")


def test_an_onnx_file_goes_in_and_winners_for_its_runner_come_out(lab):
    lab.run(write_onnx(lab.folder / "net.onnx"), "winners")
    [row] = lab.table("summary")
    assert (row["workload"], row["peer"]) == ("net", "ONNX Runtime")
    use_tinygrad_here()
    x = Tensor([0.5] * 256).reshape(1, 4, 8, 8).realize()
    with tinysweep.tuned(lab.paths.winners) as applied:
        y = tinysweep.load_onnx("net.onnx")({"x": x})["y"].numpy()
    assert (applied.hits, applied.misses) == (int(row["kernels"]), 0)
    with pytest.warns(UserWarning, match="used no winner"), tinysweep.tuned(lab.paths.winners):
        fused = OnnxRunner("net.onnx")({"x": x})["y"].numpy()  # it pools inside the convolution's kernel
    np.testing.assert_allclose(fused, y, rtol=1e-5)


def test_a_failure_is_one_message_and_snakemakes_account_is_in_its_log(lab):
    printed = lab.workload("def build():\n    raise ValueError('no weights')").run("winners", status=1)
    assert printed.count("no weights") == printed.count("tinysweep: ") == 1
    assert "Building w for cpu" in printed
    [log] = (lab.folder / ".snakemake/log").iterdir()
    for words in ("Error in rule", "Job stats"):
        assert (words in log.read_text(), words in printed) == (True, False)


def test_the_help_is_one_page_of_our_own(lab):
    printed = lab.run("--help")
    assert "--budget SECONDS" in printed
    assert len(printed.splitlines()) < 30
