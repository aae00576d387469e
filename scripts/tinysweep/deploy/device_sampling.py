"""Decodes several tokens in a row on a GPU, so that neither the logits nor the host come between them."""

import ctypes
from collections.abc import Sequence
from ctypes import c_float, c_int, c_uint64, c_void_p
from pathlib import Path
from typing import Any

import numpy as np
from cuda.bindings import driver

from tinysweep.deploy.device_arrays import GpuMemory
from tinysweep.devices.cuda.compiler import kept_cubin
from tinysweep.devices.cuda.driver import Owned, call

SOURCE = Path(__file__).parent / "runtime/sample.cu"
THREADS, HOTTEST = 1024, 1e30
KINDS: Sequence[Any] = c_void_p, c_int, c_float, c_uint64, *[c_void_p] * 4, c_int


class DeviceSampler:
    """`graph` is one step, which reads its token and position and writes its logits at these addresses."""

    burst = 16  # tokens for each wait

    def __init__(self, gpu: GpuMemory, arch: str, vocabulary: int, graph: int, addresses: Sequence[int]) -> None:
        self._gpu, self._vocabulary, self._graph = gpu, vocabulary, driver.CUgraphExec(graph)
        self._token, self._position, self._logits = addresses
        self._tally, self._drawn = gpu.copy_of(np.zeros(2, np.uint64)), gpu.copy_of(np.zeros(self.burst, np.int32))
        with gpu.current():
            cubin = kept_cubin(SOURCE.read_text("utf-8"), arch)
            self._module = Owned(call(driver.cuModuleLoadData, cubin), driver.cuModuleUnload)
            self._function = call(driver.cuModuleGetFunction, self._module.handle, b"sample")

    def decode(self, token: int, position: int, temperature: float, seeds: Sequence[int]) -> list[int]:
        """One token for each seed, and at most `burst`."""
        shape = -(-self._vocabulary // THREADS), 1, 1, THREADS, 1, 1
        with self._gpu.current():
            for address, value in ((self._token, token), (self._position, position)):
                call(driver.cuMemsetD32Async, address, value, 1, 0)
            for number, seed in enumerate(seeds):
                call(driver.cuGraphLaunch, self._graph, 0)
                given = self._logits, self._vocabulary, min(temperature, HOTTEST), seed, self._tally.address
                written = self._drawn.address + 4 * number, self._token, self._position, position + number + 1
                values = [kind(value) for kind, value in zip(KINDS, given + written, strict=True)]
                pointers = (c_void_p * len(values))(*map(ctypes.addressof, values))
                call(driver.cuLaunchKernel, self._function, *shape, 0, 0, ctypes.addressof(pointers), 0)
        return list(np.asarray(self._drawn)[: len(seeds)].tolist())
