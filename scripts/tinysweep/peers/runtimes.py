"""The runtimes that take a whole model as its author wrote it, with all their own fusion and packing."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from importlib.util import find_spec
from pathlib import Path

from tinysweep.config.workloads import AttentionDef, GgufDef, TorchDef
from tinysweep.core.records import ABSENT
from tinysweep.devices.launcher import Batch, Launcher
from tinysweep.graph.bounded import Array
from tinysweep.peers.library import Peer
from tinysweep.peers.tail import Unsuited

ATTENTION_BACK_ENDS = {
    "PyTorch FlashAttention": "FLASH_ATTENTION",
    "PyTorch cuDNN attention": "CUDNN_ATTENTION",
    "PyTorch efficient attention": "EFFICIENT_ATTENTION",
}
# Autotuning times each product alone and cold, so the whole can be slower than with the default mode's cuBLAS.
# Neither mode makes a graph: the launcher captures it, as it does ours.
COMPILE_MODES = {
    "PyTorch eager": None,
    "torch.compile": "default",
    "torch.compile, max-autotune": "max-autotune-no-cudagraphs",
}


@dataclass(frozen=True)
class SourceModel:
    onnx: Callable[[], Path]  # it may have to be unpacked
    inputs: Mapping[str, Array]
    torch: TorchDef | AttentionDef | None = None  # what it was made from


def _need(package: str) -> None:
    if find_spec(package) is None:
        raise Unsuited(f"{ABSENT}: it comes with the extra `{package}`")


def _onnx_runtime(launcher: Launcher, source: SourceModel) -> Peer:
    from tinysweep.peers.onnx_file import file_runner
    from tinysweep.peers.onnx_runtime import OnnxRuntime

    return OnnxRuntime(launcher).peer(*file_runner(source.onnx(), source.inputs, launcher.limits.units))


def _openvino(launcher: Launcher, source: SourceModel) -> Peer:
    _need("openvino")
    from tinysweep.peers.open_vino import openvino_peer

    return openvino_peer(launcher, source.onnx(), source.inputs)


def _onnx_runtime_cuda(launcher: Launcher, source: SourceModel, channels_last: bool = False) -> Peer:
    from tinysweep.peers.onnx_cuda import cuda_peer, has_cuda

    if not has_cuda():
        raise Unsuited(f"{ABSENT}: it comes with onnxruntime-gpu, in place of onnxruntime")
    return cuda_peer(launcher, source.onnx(), source.inputs, channels_last)


def _torch_on(launcher: Launcher) -> tuple[str, Callable[[Callable[[], object]], Batch]]:
    """PyTorch's name for the device, and what captures a call there."""
    _need("torch")
    from tinysweep.devices.cuda.launcher import CudaLauncher
    from tinysweep.peers.pytorch import PyTorch

    if not PyTorch.works():
        raise Unsuited(f"{ABSENT}: this build of PyTorch cannot use the GPU")
    assert isinstance(launcher, CudaLauncher)
    return f"cuda:{launcher.index}", PyTorch(launcher).batch


def _pytorch(launcher: Launcher, source: SourceModel, mode: str | None = None, backend: str = "") -> Peer:
    where = _torch_on(launcher)
    from tinysweep.peers.torch_attention import attention_peer
    from tinysweep.peers.torch_module import module_peer

    assert source.torch is not None
    if isinstance(source.torch, AttentionDef):
        return attention_peer(source.torch, source.inputs, *where, backend)
    return module_peer(source.torch, source.inputs, *where, mode)


def runtimes(launcher: Launcher, source: SourceModel) -> dict[str, Callable[[], Peer]]:
    """Those that suit the device and the model, installed or not. Each builds its peer, or raises Unsuited."""
    builders: dict[str, Callable[[Launcher, SourceModel], Peer]] = {}
    if launcher.limits.language == "c":
        builders = {"ONNX Runtime": _onnx_runtime, "OpenVINO": _openvino}
    elif launcher.limits.language == "cuda":
        if isinstance(source.torch, AttentionDef):
            builders = {name: partial(_pytorch, backend=backend) for name, backend in ATTENTION_BACK_ENDS.items()}
        elif source.torch:
            builders = {name: partial(_pytorch, mode=mode) for name, mode in COMPILE_MODES.items()}
        builders["ONNX Runtime CUDA"] = _onnx_runtime_cuda
        builders["ONNX Runtime CUDA, channels-last"] = partial(_onnx_runtime_cuda, channels_last=True)
    return {name: partial(build, launcher, source) for name, build in builders.items()}


def _decoder(launcher: Launcher, path: Callable[[], Path], definition: GgufDef, context: int, mode: str | None) -> Peer:
    device, batch_of = _torch_on(launcher)
    from tinysweep.peers.torch_llama import llama_peer

    return llama_peer(path(), definition, context, device, batch_of, mode)


def language_runtimes(
    launcher: Launcher, path: Callable[[], Path], definition: GgufDef, context: int
) -> dict[str, Callable[[], Peer]]:
    """Likewise for a GGUF file."""
    if launcher.limits.language != "cuda":
        return {}
    return {name: partial(_decoder, launcher, path, definition, context, mode) for name, mode in COMPILE_MODES.items()}
