"""Winners on an NVIDIA GPU, in tinygrad's own context, stream and graphs, where no launch starts early."""

import ctypes
from contextlib import AbstractContextManager
from functools import lru_cache
from typing import Any
from unittest.mock import patch

from cuda.bindings import driver
from tinygrad.runtime.graph.cuda import CUDAGraph
from tinygrad.runtime.ops_cuda import CUDAProgram, cu_time_execution
from tinygrad.uop.ops import UOp

from tinysweep.bridge.patches import shared
from tinysweep.bridge.substitution.programs import is_winner
from tinysweep.bridge.substitution.runtimes import Runtime, Runtimes
from tinysweep.core.program import Launch, Program, TensorMap
from tinysweep.devices.cuda.compiler import kept_cubin
from tinysweep.devices.cuda.driver import Gpu, allow, argument, call


def _handle(pointer: Any) -> int:
    return ctypes.cast(pointer, ctypes.c_void_p).value or 0


def _has_tensor_maps(launch: Launch) -> bool:
    return any(isinstance(arg, TensorMap) for arg in launch.args)


def _with_tensor_maps(program: CUDAProgram, launch: Launch) -> Runtime:
    """tinygrad passes only addresses and integers, and a tensor map is 128 bytes that depend on an address."""
    context, function = _handle(program.dev.context), _handle(program.prg)
    sizes = (*launch.global_size, *(launch.local_size or (1, 1, 1)), launch.shared_bytes)

    @lru_cache(maxsize=256)
    def arguments(*addresses: int) -> tuple[Any, object]:
        values = list(map(argument, launch.args, addresses))
        return (ctypes.c_void_p * len(values))(*map(ctypes.addressof, values)), values

    def run(*buffers: Any, wait: bool = False, keep: object = program, **_: object) -> float | None:
        call(driver.cuCtxSetCurrent, context)
        pointers, _values = arguments(*(buffer.value for buffer in buffers))
        return cu_time_execution(
            lambda: call(driver.cuLaunchKernel, function, *sizes, 0, ctypes.addressof(pointers), 0), wait
        )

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
        return kept_cubin(program.source, self.winners.limits.arch)

    def load(self, binary: bytes, launch: Launch) -> Runtime:
        program = CUDAProgram(self.device, self.elf(binary, launch), launch.shared_bytes)
        if self.winners.limits.arch == "sm_90":
            allow(_handle(program.prg), "NON_PORTABLE_CLUSTER_SIZE_ALLOWED", 1)
        return _with_tensor_maps(program, launch) if _has_tensor_maps(launch) else program


RUNTIMES = CudaRuntimes
