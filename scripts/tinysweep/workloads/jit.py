"""`kind: jit`: a file from `tinysweep.capture`, or a plainly pickled TinyJit."""

from pathlib import Path

from tinysweep.config.devices import DeviceDef
from tinysweep.config.workloads import JitDef
from tinysweep.graph.model import ModelFile, save_model, writing_model


def convert(definition: JitDef, device: DeviceDef, path: Path) -> None:
    if definition.tunable:
        capture = ModelFile(definition.path)
        model = capture.model.model_copy(
            update={"onnx": None, "gguf": {}}
        )  # a capture must not name code for a peer to run
        save_model(path, model, capture.arrays())  # reading every array checks it
        return
    from tinysweep.bridge.replay import replay

    with writing_model(path) as writer:
        replay(definition.path, writer)
