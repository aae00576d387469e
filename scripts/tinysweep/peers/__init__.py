"""The vendors' libraries, given the same job as a kernel or a whole model."""

from importlib.util import find_spec

from tinysweep.devices.launcher import Launcher
from tinysweep.peers.library import Library


def libraries(launcher: Launcher) -> list[Library]:
    """Those that are installed for this device. Each is imported only here."""
    found: list[Library] = []
    if launcher.limits.language == "c":
        from tinysweep.peers.blas import Blas

        found.append(Blas(launcher))
        if find_spec("onnxruntime") and find_spec("onnx"):
            from tinysweep.peers.onnx_runtime import OnnxRuntime

            found.append(OnnxRuntime(launcher))
    elif launcher.limits.language == "cuda" and find_spec("torch"):
        from tinysweep.devices.cuda.launcher import CudaLauncher
        from tinysweep.peers.pytorch import PyTorch

        assert isinstance(launcher, CudaLauncher)
        found += [PyTorch(launcher)] if PyTorch.works() else []
    return found
