"""ONNX Runtime on the user's own file: an ONNX workload's outside reference, and its peer when it is run whole."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from onnx import ModelProto

from tinysweep.config.model_files import data_file, data_locations, read_onnx
from tinysweep.graph.bounded import Array
from tinysweep.peers.onnx_session import Session, best_session
from tinysweep.peers.tail import Unsuited

NAME = "ONNX Runtime"


@contextmanager
def opened(path: Path) -> Iterator[tuple[ModelProto, dict[str, Array]]]:
    """The model and its external data, which ONNX Runtime would not follow a link to."""
    model = read_onnx(path)
    if model.ir_version > 3:
        # A weight that is also listed as an input could be overridden, so it would be neither folded nor packed.
        weights = {tensor.name for tensor in model.graph.initializer}
        for listed in [value for value in model.graph.input if value.name in weights]:
            model.graph.input.remove(listed)
    try:
        yield model, {name: np.memmap(data_file(path, name), np.uint8, "c") for name in data_locations(model)}
    except Exception as error:  # its errors share no base class
        raise Unsuited(f"{NAME} cannot run it: {' '.join(str(error).split())}") from None


def reference_outputs(path: Path, inputs: Mapping[str, Array]) -> list[Array]:
    """Each operator as the file states it, with no fusion. Raises Unsuited."""
    with opened(path) as (model, files):
        return Session(model, inputs, files, 1, optimised=False).outputs


def file_runner(path: Path, inputs: Mapping[str, Array], threads: int) -> tuple[Session, list[Array]]:
    """With every optimisation. Also gives the outputs."""
    with opened(path) as (model, files):
        session = best_session(model, inputs, files, threads)
        session.run()
    return session, session.outputs
