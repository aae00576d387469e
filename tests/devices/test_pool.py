"""Who runs the parts of a CPU launch. A wrong pool hangs, so each case has a process of its own."""

import os
import subprocess
import sys

import pytest

SOURCE = """
int pause(void), usleep(unsigned);
long runs[16];
volatile int stopped;
void stop(int signal) { for (stopped = 1;;) pause(); }
void count(void **buffers, int part, int parts) { __atomic_add_fetch(runs + part, 1, __ATOMIC_RELAXED); }
void hold_the_caller(void **buffers, int part, int parts) {
  count(buffers, part, parts);
  while (part == 0 && !__atomic_load_n(runs + 1, __ATOMIC_RELAXED)) usleep(100);
}
"""
SCRIPT = f"""
import ctypes, os, signal, time
from tinysweep.devices.cpu.compiler import compile_library
from tinysweep.devices.cpu.launcher import CpuLauncher, PoolStep
from tinysweep.devices.shared_library import SharedLibrary

libc, own = ctypes.CDLL(None), SharedLibrary(compile_library({SOURCE!r}, None), keep=True).symbols
before = set(os.listdir("/proc/self/task"))
pool, runs = CpuLauncher(3).pool, (ctypes.c_long * 16).in_dll(own, "runs")

def stop_the_first_helper():
    pool.pool_rest()
    libc.signal(signal.SIGUSR1, own.stop)
    libc.tgkill(os.getpid(), min(map(int, set(os.listdir("/proc/self/task")) - before)), signal.SIGUSR1)
    while not ctypes.c_int.in_dll(own, "stopped").value:
        time.sleep(0.001)
"""


def run(text):
    env = {**os.environ, "PYTHONPATH": os.pathsep.join(sys.path)}
    subprocess.run([sys.executable, "-c", SCRIPT + text], env=env, check=True, timeout=30)


@pytest.mark.parametrize("parts", [2, 3, 11])
def test_each_part_runs_once_in_each_step(parts):
    run(f"""
pool.pool_run(ctypes.byref(PoolStep(ctypes.cast(own.count, ctypes.c_void_p), None, {parts})), 1, 20000, 0)
assert list(runs) == [20000] * {parts} + [0] * (16 - {parts})
""")


@pytest.mark.parametrize("entry", ["count", "hold_the_caller"])
def test_a_stopped_helpers_part_goes_to_a_thread_that_is_free(entry):
    run(f"""
stop_the_first_helper()
pool.pool_launch(ctypes.byref(PoolStep(ctypes.cast(own.{entry}, ctypes.c_void_p), None, 3)), 1)
assert runs[:4] == [1, 1, 1, 0]
""")


def test_a_peers_pool_is_dealt_out_from_the_first_free_core():
    run("""
import threading
from unittest import mock
threading.Thread(target=time.sleep, args=(60,), daemon=True).start()
launcher = CpuLauncher(4)
launcher._cpus = [10, 11, 12, 13]
for _ in range(2):
    libc.pthread_create(ctypes.byref(ctypes.c_long()), None, libc.pause, None)
    with mock.patch("os.sched_setaffinity") as pin:
        launcher.foreign(int)
    assert pin.call_args_list[0].args[1] == [11]
assert pin.call_count == 1
""")
