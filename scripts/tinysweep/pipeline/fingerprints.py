"""Hashes of the code and files that a job depends on. Snakemake sees no edit to an imported module."""

import ast
import hashlib
import platform
from collections.abc import Iterable
from contextlib import suppress
from functools import cache
from importlib import metadata
from pathlib import Path

from tinysweep.config.files import PACKAGE

# Every job on a device depends on these. Analysis and the command line are not among them.
CORE: tuple[str, ...] = ("core/candidate.py", "core/opts.py", "core/problem.py", "core/program.py", "core/stats.py")
CORE += (
    "core/dtypes.py",
    "core/fused.py",
    "core/indexed.py",
    "core/integer.py",
    "core/linear.py",
    "core/plan.py",
    "graph",
    "devices",
    "bridge",
    "measure",
)
KERNEL_PACKAGES = ("tinysweep", "tinygrad", "numpy")
PEER_PACKAGES = ("onnxruntime", "onnxruntime-gpu", "openvino", "torch", "triton")


def digest(*parts: str | bytes) -> str:
    combined = hashlib.sha256()
    for part in parts:
        combined.update(hashlib.sha256(part.encode() if isinstance(part, str) else part).digest())
    return combined.hexdigest()[:20]


@cache
def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


@cache
def code_digest(*names: str) -> str:
    """Of files and folders in the package."""
    places = [PACKAGE / name for name in names]
    files = sorted(file for place in places for file in (place, *place.rglob("*")) if file.is_file())
    return digest(*(file_digest(file) for file in files if "__pycache__" not in file.parts))


@cache
def versions(packages: Iterable[str]) -> dict[str, str]:
    found = {"python": platform.python_version()}
    for package in packages:
        with suppress(metadata.PackageNotFoundError):
            found[package] = metadata.version(package)
    return found


def local_modules(path: Path) -> list[Path]:
    """A Python file, and the modules beside it that it imports, directly or not."""
    found, pending = {path}, [path]
    while pending:
        file = pending.pop()
        try:
            nodes = list(ast.walk(ast.parse(file.read_bytes())))
        except (SyntaxError, ValueError):  # running it will say so
            continue
        for node in nodes:
            if not isinstance(node, ast.Import | ast.ImportFrom):
                continue
            level, prefix = (node.level, node.module or "") if isinstance(node, ast.ImportFrom) else (0, "")
            for alias in node.names:
                place = file.parents[min(level, len(file.parents)) - 1] if level else path.parent
                for part in filter(None, f"{prefix}.{alias.name}".split(".")):
                    place /= part
                    new = {f for f in (place.with_name(f"{part}.py"), place / "__init__.py") if f.is_file()} - found
                    found |= new
                    pending += new
    return sorted(found)
