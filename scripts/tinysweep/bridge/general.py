"""Any other tinygrad target, by its own runtime and timer. It has run only on the interpreter and the CPU."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from tinygrad import Device, dtypes
from tinygrad.device import Buffer, Compiled, TinyELF
from tinygrad.renderer import Renderer

from tinysweep.bridge.patches import mended
from tinysweep.core.errors import UserError
from tinysweep.core.program import Launch, Limits, Program
from tinysweep.devices import CompileError, clang, host
from tinysweep.devices.amd import compiler as amd
from tinysweep.devices.launcher import Batch, Bytes, Call, Launcher, LaunchError, Memory
from tinysweep.devices.target import LOCAL_THREADS, Identity, Target

ON_THE_HOST = ("CPU", "PYTHON")


def elf_of(binary: Any, launch: Launch, device: Compiled, sizes: Sequence[int]) -> TinyELF:
    """What tinygrad's runtimes load. `sizes` are the buffers', in bytes."""
    signature = [(None, slot, dtypes.uint8, (size,)) for slot, size in enumerate(sizes)]
    threads = [("core_id", len(sizes), dtypes.int, ())] if launch.call == "thread" else []
    return TinyELF(binary, launch.entry, device.renderer.target, (*signature, *threads))


class General(Target):
    def _renderer(self) -> Renderer:
        with mended(self.device):
            return Device[Device.DEFAULT].renderer

    def identify(self) -> Identity:
        try:
            renderer = self._renderer()
        except Exception as error:
            cause = f"{type(error).__name__}: {error}".partition("\n")[0]
            raise UserError(f"tinygrad cannot open {self.device.target}: install its driver ({cause})") from None
        on_host = self.device.family in ON_THE_HOST
        return Identity(
            hardware=host.processor() if on_host else f"{self.device.family} {renderer.target.arch}".strip(),
            driver=f"tinygrad's {self.device.family} runtime",
            compiler=type(renderer.compiler).__name__,
            is_gpu=not on_host,
            limits=Limits(
                language="other",
                arch=renderer.target.arch,
                local_threads=LOCAL_THREADS if renderer.has_local else 0,
                local_bytes=renderer.shared_max if renderer.has_local else 0,
            ),
        )

    def compile(self, program: Program, limits: Limits) -> bytes:
        if self.device.family == "AMD" and amd.ASSEMBLY.search(program.source):
            return amd.compile_amd(program.source, clang.entries(program), limits.arch, self.device.cc)
        try:
            return self._renderer().compiler.compile(program.source)
        except Exception as error:
            raise CompileError(f"{type(error).__name__}: {error}") from None

    def launcher(self) -> Launcher:
        with mended(self.device):
            return GeneralLauncher(self.identify().limits, Device.DEFAULT)


class GeneralLauncher(Launcher):
    def __init__(self, limits: Limits, device: str) -> None:
        self.device, self.limits = Device[device], limits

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
            binary = elf_of(call.module, call.launch, self._device, [buffer.size for buffer in buffers])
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
