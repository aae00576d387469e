"""The variables that workers start with. tinygrad's and the peers' come from the config, never from the shell."""

import os
import re
from functools import cache
from importlib.util import find_spec
from pathlib import Path

from tinysweep.config.devices import TARGETS, DeviceDef
from tinysweep.devices import host
from tinysweep.devices.cache import cache_folder
from tinysweep.devices.cuda.compiler import find_nvrtc, find_toolkit

# These say where things are, not what is done.
LOCATIONS = frozenset({"CUDA_PATH", "ROCM_PATH", "XDG_CACHE_HOME", "HCQ_VISIBLE_DEVICES"})
OTHER_SWITCHES = re.compile(
    rf"({'|'.join(TARGETS)})(_(CC|IFACE|CLANG|LLVM|LVP|X86|PTX|NVCC|NAK|IR3|HIP|HIPCC))?"
    "|CUDA_LAUNCH_BLOCKING|NVIDIA_TF32_OVERRIDE|TORCH_ALLOW_TF32_CUBLAS_OVERRIDE|CCC_OVERRIDE_OPTIONS"
    # These choose a peer's kernels, blocking or threads for it. Those that end in PATH only say where it is.
    "|(OPENBLAS|GOTO|MKL|BLIS|OMP|GOMP|KMP|ORT|MLAS|CUBLAS|CUBLASLT|CUDNN|TORCH_CUDNN|TORCH_BLAS)_.*(?<!PATH)"
    "|NPY_(DIS|EN)ABLE_CPU_FEATURES|DISABLE_ADDMM_CUDA_LT"
    "|(OV|ONEDNN|DNNL|TBB|TORCHINDUCTOR|TORCHDYNAMO|TORCH_COMPILE)_.*(?<!PATH)(?<!_DIR)(?<!_COMPILE_THREADS)"
)
SCRATCH_VARIABLES = ("TMPDIR", "POCL_CACHE_DIR", "CUDA_CACHE_PATH")
THREAD_COUNTS = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "GOTO_NUM_THREADS", "MKL_NUM_THREADS")


@cache
def tinygrad_variables() -> frozenset[str]:
    """Read from tinygrad's source, so that none is missed."""
    package = find_spec("tinygrad")
    assert package is not None
    assert package.origin is not None
    files = (file for file in Path(package.origin).parent.rglob("*.py") if "autogen" not in file.parts)
    names = (re.findall(rb"""(?:getenv|ContextVar)\(["']([A-Z0-9_]+)["']""", file.read_bytes()) for file in files)
    return frozenset(name.decode() for found in names for name in found) - LOCATIONS | {"DEV"}


def tinygrad_settings(device: DeviceDef) -> dict[str, str]:
    switches = {"IMAGE": device.image, "FLOAT16": device.half, "NOLOCALS": device.no_locals}
    return {
        # A schedule is the same on every device, and what a workload computes beforehand needs one that is at hand.
        "DEV": "CPU" if device.compile_only or device.family == "DSP" else device.target,
        **{name: "1" for name, is_on in switches.items() if is_on},
        "NUM_CPU_THREADS": str(device.threads or host.all_threads()),
        # tinygrad's caches know neither the compiler nor the hardware, and need a writable home.
        "CCACHE": "0",
        "CACHELEVEL": "0",
        "PARALLEL": "0",
        "NO_COLOR": "1",
        # Every buffer stays its own, so each kernel's inputs can be read.
        "NO_MEMORY_PLANNER": "1",
    }


def _inductor_cache(scratch: Path) -> Path:
    """Its own choice is in TMPDIR, which goes with the job, and it fails where it cannot write."""
    folder = cache_folder().absolute() / "inductor"
    nearest = next(place for place in (folder, *folder.parents) if os.path.exists(place))
    return folder if nearest.is_dir() and os.access(nearest, os.W_OK) else scratch / "inductor"


def worker_environment(device: DeviceDef, scratch: Path) -> dict[str, str]:
    variables = {
        name: value
        for name, value in os.environ.items()
        if name not in tinygrad_variables() and not OTHER_SWITCHES.fullmatch(name)
    }
    if device.family in ("CUDA", "NV"):
        places = {"NVRTC_PATH": find_nvrtc(), "CUDA_PATH": find_toolkit()}
        variables |= {name: str(place) for name, place in places.items() if place}
    return {
        "TORCHINDUCTOR_CACHE_DIR": str(_inductor_cache(scratch)),
        **variables,
        **tinygrad_settings(device),
        **dict.fromkeys(THREAD_COUNTS, str(device.threads or host.all_threads())),
        **dict.fromkeys(SCRATCH_VARIABLES, str(scratch)),
        "OPENBLAS_THREAD_TIMEOUT": "23",  # idle threads spin for 2²³ cycles: between calls, but not through our turn
        "PYOPENCL_NO_CACHE": "1",
    }
