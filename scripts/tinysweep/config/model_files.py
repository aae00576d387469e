"""What planning must know about a model's file."""

import re
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tinysweep.core.errors import UserError

if TYPE_CHECKING:
    import onnx

KINDS = {
    ".onnx": "onnx",
    ".pt2": "torch",
    ".gguf": "gguf",
    ".py": "python",
    ".pkl": "jit",
    ".pickle": "jit",
    ".thneed": "thneed",
}
ZIP_MAGIC = b"PK\x03\x04"


def stem_name(path: Path) -> str:
    return re.sub(r"[^A-Za-z0-9_.-]+", "_", path.stem).lstrip(".-")[:100] or "model"


def model_workload(word: str) -> tuple[str, dict[str, Any]] | None:
    """The name and the definition that a word on the command line stands for, if it has a model's suffix."""
    path = Path(word).expanduser()
    if path.suffix.lower() not in KINDS:
        return None
    if not path.is_file():
        raise UserError(f"there is no such file as {word}")
    return stem_name(path), {"kind": KINDS[path.suffix.lower()], "path": str(path.parent.resolve() / path.name)}


def is_capture(path: Path) -> bool:
    """Whether `tinysweep.capture` wrote it, rather than `pickle`."""
    with suppress(OSError), path.open("rb") as file:
        return file.read(len(ZIP_MAGIC)) == ZIP_MAGIC
    return False


def read_onnx(path: Path) -> "onnx.ModelProto":
    """Without its external data. `onnx` is slow to import, and most runs have no use for it."""
    import onnx

    try:
        model = onnx.load(path, format="protobuf", load_external_data=False)
    except Exception as error:
        raise UserError(f"{path} is damaged, or is not an ONNX model: {error}") from None
    if not model.graph.output:
        raise UserError(f"{path} is damaged, or is not an ONNX model: it has no graph with outputs")
    return model


def _tensors(graph: "onnx.GraphProto") -> Iterator["onnx.TensorProto"]:
    yield from graph.initializer
    for attribute in (attribute for node in graph.node for attribute in node.attribute):
        yield attribute.t
        yield from _tensors(attribute.g)


def data_file(path: Path, location: str) -> Path:
    """Where a model is a link, its data lies beside the target, or, as in Hugging Face's cache, beside the link."""
    beside_target = path.resolve().parent / location
    return beside_target if beside_target.exists() else path.parent / location


def data_locations(model: "onnx.ModelProto") -> list[str]:
    entries = (entry for tensor in _tensors(model.graph) for entry in tensor.external_data)
    return sorted({entry.value for entry in entries if entry.key == "location"})


@lru_cache(maxsize=16)
def _locations(path: Path, changed_ns: int) -> list[str]:
    return data_locations(read_onnx(path))


def external_data(path: Path) -> list[Path]:
    """The files beside an ONNX model that hold its weights."""
    with suppress(OSError, UserError):  # loading it will say what is wrong
        return [data_file(path, name) for name in _locations(path, path.stat().st_mtime_ns)]
    return []
