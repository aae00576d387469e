"""Small ONNX files, from the format's own text syntax."""

import numpy as np
import onnx

rng = np.random.default_rng(0)
CONVOLUTION = """(float[1, 4, 8, 8] x) => (float[1, 8] y) {
    c = Conv <pads = [1, 1, 1, 1]> (x, w, b)
    r = Relu(c)
    p = GlobalAveragePool(r)
    y = Flatten(p)
}"""
CONVOLUTION_WEIGHTS = {"w": rng.standard_normal((8, 4, 3, 3), np.float32), "b": rng.standard_normal(8, np.float32)}


def write_onnx(
    path, graph=CONVOLUTION, weights=CONVOLUTION_WEIGHTS, domains=(), external=False, ir_version=9, opset=17
):
    imports = ", ".join([f'"": {opset}', *(f'"{domain}": 1' for domain in domains)])
    model = onnx.parser.parse_model(f"<ir_version: {ir_version}, opset_import: [{imports}]> model {graph}")
    model.graph.initializer.extend(onnx.numpy_helper.from_array(np.asarray(v), name) for name, v in weights.items())
    onnx.save(model, path, save_as_external_data=external, location="weights.bin", size_threshold=0)
    return str(path)
