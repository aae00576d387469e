import shutil

import numpy as np
import onnxruntime
import pytest

from deploy.net import save_net
from harness import CPU, CUDA, Lab


@pytest.fixture(scope="session", params=[CPU, CUDA])
def net(request, tmp_path_factory):
    """A finished run of that model, whose `work` and model file are gone. `lab.expected` is ONNX Runtime."""
    lab = Lab(tmp_path_factory.mktemp("net"))
    save_net(path := lab.folder / "net.onnx")
    np.savez(lab.folder / "given.npz", shape=[96, 32])
    definition = {"kind": "onnx", "path": str(path), "inputs": str(lab.folder / "given.npz")}
    lab.configure(devices=[request.param], workloads=["net"], workload_defs={"net": definition})
    lab.strategy("library", kind="library", seconds=0.01).sweep()
    lab.timing, session = lab.time(), onnxruntime.InferenceSession(path)
    lab.planned.run().save(lab.paths.run)
    names = [each.name for each in session.get_outputs()]
    lab.expected = lambda given: dict(
        zip(names, session.run(None, {k: np.asarray(v) for k, v in given.items()}), strict=True)
    )
    shutil.rmtree(lab.paths.work)
    path.unlink()
    return lab
