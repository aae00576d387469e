"""Cases for kernels that are known only as code. Their reference is what the pickle or the thneed file computed."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from tinysweep.core.records import Kernel
from tinysweep.graph.ast import is_float, numpy_dtype
from tinysweep.graph.bounded import magnitude
from tinysweep.graph.evaluate import Output
from tinysweep.graph.model import ModelFile, Replayed
from tinysweep.measure.verify.cases import REAL, Case, Expected, save_data_set
from tinysweep.measure.verify.outputs import ModelOutputs, stray_count

# Over the largest value: room for another compiler's choice of fused multiply-adds.
TOLERANCE = {"float64": 1e-12, "float32": 1e-5, "float16": 1e-3}
COARSEST = 1e-2
GROWTH = 10  # from one kernel to the whole model
ADVICE = (
    "a pickled TinyJit has no ASTs, so its kernels are checked and timed but not tuned: "
    "save it with `tinysweep.capture(fn, *inputs).save(path)` to tune them"
)


def _output(file: ModelFile, number: int, slot: int) -> Output:
    dtype = file.model.asts[number].buffers[slot].dtype
    values, written = (
        file.array(f"result/{number}/{slot}").view(numpy_dtype(dtype)),
        file.array(f"written/{number}/{slot}"),
    )
    if not is_float(dtype) or file.model.replayed[number].recorded:
        return Output(values, np.zeros(len(values)), written)
    values = values.astype(np.float64)
    return Output(values, written * TOLERANCE.get(dtype, COARSEST) * magnitude(values[written]).max(initial=0), written)


def _save_case(folder: Path, file: ModelFile, number: int) -> None:
    ast = file.model.asts[number]
    used = {*ast.inputs, *ast.outputs}
    start = [file.array(f"start/{number}/{slot}") if slot in used else np.empty(0) for slot in range(len(ast.buffers))]
    save_data_set(folder / REAL, ast, start, {slot: _output(file, number, slot) for slot in ast.outputs}, None)
    (folder / "case.json").write_text(Case(ast=ast, data_sets=(REAL,)).model_dump_json())
    (folder / "replayed.json").write_text(file.model.replayed[number].model_dump_json(), "utf-8")


def schedule_replayed(file: ModelFile, selected: Sequence[int], folder: Path) -> dict[int, Kernel]:
    """Saves a case for each distinct kernel among the selected, and describes them by their ASTs' numbers."""
    model, firsts = file.model, dict[int, Kernel]()
    for index in selected:
        if (number := model.calls[index].ast) not in firsts:
            ast, kernel = model.asts[number], model.replayed[number]
            _save_case(folder / str(index), file, number)
            firsts[number] = Kernel(
                index=index,
                name=kernel.name,
                key=ast.key,
                same_as=index,
                shape=(),
                axis_types=(),
                dtype="unknown" if kernel.recorded else ast.buffers[0].dtype,
                flops=kernel.flops,
                bytes=kernel.bytes,
                unmatched="it has no AST",
            )
    floats = {buffer.dtype for ast in model.asts for buffer in ast.buffers if is_float(buffer.dtype)}
    share = GROWTH * max((TOLERANCE.get(dtype, COARSEST) for dtype in floats), default=0)
    share *= not model.replayed[0].recorded
    outputs = [file.array(f"outside/{number}") for number in range(len(model.outputs))]
    expected = [Expected(out, np.full(len(out), share * magnitude(out).max(initial=0)), None) for out in outputs]
    # Nothing tells which kernels round to whole steps, but an integer output must come from one.
    strays = [stray_count(out) if share and out.dtype.kind != "f" else 0 for out in outputs]
    ModelOutputs(expected, strays).save(folder)
    return firsts


def replayed_in(case: Path) -> Replayed | None:
    path = case / "replayed.json"
    return Replayed.model_validate_json(path.read_bytes()) if path.exists() else None
