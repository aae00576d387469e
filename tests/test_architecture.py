"""What import-linter, which holds the layers, cannot see."""

import ast
import subprocess
import sys
from collections import Counter

import pytest

from tinysweep.config.files import PACKAGE


def test_workloads_use_only_tinygrads_public_names():
    nodes = [node for file in PACKAGE.glob("workloads/*.py") for node in ast.walk(ast.parse(file.read_text()))]
    imports = [node for node in nodes if isinstance(node, ast.ImportFrom) and node.module.startswith("tinygrad")]
    assert {node.module for node in imports} == {"tinygrad"}


def test_no_two_classes_share_a_name():
    modules = (ast.parse(file.read_text()) for file in PACKAGE.rglob("*.py"))
    names = Counter(node.name for module in modules for node in module.body if isinstance(node, ast.ClassDef))
    assert [name for name, count in names.items() if count > 1] == []


@pytest.mark.parametrize(
    ("module", "unwanted"),
    [
        ("tinysweep.pipeline.handlers", {"tinygrad", "numpy", "pandas"}),
        ("tinysweep.analysis.report", {"tinygrad", "snakemake"}),
        ("tinysweep.measure.workers.runner", {"tinygrad", "pandas", "onnxruntime", "ml_dtypes"}),
    ],
)
def test_each_process_loads_only_what_it_needs(module, unwanted):
    loaded = subprocess.check_output([sys.executable, "-c", f"import sys, {module}; print(*sys.modules)"], text=True)
    assert unwanted & set(loaded.split()) == set()
