"""CUDA C++ to a cubin, through NVRTC."""

import ctypes
import os
import sys
from collections.abc import Sequence
from functools import cache
from pathlib import Path

from tinysweep.core.errors import UserError
from tinysweep.devices import CompileError
from tinysweep.devices.cache import cached

TOOLKITS = ("/usr/local/cuda", "/opt/cuda", "/usr")


def _roots() -> list[Path]:
    """Where a toolkit's parts may lie: the user's choice, NVIDIA's wheels, then the usual folders."""
    chosen = [Path(os.environ[name]) for name in ("CUDA_PATH", "CUDA_HOME") if os.environ.get(name)]
    wheels = [root for entry in sys.path for root in sorted(Path(entry, "nvidia").glob("cu*"), reverse=True)]
    return [*chosen, *wheels, *map(Path, TOOLKITS)]


def find_nvrtc() -> Path | None:
    if Path(os.environ.get("NVRTC_PATH", "")).is_file():
        return Path(os.environ["NVRTC_PATH"])
    folders = [root / lib for root in _roots() for lib in ("lib64", "lib", "lib/x86_64-linux-gnu")]
    return next((file for folder in folders for file in sorted(folder.glob("libnvrtc.so.*"))), None)


def find_toolkit() -> Path | None:
    """The folder whose headers tinygrad's float16 kernels include."""
    return next((root for root in _roots() if (root / "include/cuda_fp16.h").is_file()), None)


@cache
def _nvrtc() -> ctypes.CDLL:
    if (path := find_nvrtc()) is None:
        raise UserError("NVRTC was not found: install tinysweep's `cuda` extra or the CUDA toolkit, or set NVRTC_PATH")
    # NVRTC opens its built-ins by name, and a wheel's folder is not on the loader's path.
    for builtins in sorted(path.parent.glob("libnvrtc-builtins.so.*"))[:1]:
        ctypes.CDLL(str(builtins))
    library = ctypes.CDLL(str(path))
    library.nvrtcGetErrorString.restype = ctypes.c_char_p
    return library


def nvrtc_version() -> tuple[int, int]:
    major, minor = ctypes.c_int(), ctypes.c_int()
    _nvrtc().nvrtcVersion(ctypes.byref(major), ctypes.byref(minor))
    return major.value, minor.value


def generation(arch: str) -> int:
    return int(arch.removeprefix("sm_"))


def _fetch(program: ctypes.c_void_p, what: str) -> bytes:
    size = ctypes.c_size_t()
    getattr(_nvrtc(), f"nvrtcGet{what}Size")(program, ctypes.byref(size))
    data = ctypes.create_string_buffer(size.value)
    getattr(_nvrtc(), f"nvrtcGet{what}")(program, data)
    return data.raw


def run_nvrtc(source: str, arch: str, wanted: Sequence[str], extra: Sequence[str] = ()) -> dict[str, bytes]:
    """`wanted` are among CUBIN, PTX and ProgramLog."""
    # From Hopper on, instructions such as wgmma and tcgen05 exist only in the architecture-specific target.
    options = [f"--gpu-architecture={arch}{'a' * (generation(arch) >= 90)}", *extra]
    if nvrtc_version() >= (12, 4):
        options.append("--minimal")
    if toolkit := find_toolkit():
        options.append(f"-I{toolkit / 'include'}")
    program = ctypes.c_void_p()
    _nvrtc().nvrtcCreateProgram(ctypes.byref(program), source.encode(), b"kernel.cu", 0, None, None)
    try:
        flags = (ctypes.c_char_p * len(options))(*map(os.fsencode, options))
        if status := _nvrtc().nvrtcCompileProgram(program, len(options), flags):
            log = _fetch(program, "ProgramLog").rstrip(b"\0") or _nvrtc().nvrtcGetErrorString(status)
            raise CompileError(log.decode(errors="replace").strip())
        return {what: _fetch(program, what) for what in wanted}
    finally:
        _nvrtc().nvrtcDestroyProgram(ctypes.byref(program))


def compile_cuda(source: str, arch: str) -> bytes:
    return run_nvrtc(source, arch, ["CUBIN"])["CUBIN"]


def kept_cubin(source: str, arch: str, made: bytes = b"") -> bytes:
    """`made` is the cubin, where the caller has it already."""
    compiler = f"{nvrtc_version()} {find_nvrtc()} {find_toolkit()}"
    return cached(lambda: made or compile_cuda(source, arch), source, compiler, arch)


def nvrtc_for(arch: str, driver: tuple[int, int] | None = None) -> str:
    """NVRTC's name, once it is known to build for the architecture, in a form that a driver of that CUDA loads."""
    name = "NVRTC {}.{}".format(*nvrtc_version())
    older = "install tinysweep's `cuda12` extra, or name another NVRTC in NVRTC_PATH"
    if driver and driver[0] < nvrtc_version()[0]:  # a cubin loads under any minor version of its own major one
        raise UserError(f"{name} is too new for a driver of CUDA {driver[0]}.{driver[1]}: update the driver, {older}")
    try:
        compile_cuda("", arch)
    except CompileError as error:
        remedy = older if generation(arch) < 75 else "it may need a newer NVRTC"
        raise UserError(f"{name} cannot build for {arch} ({error}): {remedy}") from None
    return name
