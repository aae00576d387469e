"""llama.cpp on the same file, by its own `llama-bench`. That gives times and no outputs, so nothing is checked."""

import ctypes
import json
import shutil
import subprocess
from collections.abc import Callable
from pathlib import Path
from statistics import median

from tinysweep.config.workloads import PROMPT_TOKENS, GgufDef
from tinysweep.core.program import Limits
from tinysweep.core.records import ABSENT
from tinysweep.devices import host
from tinysweep.devices.launcher import Batch
from tinysweep.peers.tail import Unsuited

WAYS = {"llama.cpp": "-fa 0", "llama.cpp, flash attention": "-fa 1"}
DECODED, REPETITIONS = 8, 6  # tokens in a sample, and samples from each start of the program


def _program(limits: Limits) -> str:
    """A build for the oldest x86-64, as conda-forge's is, runs several times slower, and would flatter us."""
    if not (found := shutil.which("llama-bench")):
        raise Unsuited(f"{ABSENT}: `llama-bench` is not on the PATH")
    folder, has_avx = Path(found).resolve().parent, limits.arch == "x86_64" and limits.vector_bytes >= 32
    for library in (each / "libggml-cpu.so" for each in (folder, folder.parent / "lib")):
        if has_avx and library.exists() and not ctypes.CDLL(str(library)).ggml_cpu_has_avx():
            raise Unsuited(f"{found} was built without AVX: build it for this processor")
    return found


class LlamaBench(Batch):
    """A time is that of one step of ours. A prompt's is its share of a whole prompt, which llama.cpp takes at once."""

    most_repeats = 1

    def __init__(self, path: Callable[[], Path], definition: GgufDef, context: int, limits: Limits, way: str) -> None:
        program, (self._tokens, position) = _program(limits), definition.step(context)
        work = (
            ("-p", min(PROMPT_TOKENS, context), "-n", 0)
            if definition.is_prompt
            else ("-p", 0, "-n", DECODED, "-d", position)
        )
        settings = ("-m", path(), "-ngl", 0, *way.split(), "-o", "json", *work)
        self._command, self._times = [program, *map(str, settings)], list[float]()
        self._repetitions = 2 if definition.is_prompt else REPETITIONS
        self._threads = {limits.units, min(host.cores(), limits.units)}
        self._measure()

    def _measure(self) -> None:
        """The first time, it tries one thread for each core too."""
        command = [*self._command, "-r", str(self._repetitions), "-t", ",".join(map(str, self._threads))]
        done = subprocess.run(command, capture_output=True, text=True, check=False)
        if done.returncode:
            raise Unsuited(f"llama-bench failed: {done.stderr.strip()[-300:]}")
        result = max(json.loads(done.stdout), key=lambda each: median(each["samples_ts"]))
        self._threads = {result["n_threads"]}
        self._times += [1e6 * self._tokens / rate for rate in result["samples_ts"]]
        self.detail = f"{result['build_commit']}, {result['n_threads']} threads, unchecked"

    def time(self, repeats: int = 1, cold: bool = False) -> float:
        if not self._times:
            self._measure()
        return self._times.pop(0)
