"""ONNX Runtime on the user's own file: an ONNX workload's outside reference, and its peer when it is run whole."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import onnxruntime

from tinysweep.graph.bounded import Array
from tinysweep.peers.tail import Unsuited

NAME = "ONNX Runtime"
SILENT = 4  # its failures are raised, and need not be printed too


@contextmanager
def _refusals() -> Iterator[None]:
    try:
        yield
    except Exception as error:  # its errors share no base class
        raise Unsuited(f"{NAME} cannot run it: {' '.join(str(error).split())}") from None


def _session(path: Path, threads: int, optimised: bool) -> Any:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = threads, SILENT
    if not optimised:
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    return onnxruntime.InferenceSession(str(path), options, providers=["CPUExecutionProvider"])


def reference_outputs(path: Path, inputs: Mapping[str, Array]) -> list[Array]:
    """Each operator as the file states it, with no fusion. Raises Unsuited."""
    with _refusals():
        return list(_session(path, 1, optimised=False).run(None, dict(inputs)))


def file_runner(path: Path, inputs: Mapping[str, Array], threads: int) -> tuple[Callable[[], object], list[Array]]:
    """With every optimisation, and bound in place so that a run copies nothing. Also gives the outputs."""
    with _refusals():
        session = _session(path, threads, optimised=True)
        outputs, binding = session.run(None, dict(inputs)), session.io_binding()
        for name, array in inputs.items():
            binding.bind_cpu_input(name, array)
        for declared, array in zip(session.get_outputs(), outputs, strict=True):
            binding.bind_output(declared.name, "cpu", 0, array.dtype.type, array.shape, array.ctypes.data)
        run = partial(session.run_with_iobinding, binding)
        run.arrays = (inputs, outputs)  # type: ignore[attr-defined]  # the binding holds only their addresses
        run()
    return run, outputs
