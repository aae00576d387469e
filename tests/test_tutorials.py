"""The tutorials' commands run as they are written, on small models, and leave each file that their text names."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from gguf_files import save_tiny
from onnx_models import write_onnx

ROOT = Path(__file__).parent.parent
TUTORIALS = dict(re.findall(r"(?ms)^## (.*?)\n(.*?)(?=^## |\Z)", (ROOT / "docs/tutorials.md").read_text()))
MODELS = {"model.onnx": write_onnx, "model.gguf": save_tiny}


@pytest.mark.parametrize("title", TUTORIALS)
def test_a_tutorial_works_word_for_word(tmp_path, title):
    text = TUTORIALS[title]
    if "\nmake " in text and not (shutil.which("make") and shutil.which("cc")):
        pytest.skip("needs make and a C compiler")
    for name in (name for name in MODELS if f"`{name}`" in text):
        MODELS[name](tmp_path / name)
    commands = "".join(re.findall(r"(?s)```sh\n(.*?)```", text))
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    env = {**os.environ, "PATH": path, "PYTHONPATH": str(ROOT / "scripts")}
    done = subprocess.run(["bash", "-ec", commands], cwd=tmp_path, env=env, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr
    named = re.findall(r"`(\w+/[\w./+]+)`", text)
    assert named
    assert [name for name in named if not (tmp_path / name).exists()] == []
    assert "wrong" not in (tmp_path / "results/local/tables/measurements.csv").read_text()
