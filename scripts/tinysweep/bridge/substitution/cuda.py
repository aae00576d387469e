"""Winners on an NVIDIA GPU, in tinygrad's own context and stream."""

import ctypes
from collections.abc import Sequence
from contextlib import AbstractContextManager
from functools import lru_cache
from itertools import accumulate, pairwise
from operator import attrgetter
from typing import Any
from unittest.mock import patch

import numpy as np
from cuda.bindings import driver
from tinygrad.runtime.graph.cuda import CUDAGraph
from tinygrad.runtime.ops_cuda import CUDAProgram, cu_time_execution
from tinygrad.uop.ops import UOp

from tinysweep.bridge.patches import shared
from tinysweep.bridge.substitution.programs import is_winner
from tinysweep.bridge.substitution.runtimes import Addresses, Replay, Runtime, Runtimes
from tinysweep.core.program import Launch, Program, TensorMap
from tinysweep.devices.cuda.compiler import generation, kept_cubin
from tinysweep.devices.cuda.driver import Gpu, Owned, allow, argument, call, captured, launch_config

LONG_RUN = 32  # launches: from here on, their overlap repays a graph of their own


def _handle(pointer: Any) -> int:
    return ctypes.cast(pointer, ctypes.c_void_p).value or 0


def _has_tensor_maps(launch: Launch) -> bool:
    return any(isinstance(arg, TensorMap) for arg in launch.args)


def _arguments(launch: Launch, addresses: Sequence[int]) -> tuple[Any, object]:
    """The pointers, and the values that they point to."""
    values = list(map(argument, launch.args, addresses))
    return (ctypes.c_void_p * len(values))(*map(ctypes.addressof, values)), values


class _WithTensorMaps:
    """tinygrad passes only addresses and integers, and a tensor map is 128 bytes that depend on an address."""

    def __init__(self, program: CUDAProgram, launch: Launch) -> None:
        self._program, self.prg, self._config = program, program.prg, launch_config(launch, 0, early=False)
        self._arguments = lru_cache(maxsize=256)(lambda *addresses: _arguments(launch, addresses))

    def __call__(self, *buffers: Any, wait: bool = False, **_: object) -> float | None:
        call(driver.cuCtxSetCurrent, _handle(self._program.dev.context))
        pointers = ctypes.addressof(self._arguments(*(buffer.value for buffer in buffers))[0])
        return cu_time_execution(
            lambda: call(driver.cuLaunchKernelEx, self._config, _handle(self.prg), pointers, 0), wait
        )


class _Graph(Replay):
    """It is captured once. After that, only the launches whose buffers have moved are updated."""

    def __init__(self, context: int, steps: Sequence[tuple[Launch, Any]], can_overlap: bool) -> None:
        self._context, self._steps, self._can_overlap = driver.CUcontext(context), steps, can_overlap
        self._starts = list(accumulate((len(launch.args) for launch, _ in steps), initial=0))
        self._nodes: list[Any] = []

    def _capture(self, addresses: Addresses) -> None:
        stream = Owned(call(driver.cuStreamCreate, 1), driver.cuStreamDestroy)

        def enqueue() -> None:
            for (launch, runtime), (start, end) in zip(self._steps, pairwise(self._starts), strict=True):
                config = launch_config(launch, stream.handle, self._can_overlap and launch.overlaps and start > 0)
                pointers, _values = _arguments(launch, addresses[start:end].tolist())
                call(driver.cuLaunchKernelEx, config, _handle(runtime.prg), ctypes.addressof(pointers), 0)
                self._nodes.append(driver.CUgraphNode(int(driver.cuStreamGetCaptureInfo(stream.handle)[4][0])))

        self._graph, self._ready = captured(stream.handle, enqueue)

    def bind(self, addresses: Addresses) -> None:
        call(driver.cuCtxSetCurrent, self._context)
        if not self._nodes:
            self._capture(addresses)
        else:
            for step in set(np.searchsorted(self._starts, np.flatnonzero(addresses != self._bound), "right") - 1):
                own = addresses[self._starts[step] : self._starts[step + 1]].tolist()
                pointers, _values = _arguments(self._steps[step][0], own)
                parameters = call(driver.cuGraphKernelNodeGetParams, self._nodes[step])
                parameters.kernelParams = ctypes.addressof(pointers)
                call(driver.cuGraphExecKernelNodeSetParams, self._ready.handle, self._nodes[step], parameters)
        self._bound: Addresses = addresses

    def run(self, wait: bool) -> float | None:
        call(driver.cuCtxSetCurrent, self._context)
        return cu_time_execution(lambda: call(driver.cuGraphLaunch, self._ready.handle, 0), wait)


@shared
def _between_graphs() -> AbstractContextManager[object]:
    """tinygrad's graphs can hold neither a tensor map nor a graph of ours, so those stay between them."""
    supports = CUDAGraph.supports_uop

    def is_plain(launch: Launch | None) -> bool:
        return launch is not None and not _has_tensor_maps(launch)

    def can_graph(devices: Any, new: UOp) -> bool:
        return supports(devices, new) and (not is_winner(new.src[0]) or is_plain(new.src[0].arg.launch))

    return patch.object(CUDAGraph, "supports_uop", staticmethod(can_graph))


class CudaRuntimes(Runtimes):
    address = staticmethod(attrgetter("value"))

    def is_sibling(self) -> bool:
        return self.winners.limits.arch == Gpu(self.device.device_id).limits.arch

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
        return _WithTensorMaps(program, launch) if _has_tensor_maps(launch) else program

    def replay(self, steps: Sequence[tuple[Launch, Runtime]], is_all: bool) -> Replay | None:
        """A short run among other kernels is better off in tinygrad's own graph."""
        pays = is_all or len(steps) >= LONG_RUN or any(_has_tensor_maps(launch) for launch, _ in steps)
        return _Graph(_handle(self.device.context), steps, generation(self.winners.limits.arch) >= 90) if pays else None


RUNTIMES = CudaRuntimes
