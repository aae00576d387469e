"""Steps through a model in NumPy, to give each kernel the inputs that it really gets."""

import json
from collections.abc import Collection
from pathlib import Path

import numpy as np

from tinysweep.errors import UserError
from tinysweep.graph.ast import Ast, is_float
from tinysweep.graph.bounded import Array, magnitude
from tinysweep.graph.evaluate import evaluate
from tinysweep.graph.model import ModelFile
from tinysweep.measure.cases import save_case
from tinysweep.measure.comparison import relative_error

# Errors grow from kernel to kernel, so a whole model may be this many times the sum of its kernels' bounds off.
GROWTH = 10
LEAST_BOUND = 1e-5


def _jumps(ast: Ast) -> bool:
    """Whether a change in the last place of an input can change the output by a whole step."""
    from_floats = [node for node in ast.nodes if node.src and is_float(ast.nodes[node.src[0]].dtype)]
    rounds = any(n.op == "TRUNC" or (n.op == "CAST" and not is_float(n.dtype)) for n in from_floats)
    # Two values are compared to find a maximum's place. A test against a constant is only erf's or abs's sign.
    tests = (node for node in from_floats if node.op in ("CMPNE", "CMPEQ"))
    return rounds or any(all(ast.constant(source) is None for source in node.src) for node in tests)


def walk(file: ModelFile, maths: list[Ast], swept: Collection[int], folder: Path, rtol: float | None) -> None:
    """Saves a case for each swept kernel, and the model's outputs. Each storage is dropped after its last use."""
    model = file.model
    last_use = {view.storage: place for place, call in enumerate(model.calls) for view in call.views}
    last_use |= {view.storage: len(model.calls) for view in model.outputs}
    storages: dict[int, Array] = {}
    bound = 0.0
    for place, call in enumerate(model.calls):
        storages |= {v.storage: file.storage(v.storage) for v in call.views if v.storage not in storages}
        buffers = [view.of(storages[view.storage]) for view in call.views]
        outputs = evaluate(maths[call.ast], buffers)
        if place in swept:
            save_case(folder / str(place), model.asts[call.ast], maths[call.ast], buffers, outputs, rtol)
        for slot, output in outputs.items():
            with np.errstate(all="ignore"):
                buffers[slot][:] = output.expected
            bound += GROWTH * max(LEAST_BOUND, output.error.max() / (magnitude(output.expected).max() or 1))
        storages = {number: data for number, data in storages.items() if last_use[number] > place}
    # Where a model rounds to whole steps, honest runs drift apart, and only its kernels can be judged.
    judged = np.isfinite(bound) and not any(map(_jumps, maths))
    for number, view in enumerate(model.outputs):
        values = view.of(storages[view.storage] if view.storage in storages else file.storage(view.storage))
        if (outside := file.outside(number)) is not None:
            if outside.size != values.size:
                raise UserError(f"output {number} has {values.size} elements, and its reference has {outside.size}")
            if (error := relative_error(values, outside)) > bound and judged:
                raise UserError(f"output {number}, as tinygrad schedules it, is {error:.2g} from its reference")
            values = outside
        np.save(
            folder / f"output{number}.npy",
            values.ravel().astype(np.float32 if values.dtype.kind == "V" else values.dtype),
        )
    (folder / "whole.json").write_text(json.dumps({"outputs": len(model.outputs), "bound": bound if judged else None}))


def load_outputs(folder: Path) -> list[Array]:
    count = json.loads((folder / "whole.json").read_text())["outputs"]
    return [np.load(folder / f"output{number}.npy", mmap_mode="r") for number in range(count)]


def chain_bound(folder: Path) -> float | None:
    bound: float | None = json.loads((folder / "whole.json").read_text())["bound"]
    return bound
