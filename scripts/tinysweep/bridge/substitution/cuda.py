"""Winners on an NVIDIA GPU, in tinygrad's own context, stream and graphs."""

import ctypes
from contextlib import AbstractContextManager
from functools import lru_cache
from typing import Any
from unittest.mock import patch

from tinygrad.runtime.graph.cuda import CUDAGraph
from tinygrad.runtime.ops_cuda import CUDAProgram, cu_time_execution
from tinygrad.uop.ops import UOp

from tinysweep.bridge.patches import shared
from tinysweep.bridge.substitution.calls import is_winner
from tinysweep.bridge.substitution.runtimes import Runtime, Runtimes
from tinysweep.core.program import Launch, Program, TensorMap
from tinysweep.devices.cuda.compiler import compile_cuda
from tinysweep.devices.cuda.driver import Gpu, call, encode_tensor_map
from tinysweep.devices.cuda.launcher import NON_PORTABLE_CLUSTERS


def _handle(pointer: Any) -> ctypes.c_void_p:
    return ctypes.cast(pointer, ctypes.c_void_p)


def _has_tensor_maps(launch: Launch) -> bool:
    return any(isinstance(arg, TensorMap) for arg in launch.args)


def _with_tensor_maps(program: CUDAProgram, launch: Launch) -> Runtime:
    """tinygrad passes only addresses and integers, and a tensor map is 128 bytes that depend on an address."""
    context, function = _handle(program.dev.context), _handle(program.prg)
    sizes = (*launch.global_size, *(launch.local_size or (1, 1, 1)), launch.shared_bytes)

    @lru_cache(maxsize=256)
    def arguments(*addresses: int) -> tuple[object, object]:
        values: list[Any] = [
            encode_tensor_map(arg, address) if isinstance(arg, TensorMap) else ctypes.c_void_p(address)
            for arg, address in zip(launch.args, addresses, strict=True)
        ]
        return (ctypes.c_void_p * len(values))(*map(ctypes.addressof, values)), values

    def run(*buffers: Any, wait: bool = False, keep: object = program, **_: object) -> float | None:
        call("cuCtxSetCurrent", context)
        pointers, _values = arguments(*(buffer.value for buffer in buffers))
        return cu_time_execution(lambda: call("cuLaunchKernel", function, *sizes, None, pointers, None), wait)

    return run


@shared
def _between_graphs() -> AbstractContextManager[object]:
    """tinygrad's graphs cannot hold a tensor map either, so those launches stay between its graphs."""
    supports = CUDAGraph.supports_uop

    def can_graph(devices: Any, new: UOp) -> bool:
        return supports(devices, new) and not (is_winner(new.src[0]) and _has_tensor_maps(new.src[0].arg.launch))

    return patch.object(CUDAGraph, "supports_uop", staticmethod(can_graph))


class CudaRuntimes(Runtimes):
    def hardware(self) -> str:
        return Gpu(self.device.device_id).name

    def installed(self) -> AbstractContextManager[object]:
        return _between_graphs()

    def compile(self, program: Program) -> bytes:
        return compile_cuda(program.source, self.winners.limits.arch)

    def load(self, binary: bytes, launch: Launch) -> Runtime:
        program = CUDAProgram(self.device, self.elf(binary, launch), launch.shared_bytes)
        if self.winners.limits.arch == "sm_90":
            call("cuFuncSetAttribute", _handle(program.prg), NON_PORTABLE_CLUSTERS, 1)
        return _with_tensor_maps(program, launch) if _has_tensor_maps(launch) else program


RUNTIMES = CudaRuntimes
