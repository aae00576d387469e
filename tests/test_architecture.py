"""Imports run one way, as docs/architecture.md draws them."""

import ast
import subprocess
import sys

import pytest

from tinysweep.config.files import PACKAGE

# A part may import only from the rows above its own.
LAYERS = [
    "errors program opts arithmetic stats layout",
    "problem candidate",
    "records kernels",
    "config graph",
    "winners",
    "backend analysis",
    "peers",
    "measure",
    "playback",
    "workloads strategies",
    "pipeline",
    "thneed",
    "cli",
]
RANK = {part: rank for rank, row in enumerate(LAYERS) for part in row.split()}


def imports():
    for file in PACKAGE.rglob("*.py"):
        part = file.relative_to(PACKAGE).parts[0].removesuffix(".py")
        for node in ast.walk(ast.parse(file.read_text())):
            if isinstance(node, ast.ImportFrom):
                yield from ((part, f"{node.module}.{alias.name}") for alias in node.names)
            elif isinstance(node, ast.Import):
                yield from ((part, alias.name) for alias in node.names)


def test_no_part_imports_from_its_own_row_or_a_later_one():
    edges = {(part, name.split(".")[1]) for part, name in imports() if name.startswith("tinysweep.")}
    inner = {(part, other) for part, other in edges if part != other and "__" not in part + other}
    assert {(part, other) for part, other in inner if RANK[other] >= RANK[part]} == set()


def test_only_the_backend_touches_tinygrads_internals():
    outside = {(part, name) for part, name in imports() if name.startswith("tinygrad") and part != "backend"}
    assert {name for _, name in outside} <= {"tinygrad.Tensor", "tinygrad.TinyJit", "tinygrad.dtypes"}
    assert {part for part, _ in outside} <= {"workloads", "__init__"}


@pytest.mark.parametrize(
    ("module", "unwanted"),
    [
        ("tinysweep.pipeline.handlers", {"tinygrad", "numpy", "pandas"}),
        ("tinysweep.analysis.report", {"tinygrad", "snakemake"}),
        ("tinysweep.measure.runner", {"tinygrad", "pandas", "onnxruntime", "ml_dtypes"}),
    ],
)
def test_each_process_loads_only_what_it_needs(module, unwanted):
    loaded = subprocess.check_output([sys.executable, "-c", f"import sys, {module}; print(*sys.modules)"], text=True)
    assert unwanted & set(loaded.split()) == set()
