"""Writes a built-in model as ONNX, quantised by ONNX Runtime. It needs the extra `models`.

usage: python scripts/benchmarks/quantise.py {minilm,resnet50,FILE.onnx} {dynamic,static} OUT.onnx

`static` writes the QDQ form, and is calibrated on the built-in's own input.
"""

import sys
import tempfile
from pathlib import Path
from types import SimpleNamespace

from onnxruntime import quantization

from tinysweep.config.workloads import TorchDef
from tinysweep.torch_models.exporting import export, own_outputs
from tinysweep.torch_models.loading import as_array, load_model


def main(name: str, form: str, out: str) -> None:
    with tempfile.TemporaryDirectory() as folder:
        path, batches = Path(name), []
        if not path.suffix:
            model, path = load_model(TorchDef(kind="torch", model=name), "cpu"), Path(folder, "float.onnx")
            export(model, list(own_outputs(model)), path)
            batches.append({key: as_array(tensor) for key, tensor in model.inputs.items()})
        if form == "dynamic":
            quantization.quantize_dynamic(path, out)
        else:
            reader = SimpleNamespace(get_next=lambda: batches.pop() if batches else None)
            quantization.quantize_static(
                path, out, reader, per_channel=True, activation_type=quantization.QuantType.QUInt8
            )


if __name__ == "__main__":
    main(*sys.argv[1:])
