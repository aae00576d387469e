"""Hexagon code under qemu. Each launch is a process of its own, on memory that it shares with this one."""

import mmap
import os
import signal
import subprocess
import weakref
from collections.abc import Sequence

import numpy as np

from tinysweep.core.program import Limits, Program
from tinysweep.devices.clang import entries
from tinysweep.devices.launcher import INSTRUCTIONS_PER_US, Batch, Bytes, Call, Launcher, LaunchError, Memory
from tinysweep.devices.memory_file import memory_file

PAGE, OFFSET_UNIT = 1 << 16, 1 << 12  # Hexagon's page, and what mmap counts offsets in
MOST_BUFFERS, NO_MEMORY = 256, 12  # as in simulator.c
TOO_LARGE = "its buffers do not fit the DSP's 32-bit addresses"


class KernelFault(Exception):
    """The simulated program did not reach its end."""


class _Extent:
    """One allocation: whole pages of the shared file."""

    def __init__(self, descriptor: int, size: int) -> None:
        self.start, self.size = os.fstat(descriptor).st_size, -(-size // PAGE) * PAGE
        os.ftruncate(descriptor, self.start + self.size)
        weakref.finalize(self, _release, descriptor, self.start, self.size)


def _release(descriptor: int, start: int, size: int) -> None:
    with mmap.mmap(descriptor, size, offset=start) as pages:
        pages.madvise(mmap.MADV_REMOVE)


class _Executable:
    def __init__(self, program: Program, binary: bytes) -> None:
        self.entries, self.descriptor = list(entries(program)), memory_file("kernel")
        weakref.finalize(self, os.close, self.descriptor)
        os.write(self.descriptor, binary)


class Simulator(Launcher):
    resolution = 0

    def __init__(self, qemu: str, limits: Limits) -> None:
        self.limits, self._qemu, self._memory = limits, qemu, memory_file("buffers")

    def allocate_raw(self, size: int) -> _Extent:
        return _Extent(self._memory, size)

    def write(self, memory: Memory, data: Bytes) -> None:
        os.pwrite(self._memory, np.ascontiguousarray(data).data, memory.handle.start + memory.offset)

    def read(self, memory: Memory) -> Bytes:
        return np.frombuffer(os.pread(self._memory, memory.size, memory.handle.start + memory.offset), np.uint8)

    def load(self, program: Program, binary: bytes) -> _Executable:
        return _Executable(program, binary)

    def batch(self, calls: Sequence[Call]) -> Batch:
        return _Counted(self, calls)

    def count(self, call: Call) -> int:
        """Runs it, and gives the instructions that it took."""
        if len(call.buffers) > MOST_BUFFERS:
            raise LaunchError(f"it has {len(call.buffers)} buffers, and the limit is {MOST_BUFFERS}")
        if sum(memory.handle.size for memory in call.buffers) >= 1 << 32:
            raise LaunchError(TOO_LARGE)
        order = [call.module.entries.index(call.launch.entry), self._memory, len(call.buffers)]
        for memory in call.buffers:
            order += [memory.handle.start // OFFSET_UNIT, memory.handle.size, memory.offset]
        done = subprocess.run(
            [self._qemu, f"/proc/self/fd/{call.module.descriptor}"],
            input=np.array(order, "<u4").tobytes(),
            pass_fds=(self._memory, call.module.descriptor),
            env={},  # qemu takes options from QEMU_*
            capture_output=True,
            check=False,
        )
        if done.returncode == NO_MEMORY:
            raise LaunchError(TOO_LARGE)
        if done.returncode < 0:
            raise KernelFault(f"{signal.strsignal(-done.returncode)} ({signal.Signals(-done.returncode).name})")
        if done.returncode or len(done.stdout) != 8:
            words = " ".join(done.stderr.decode(errors="replace").split())[:200]
            raise KernelFault(f"qemu exited {done.returncode} without a count. {words}".strip())
        return int.from_bytes(done.stdout, "little")


class _Counted(Batch):
    counts = True

    def __init__(self, simulator: Simulator, calls: Sequence[Call]) -> None:
        self._simulator, self._calls = simulator, calls

    def time(self, repeats: int = 1, cold: bool = False) -> float:
        return sum(map(self._simulator.count, self._calls)) / INSTRUCTIONS_PER_US
