"""OpenVINO on an ONNX file, on the CPU, set for latency."""

import sys
from collections.abc import Callable, Mapping
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np

from tinysweep.devices import host
from tinysweep.devices.launcher import Launcher
from tinysweep.graph.bounded import Array
from tinysweep.peers.library import LessOverhead, Peer, best_thread_count
from tinysweep.peers.tail import Unsuited

SETTINGS = {
    "PERFORMANCE_HINT": "LATENCY",
    "NUM_STREAMS": "1",
    # Unasked, it drops to bfloat16 or float16 where the processor has them, and rounds activations to bytes.
    "INFERENCE_PRECISION_HINT": "f32",
    "DYNAMIC_QUANTIZATION_GROUP_SIZE": "0",
    "ENABLE_CPU_PINNING": "NO",  # the launcher pins every peer's threads
}


def import_openvino() -> Any:
    """Without its converter, which reports each import to Intel over the network."""
    sys.modules.setdefault("openvino.tools.ovc", None)  # type: ignore[arg-type]
    import openvino

    return openvino


def _given(port: Any, inputs: Mapping[str, Array]) -> Array:
    """A port also has the names of the values that only copy it."""
    return next(inputs[name] for name in port.names if name in inputs)


def _request(core: Any, model: Any, inputs: Mapping[str, Array], threads: int) -> Any:
    own = {"INFERENCE_NUM_THREADS": str(threads), "ENABLE_HYPER_THREADING": "YES" if threads > host.cores() else "NO"}
    compiled = core.compile_model(model, "CPU", SETTINGS | own)
    request = compiled.create_infer_request()
    for port in compiled.inputs:
        tensor, values = request.get_tensor(port), _given(port, inputs)
        if tensor.element_type.get_type_name() == "bf16":  # it shows these to NumPy as float16
            tensor.data.view(np.uint16)[...] = values.astype(np.float32).view(np.uint32) >> 16
        else:
            tensor.data[...] = values
    request.infer()
    return request


def _values(tensor: Any) -> Array:
    if tensor.element_type.get_type_name() == "bf16":
        return np.asarray(tensor.data.view(np.uint16).astype(np.uint32) << 16).view(np.float32)
    return np.array(tensor.data)


def _runner(request: Any) -> Callable[[], object]:
    """It copies neither inputs nor outputs."""
    return partial(request.infer, share_outputs=True)


def openvino_peer(launcher: Launcher, path: Path, inputs: Mapping[str, Array]) -> Peer:
    openvino, units = import_openvino(), launcher.limits.units
    try:
        core = openvino.Core()
        model = core.read_model(path)
        model.reshape({port: openvino.PartialShape(list(_given(port, inputs).shape)) for port in model.inputs})
        request_for = cache(partial(_request, core, model, inputs))
        request = request_for(best_thread_count(units, lambda count: _runner(request_for(count))))
    except RuntimeError as error:
        reasons = [line for line in str(error).splitlines() if line.strip() and not line.startswith("Exception from")]
        raise Unsuited(f"OpenVINO cannot run it: {' '.join(reasons)}") from None
    nothing = openvino.opset13.parameter([1], np.float32, name="x")
    nothing.output(0).tensor.set_names({"x"})
    empty = _request(core, openvino.Model([openvino.opset13.relu(nothing)], [nothing]), {"x": np.ones(1)}, 1)
    overhead_us = LessOverhead.measure(launcher, _runner(empty))

    def results() -> list[Array]:
        request.infer()
        return list(map(_values, request.output_tensors))

    setting = request.get_compiled_model().get_property
    detail = (
        f"{openvino.__version__.partition('-')[0]}, {setting('INFERENCE_PRECISION_HINT').get_type_name()}, "
        f"{setting('INFERENCE_NUM_THREADS')} threads, less {overhead_us:.1f} µs for Python's call"
    )
    return Peer(LessOverhead(launcher.foreign(_runner(request)), overhead_us), results, detail)
