"""How `llama-bench` is called, with a script in its place."""

import sys
from pathlib import Path

from tinysweep.config.workloads import GgufDef
from tinysweep.devices import host
from tinysweep.peers.llama_cpp import LlamaBench

BENCH = f"""#!{sys.executable}
import json, sys
counts = map(int, sys.argv[sys.argv.index("-t") + 1].split(","))
print(json.dumps([dict(n_threads=n, samples_ts=[100 / n], build_commit="x") for n in counts]))
"""


def test_it_keeps_the_faster_of_all_threads_and_one_for_each_core(tmp_path, monkeypatch):
    (tmp_path / "llama-bench").write_text(BENCH)
    (tmp_path / "llama-bench").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setattr(host, "cores", lambda: 2)
    bench = LlamaBench(Path, GgufDef(kind="gguf", model="llama_135m"), 1024, host.limits(4), "-fa 0")
    assert [bench.time(), bench.time(), bench.detail] == [20000, 20000, "x, 2 threads, unchecked"]
