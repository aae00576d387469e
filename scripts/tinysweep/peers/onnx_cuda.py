"""ONNX Runtime's CUDA provider on an ONNX file, on the launcher's stream, with its data on the device."""

from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
from onnx import ModelProto

from tinysweep.devices.cuda.launcher import CudaLauncher, Graphs
from tinysweep.devices.launcher import Launcher
from tinysweep.graph.bounded import Array
from tinysweep.peers.library import Peer
from tinysweep.peers.onnx_file import opened
from tinysweep.peers.onnx_session import session_options

PROVIDER = "CUDAExecutionProvider"


def has_cuda() -> bool:
    return PROVIDER in onnxruntime.get_available_providers()


def bound_session(
    model: ModelProto,
    files: Mapping[str, Array],
    inputs: Mapping[str, Array],
    provider: tuple[str, dict[str, str]],
    device: tuple[str, int],
) -> tuple[Callable[[], object], Callable[[], list[Array]]]:
    """A run that copies nothing and does not wait for the device, and one that gives the outputs."""
    session = onnxruntime.InferenceSession(model.SerializeToString(), session_options(files), providers=[provider])
    if provider[0] not in session.get_providers():  # it would go on without a word, on the CPU
        raise RuntimeError(f"{provider[0]} did not start: it may lack its CUDA or cuDNN libraries")
    session.disable_fallback()
    binding, hurried = session.io_binding(), onnxruntime.RunOptions()
    hurried.add_run_config_entry("disable_synchronize_execution_providers", "1")
    held: list[Any] = [*files.values()]
    for name in (value.name for value in session.get_inputs()):
        held.append(array := np.asarray(inputs[name], order="C"))
        binding.bind_ortvalue_input(name, onnxruntime.OrtValue.ortvalue_from_numpy(array, *device))
    for value in session.get_outputs():
        binding.bind_output(value.name, *device)  # the first run allocates it, and later ones keep it

    def results(keep: object = held) -> list[Array]:
        session.run_with_iobinding(binding)
        binding.synchronize_outputs()
        return list(binding.copy_outputs_to_cpu())

    results()
    return partial(session.run_with_iobinding, binding, hurried), results


def cuda_peer(launcher: Launcher, path: Path, inputs: Mapping[str, Array], channels_last: bool) -> Peer:
    assert isinstance(launcher, CudaLauncher)
    onnxruntime.preload_dlls()  # from NVIDIA's wheels
    options = {"device_id": str(launcher.index), "user_compute_stream": str(int(launcher.stream)), "use_tf32": "0"}
    options |= {"prefer_nhwc": "1"} if channels_last else {}
    with opened(path) as (model, files):
        bind = partial(bound_session, model, files, inputs, device=("cuda", launcher.index))
        try:
            (run, results), way = bind((PROVIDER, options | {"enable_cuda_graph": "1"})), "a CUDA graph"
        except Exception:  # it captures a graph only if every operator runs on the GPU
            (run, results), way = bind((PROVIDER, options)), "no CUDA graph"
    batch = Graphs(launcher, run, capture=lambda enqueue: enqueue)  # it replays a graph of its own
    return Peer(batch, results, f"{onnxruntime.__version__}, TF32 off, {way}")
