"""Any other tinygrad target, through tinygrad's own runtime and timer."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from tinygrad import Device, dtypes
from tinygrad.device import Buffer, TinyELF

from tinysweep.core.program import Limits, Program
from tinysweep.devices.launcher import Batch, Bytes, Call, Launcher, LaunchError, Memory


class GeneralLauncher(Launcher):
    def __init__(self, limits: Limits, device: str | None = None) -> None:
        self.device, self.limits = Device[device or Device.DEFAULT], limits

    def allocate_raw(self, size: int) -> Buffer:
        return Buffer(self.device.device, size, dtypes.uint8).allocate()

    @staticmethod
    def view(memory: Memory) -> Buffer:
        whole: Buffer = memory.handle
        return whole.view(memory.size, dtypes.uint8, memory.offset).ensure_allocated()

    def write(self, memory: Memory, data: Bytes) -> None:
        self.view(memory).copy_from(Buffer("PYTHON", memory.size, dtypes.uint8, opaque=memoryview(bytearray(data))))

    def read(self, memory: Memory) -> Bytes:
        return np.frombuffer(self.view(memory).as_memoryview(), np.uint8)

    def load(self, program: Program, binary: bytes) -> bytes:
        return binary

    def batch(self, calls: Sequence[Call]) -> Batch:
        return _Runtimes(self, calls)


class _Runtimes(Batch):
    most_repeats = 8  # each launch is waited for, so more of them hide no overhead

    def __init__(self, launcher: GeneralLauncher, calls: Sequence[Call]) -> None:
        self._device = launcher.device
        self._bound: list[tuple[Any, list[Buffer], Call]] = []
        for call in calls:
            buffers = [launcher.view(memory) for memory in call.buffers]
            signature = [(None, slot, dtypes.uint8, (buffer.size,)) for slot, buffer in enumerate(buffers)]
            threads = [("core_id", len(buffers), dtypes.int, ())] if call.launch.call == "thread" else []
            binary = TinyELF(call.module, call.launch.entry, self._device.renderer.target, (*signature, *threads))
            self._bound.append((self._device.runtime(binary), buffers, call))

    def time(self, repeats: int = 1, cold: bool = False) -> float:
        seconds = 0.0
        for _ in range(repeats):
            if cold:
                if not hasattr(self._device, "invalidate_caches"):
                    raise LaunchError(f"tinygrad cannot empty the caches of {self._device.device}: use `cache: warm`")
                self._device.invalidate_caches()
            for runtime, buffers, call in self._bound:
                seconds += runtime(
                    *(buffer.get_buf(self._device.device) for buffer in buffers),
                    global_size=call.launch.global_size,
                    local_size=call.launch.local_size,
                    vals=(0,) if call.launch.call == "thread" else (),
                    wait=True,
                )
        return seconds / repeats * 1e6
