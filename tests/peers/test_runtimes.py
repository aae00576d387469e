"""The peers that run a whole model from its source."""

import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import onnxruntime
import pytest

from onnx_models import write_onnx
from tinysweep.bridge.environment import worker_environment
from tinysweep.config.devices import DeviceDef
from tinysweep.core.records import Measurement
from tinysweep.devices.cpu.launcher import CpuLauncher
from tinysweep.graph.model import ModelFile
from tinysweep.measure.timing.peers import shortlist
from tinysweep.measure.timing.source_peers import source_peers
from tinysweep.measure.verify.outputs import ModelOutputs
from tinysweep.peers.onnx_cuda import PROVIDER, bound_session
from tinysweep.peers.onnx_file import opened, reference_outputs
from tinysweep.peers.open_vino import openvino_peer
from tinysweep.peers.tail import Unsuited

# Not by importorskip, since a plain import of it reports to Intel.
needs_openvino = pytest.mark.skipif(not find_spec("openvino"), reason="it needs the extra `openvino`")
IMAGE = {"x": np.random.default_rng(0).standard_normal((1, 4, 8, 8), np.float32)}


def use(lab, **options):
    path = write_onnx(lab.folder / "net.onnx", **options)
    return lab.configure(workloads=["net"], workload_defs={"net": {"kind": "onnx", "path": path}})


def test_a_peer_that_is_not_installed_is_named_in_the_tables_and_on_the_console(lab):
    lab.write("sitecustomize.py", "import sys; sys.modules['openvino'] = None")
    printed = use(lab).run("tables", env={"PYTHONPATH": ":".join([str(lab.folder), *sys.path])})
    [summary] = lab.table("summary")
    assert (summary["peer"], summary["absent_peers"]) == ("ONNX Runtime", "OpenVINO (not installed)")
    assert "absent peers of net: OpenVINO (not installed)" in printed
    assert [row["detail"] for row in lab.table("peers") if row["peer"] == "OpenVINO"] == [
        "not installed: it comes with the extra `openvino`"
    ]


@needs_openvino
def test_openvino_runs_beside_onnx_runtime_in_float32_on_the_same_threads(lab):
    use(lab, external=True).configure(device_defs={"cpu": {"threads": 1}}).sweep()
    timing = lab.time()
    rows = {row.config: row for row in timing.peers}
    assert {name: row.status for name, row in rows.items()} == {"ONNX Runtime": "ok", "OpenVINO": "ok"}
    assert "f32, 1 threads" in rows["OpenVINO"].detail
    assert rows["OpenVINO"].error < 1e-5
    assert timing.peer.config in rows


def test_a_runtime_with_a_slow_tryout_still_joins_the_final_rounds():
    times = {"eager": 9, "compiled": 1, "provider": 5}
    rows = [Measurement(config=name, code=name, status="ok", time_us=time_us) for name, time_us in times.items()]
    rows.append(Measurement(config="failed", code="failed", status="wrong"))
    assert shortlist(rows) == ["compiled", "provider", "eager"]


def test_a_peer_that_computes_something_else_gets_no_time(lab):
    use(lab).schedule()
    write_onnx(lab.folder / "net.onnx", weights={"w": np.ones((8, 4, 3, 3), "f"), "b": np.ones(8, "f")})
    file, outputs = ModelFile(lab.paths.model("cpu", "net")), ModelOutputs.load(lab.paths.cases("cpu", "net"))
    [peer] = source_peers(CpuLauncher(1), file, outputs, "warm", {}, ["ONNX Runtime"])
    assert (peer.measurement.status, peer.sampler) == ("wrong", None)


@needs_openvino
def test_openvino_takes_symbolic_sizes_scalars_bfloat16_and_unused_inputs(tmp_path):
    graph = """(bfloat16[n] x, float s, int64[2] unused) => (float[n] y, bfloat16[n] z) {
        wide = Cast <to = 1> (x)
        y = Mul(wide, s)
        z = Cast <to = 16> (y)
    }"""
    inputs = {"x": np.array([1.5, -3], "f"), "s": np.array(2, "f"), "unused": np.zeros(2, int)}
    peer = openvino_peer(CpuLauncher(1), Path(write_onnx(tmp_path / "net.onnx", graph, {})), inputs)
    assert [each.tolist() for each in peer.results()] == [[3, -6], [3, -6]]


@needs_openvino
def test_a_model_that_openvino_refuses_is_unsuited(tmp_path):
    path = write_onnx(tmp_path / "net.onnx", "(float[2] x) => (float[2] y) { y = my.Own(x) }", {}, ["my"])
    with pytest.raises(Unsuited, match=r"OpenVINO cannot run it: .*Own"):
        openvino_peer(CpuLauncher(1), Path(path), {"x": np.ones(2, "f")})


@needs_openvino
def test_openvinos_telemetry_is_never_loaded():
    code = "import sys, tinysweep.peers.open_vino as peer; peer.import_openvino(); print(*sys.modules)"
    assert "telemetry" not in subprocess.check_output([sys.executable, "-c", code], text=True)


def test_a_session_that_is_bound_to_a_device_runs_and_gives_its_outputs(tmp_path):
    path = Path(write_onnx(tmp_path / "net.onnx", external=True))
    with opened(path) as (model, files):
        run, results = bound_session(model, files, IMAGE, ("CPUExecutionProvider", {}), ("cpu", 0))
    run()
    np.testing.assert_allclose(results(), reference_outputs(path, IMAGE), rtol=1e-5)


@pytest.mark.skipif(PROVIDER in onnxruntime.get_available_providers(), reason="it is installed")
@pytest.mark.filterwarnings("ignore:Specified provider")
def test_the_cpu_does_not_stand_in_for_a_cuda_provider_that_fails_to_start(tmp_path):
    path = Path(write_onnx(tmp_path / "net.onnx"))
    with pytest.raises(Unsuited, match="did not start"), opened(path) as (model, files):
        bound_session(model, files, IMAGE, (PROVIDER, {}), ("cuda", 0))


@pytest.mark.needs("cuda")
def test_an_onnx_file_on_cuda_gets_the_cuda_provider_where_it_is_installed(lab):
    use(lab).configure(devices=["cuda"]).sweep()
    rows = [(row.config.partition(",")[0], row.status) for row in lab.time().peers]
    expected = "ok" if PROVIDER in onnxruntime.get_available_providers() else "invalid"
    assert rows == [("ONNX Runtime CUDA", expected)] * 2


def test_torch_compiles_cache_outlives_the_job_unless_it_cannot_be_written(monkeypatch, tmp_path):
    def folder(home):
        monkeypatch.setenv("XDG_CACHE_HOME", str(home))
        return worker_environment(DeviceDef(target="CPU"), tmp_path / "scratch")["TORCHINDUCTOR_CACHE_DIR"]

    monkeypatch.delenv("TORCHINDUCTOR_CACHE_DIR", raising=False)
    (tmp_path / "file").touch()
    assert folder(tmp_path / "cache") == str(tmp_path / "cache/tinysweep/inductor")
    assert folder(tmp_path / "file") == str(tmp_path / "scratch/inductor")
    monkeypatch.setenv("TORCHINDUCTOR_CACHE_DIR", "/own")
    assert folder(tmp_path / "cache") == "/own"
