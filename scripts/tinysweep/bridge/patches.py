"""Lets tinygrad itself run kernels on the config's device, and on a machine that has only tinysweep's wheels."""

import ctypes
import os
import shutil
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from pathlib import Path
from unittest.mock import patch

from tinygrad import Context, Device
from tinygrad.runtime.support.compiler_cpu import ClangCompiler

from tinysweep.bridge.own_cache import avoid_unwritable_caches
from tinysweep.config.devices import DeviceDef
from tinysweep.devices.cpu.compiler import compile_object
from tinysweep.devices.cuda.compiler import compile_cuda, find_nvrtc


def shared(patches: Callable[[], AbstractContextManager[object]]) -> Callable[[], AbstractContextManager[None]]:
    """Patches that last from their first user to their last, since threads and tasks leave in any order."""
    lock, stack, users = threading.Lock(), ExitStack(), 0

    @contextmanager
    def use() -> Iterator[None]:
        nonlocal users
        with lock:
            if not users:
                stack.enter_context(patches())
            users += 1
        try:
            yield
        finally:
            with lock:
                users -= 1
                if not users:
                    stack.close()

    return use


@contextmanager
def _on_its_platform(device: DeviceDef) -> Iterator[None]:
    """Left to itself, tinygrad takes the first OpenCL platform's first device."""
    from tinysweep.devices.opencl.driver import find_device, pyopencl
    from tinysweep.devices.opencl.wheels import loader_variables

    chosen = find_device(device.platform, device.index)
    with patch.dict(os.environ, loader_variables(Path(pyopencl().__file__).parent)):
        from tinygrad.runtime.ops_cl import CLDevice, cl

        with patch.object(CLDevice, "device_ids", [ctypes.cast(chosen.int_ptr, cl.cl_device_id)]):
            yield


def _has_clang() -> bool:
    return bool(shutil.which(os.environ.get("CC", "clang")))


def mended(device: DeviceDef) -> ExitStack:
    """While this lasts, tinygrad can run the kernels that build a workload for the device."""
    with ExitStack() as stack:
        is_on_cpu = device.compile_only or device.family in ("CPU", "DSP")
        if is_on_cpu or not _has_clang():  # tinygrad has no way to say `zig clang`, and reads constants on the CPU
            stack.enter_context(patch.object(ClangCompiler, "compile", lambda _, text: compile_object(text, device.cc)))
        if device.target == "CL":
            stack.enter_context(_on_its_platform(device))
        elif not is_on_cpu:
            if device.target == "CUDA":  # an NVRTC from a wheel finds its built-ins only if they are loaded first
                nvrtc = "tinygrad.runtime.support.compiler_cuda.NVRTCCompiler.compile"
                stack.enter_context(patch(nvrtc, lambda own, source: compile_cuda(source, own.arch)))
            if device.index:  # DEV cannot name a card
                stack.enter_context(patch.object(type(Device), "DEFAULT", f"{device.family}:{device.index}"))
        return stack.pop_all()


@shared
@contextmanager
def compiling() -> Iterator[None]:
    """Lets tinygrad compile with the compilers in our wheels. One that it can find for itself is left alone."""
    avoid_unwritable_caches()
    missing = [] if _has_clang() else ["CPU"]
    with ExitStack() as stack:
        nvrtc = find_nvrtc()
        if nvrtc and "nvidia" in nvrtc.parts:  # from a wheel
            missing.append("CUDA")
            if "NVRTC_PATH" not in os.environ:
                os.environ["NVRTC_PATH"] = str(nvrtc)
                stack.callback(os.environ.pop, "NVRTC_PATH", None)
        for target in missing:
            stack.enter_context(mended(DeviceDef(target=target)))
        if missing:
            stack.enter_context(Context(PARALLEL=0))  # tinygrad's compile workers would not be mended
        yield
