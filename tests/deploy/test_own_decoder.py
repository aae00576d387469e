"""tinygrad's own Llama fuses much into its products, and reads its weights from a file's bytes. It gains too."""

import os
import subprocess
import sys

import numpy as np
import pytest

import tinysweep
from deploy.test_export import exported, make, run
from deploy.test_winners import finish
from gguf_files import save_tiny
from tinysweep.analysis.tables import write_tables

LLAMA = """
import sys, types
from tinygrad import Tensor, TinyJit, Variable, nn
amd = sys.modules["tinygrad.llm.kernels.amd"] = types.ModuleType("amd")  # the wheel lacks it
amd.Linear, amd.amd_custom_kernels_supported = nn.Linear, lambda _: False
amd.gated_delta_prefill = amd.flash_attention = None
from tinygrad.llm.model import Transformer

def first_block(path):
    block = Transformer.from_gguf(path, max_context=32)[0].blk[0]
    block._init_state(Tensor.empty(1, 1, 64))
    Tensor.realize(block.cache_kv, block.freqs_cis)
    return lambda x, position: block(x, position).contiguous()
"""
STEPS = """
import numpy as np, tinysweep

def outputs():
    step, rng = TinyJit(first_block(sys.argv[1])), np.random.default_rng(0)
    xs = [Tensor(rng.standard_normal((1, 1, 64), np.float32)).realize() for _ in range(32)]
    return np.array([step(x, Variable("position", 0, 31).bind(n)).numpy() for n, x in enumerate(xs)])

with tinysweep.compiling():
    wanted = outputs()
with tinysweep.tuned(frozen=True) as applied:
    np.testing.assert_allclose(outputs(), wanted, atol=5e-3)
assert applied.hits >= 13 and all(miss.once for miss in applied.missed), applied.missed
"""


@pytest.mark.parametrize("type_name", ["F16", "Q8_0"])
def test_with_no_sweep_it_gives_tinygrads_results(tmp_path, type_name):
    env = {**os.environ, "DEV": "CPU", "XDG_CACHE_HOME": str(tmp_path), "PYTHONPATH": os.pathsep.join(sys.path)}
    command = [sys.executable, "-c", LLAMA + STEPS, save_tiny(tmp_path / "tiny.gguf", type_name)]
    done = subprocess.run(command, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def test_a_sweep_holds_every_part_to_float64_and_ships_it(lab):
    body = f"""
step, inputs = first_block({str(save_tiny(lab.folder / "tiny.gguf"))!r}), dict(x=normal(1, 1, 64))
def build(): return step(inputs["x"], Variable("position", 0, 31).bind(0))
"""
    finish(lab.workload(LLAMA + body).strategy("library", kind="library", seconds=0.01))
    write_tables(lab.paths.out, lab.paths.tables)
    rows = [row for row in lab.table("measurements") if row["strategy"] == "library"]
    assert {row["status"] for row in rows} <= {"ok", "too_slow"}
    families = [row["config"].split()[0] for row in rows]
    assert families.count("linear") >= 7
    assert "decode" in families
    assert np.isfinite(*tinysweep.load(lab.paths.out)(np.ones((1, 1, 64), np.float32), 0).values()).all()
    assert make(folder := exported(lab, lab.folder / "c"), "CFLAGS=-O0") == ""
    assert "right" in run("./example", "--check", cwd=folder)
