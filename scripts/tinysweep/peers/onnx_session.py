"""An ONNX Runtime session at its best, with its inputs and outputs bound in place so that a run copies nothing."""

import ctypes
from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np
import onnxruntime
from onnx import ModelProto, helper

from tinysweep.graph.bounded import Array
from tinysweep.peers.library import best_thread_count

SILENT = 4  # its failures are raised, and need not be printed too
BRIEF_SPIN_US = 3000  # far longer than any gap within a sample


def session_options(files: Mapping[str, Array]) -> Any:
    options = onnxruntime.SessionOptions()
    options.log_severity_level = SILENT
    if files:
        sizes = [len(data) for data in files.values()]
        options.add_external_initializers_from_files_in_memory(list(files), list(files.values()), sizes)
    return options


class Session:
    def __init__(
        self,
        model: ModelProto,
        inputs: Mapping[str, Array],
        files: Mapping[str, Array],
        threads: int,
        optimised: bool = True,
        rests_soon: bool = False,
    ) -> None:
        """`files` hold the model's external data. `rests_soon` spares the next contender a wait for its threads."""
        options = session_options(files)
        if rests_soon:
            options.add_session_config_entry("session.intra_op.spin_duration_us", str(BRIEF_SPIN_US))
        options.intra_op_num_threads = threads
        if not optimised:
            options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        session = onnxruntime.InferenceSession(model.SerializeToString(), options, providers=["CPUExecutionProvider"])
        binding, held = session.io_binding(), [*files.values()]
        self.threads, self.run = threads, partial(session.run_with_iobinding, binding)
        # Arrays go by address and by ONNX's own numbers for types, since it takes no bfloat16 from NumPy.
        for value in (value for value in model.graph.input if value.name in inputs):
            kind = value.type.tensor_type.elem_type
            held.append(array := np.asarray(inputs[value.name], helper.tensor_dtype_to_np_dtype(kind), "C"))
            binding.bind_input(value.name, "cpu", 0, kind, array.shape, array.ctypes.data)
        for value in model.graph.output:
            binding.bind_output(value.name)
        self.run()
        self.outputs: list[Array] = []
        for value, made in zip(model.graph.output, list(binding.get_outputs()), strict=True):
            array = np.empty(made.shape(), helper.tensor_dtype_to_np_dtype(made.element_type()))
            if array.size:
                ctypes.memmove(array.ctypes.data, made.data_ptr(), array.nbytes)
            binding.bind_output(value.name, "cpu", 0, made.element_type(), array.shape, array.ctypes.data)
            self.outputs.append(array)
        self.run.arrays = (held, self.outputs)  # type: ignore[attr-defined]  # the binding holds only their addresses


def best_session(
    model: ModelProto, inputs: Mapping[str, Array], files: Mapping[str, Array], threads: int, rests_soon: bool = False
) -> Session:
    session = partial(Session, model, inputs, files, rests_soon=rests_soon)
    return session(best_thread_count(threads, lambda count: session(count).run))
