"""Steps through a model in NumPy, to give each kernel the inputs that it really gets, and the model its bound.

Beside the float64 reference go two runs in the model's own precision, which lean opposite ways at every rounding.
"""

from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np

from tinysweep.core.errors import UserError
from tinysweep.devices import host
from tinysweep.graph.ast import Ast, is_float
from tinysweep.graph.bounded import Array, magnitude
from tinysweep.graph.drift import Drifting
from tinysweep.graph.evaluate import Output, evaluate
from tinysweep.graph.model import ModelFile, View
from tinysweep.graph.regions import Found, Wiring
from tinysweep.measure.verify.cases import Expected, save_case, tolerance_of
from tinysweep.measure.verify.comparison import Wrong
from tinysweep.measure.verify.outputs import ModelOutputs, stray_count

MARGIN = 4  # times the drift that was seen
CANCELLING = 1e-3  # beyond this share of its values, a kernel's error is that of a difference near zero
SIDE_BY_SIDE = 8  # regions' references; NumPy lets go of the interpreter's lock
SAMPLED = 4096  # elements that give a median


def _jumps(ast: Ast) -> bool:
    """Whether a change in the last place of an input can change the output by a whole step."""
    from_floats = [node for node in ast.nodes if node.src and is_float(ast.nodes[node.src[0]].dtype)]
    rounds = any(n.op == "TRUNC" or (n.op == "CAST" and not is_float(n.dtype)) for n in from_floats)
    # Two values are compared to find a maximum's place. A test against a constant is only erf's or abs's sign.
    tests = [node for node in from_floats if node.op in ("CMPNE", "CMPEQ", "CMPLT") and len(set(node.src)) > 1]
    finds = any(node.op != "CMPLT" and all(ast.constant(source) is None for source in node.src) for node in tests)
    return rounds or finds or (bool(tests) and not all(is_float(ast.buffers[slot].dtype) for slot in ast.outputs))


def _typical(values: Array) -> float:
    """The median size, leaving out zeros and infinities."""
    sizes = magnitude(values[:: len(values) // SAMPLED | 1])
    return float(np.median(sizes[sizes > 0])) if sizes.any() else 0.0


def _pushed(output: Output, lean: int) -> Array:
    """Every tie falls the same way."""
    values, error = output.expected, magnitude(output.error)
    if values.dtype == bool:
        return np.asarray(values ^ (error > 0))
    if values.dtype.kind == "f":
        return np.asarray(values + lean * error)
    limits = np.iinfo(values.dtype)
    step = ((error > 0) & (values != (limits.max if lean > 0 else limits.min))).astype(values.dtype)
    return np.asarray(values + step if lean > 0 else values - step)


class _Walk:
    def __init__(self, file: ModelFile, maths: Sequence[Ast]) -> None:
        self._file, self._maths, model = file, maths, file.model
        # By lean, then by storage. One kernel's own bound is already the model's.
        self._runs: dict[int, dict[int, Array]] = {lean: {} for lean in ((0, 1, -1) if len(model.calls) > 1 else (0,))}
        self._own: dict[View, Array] = {}  # for each output, the tolerance of the kernel that wrote it
        self._loosest = 0.0  # the largest share of its values by which any one kernel may typically be off
        self.jumps = any(map(_jumps, maths))

    def _buffer(self, view: View, lean: int = 0) -> Array:
        if view.storage not in self._runs[0]:
            data = self._file.storage(view.storage)
            for each, storages in self._runs.items():
                storages[view.storage] = data.copy() if each and view.storage in self._file.model.written else data
        return view.of(self._runs[lean][view.storage])

    def drop(self, storage: int) -> None:
        for storages in self._runs.values():
            storages.pop(storage, None)

    def step(self, place: int, case: Path | None, rtol: float | None, rounded: int | None) -> None:
        model = self._file.model
        call = model.calls[place]
        ast, is_last = self._maths[call.ast], not set(call.views).isdisjoint(model.outputs)
        for lean in self._runs:
            buffers = [self._buffer(view, lean) for view in call.views]
            bounded = _jumps(ast) if lean else case is not None or is_last
            outputs = evaluate(ast, buffers) if bounded else evaluate(ast, buffers, partial(Drifting, lean=lean))
            if case and not lean:
                save_case(case, model.asts[call.ast], Wiring.of(ast), buffers, outputs, rtol, rounded)
            for slot, output in outputs.items():
                view, floats = call.views[slot], is_float(ast.buffers[slot].dtype)
                if not lean and view in model.outputs:
                    self._own[view] = tolerance_of(output, view.buffer.dtype, None) + self._own.get(view, 0)
                if not lean and floats and len(self._runs) > 1:
                    share = _typical(output.error) / (_typical(output.expected) or np.inf)
                    self._loosest = max(self._loosest, share * (share <= CANCELLING))
                with np.errstate(all="ignore"):
                    buffers[slot][:] = _pushed(output, lean) if lean and bounded else output.expected

    def expected(self, view: View) -> tuple[Expected, int]:
        """Also gives how many of its elements may stray."""
        values, dtype = self._buffer(view), view.buffer.dtype
        kept = np.float32 if is_float(dtype) and dtype != "float64" else np.float64
        values = values.astype(kept, copy=False) if is_float(dtype) else values
        tolerance, strays = self._own.get(view, np.zeros(len(values))), stray_count(values) if self.jumps else 0
        with np.errstate(all="ignore"):
            if others := [self._buffer(view, lean).astype(np.float64) for lean in self._runs if lean]:
                same = [(other == values) | (np.isnan(other) & np.isnan(values)) for other in others]
                drift = np.where(same, 0, np.abs(np.array(others) - values)).max(axis=0)
                spread = np.partition(magnitude(drift), -1 - strays)[-1 - strays]
                floor = self._loosest * (magnitude(values) + _typical(values)) if is_float(dtype) else 0
                tolerance = np.where(np.isfinite(drift), tolerance + MARGIN * spread + floor, np.inf)
            return Expected(values, tolerance.astype(kept), None), strays


def walk(file: ModelFile, maths: list[Ast], swept: Mapping[int, int | None], folder: Path, rtol: float | None) -> None:
    """Saves the model's outputs, and a case for each swept kernel, which comes with its `Case.rounded`."""
    model, steps = file.model, _Walk(file, maths)
    last_use = {view.storage: place for place, call in enumerate(model.calls) for view in call.views}
    last_use |= {view.storage: len(model.calls) for view in model.outputs}
    for place, call in enumerate(model.calls):
        steps.step(place, folder / str(place) if place in swept else None, rtol, swept.get(place))
        for view in (view for view in call.views if last_use[view.storage] == place):
            steps.drop(view.storage)
    pairs = [steps.expected(view) for view in model.outputs]
    outputs = ModelOutputs([each for each, _ in pairs], [strays for _, strays in pairs], steps.jumps)
    outside = [array for number in range(len(pairs)) if (array := file.outside(number)) is not None]
    try:
        if outside and len(outside) == len(pairs):
            outputs.for_other_formulas().check(outside)
    except Wrong as wrong:
        raise UserError(f"its reference is not what tinygrad schedules: {wrong}") from None
    outputs.save(folder)


def save_regions(file: ModelFile, maths: Sequence[Ast], regions: Mapping[Path, Found]) -> None:
    """Saves a case for each region, on the inputs that it really gets."""
    model, storages = file.model, dict[int, Array]()
    calls = model.calls[: max((found.places[-1] + 1 for found in regions.values()), default=0)]
    last_use = {view.storage: place for place, call in enumerate(calls) for view in call.views}
    for found in regions.values():
        last_use |= {view.storage: max(last_use[view.storage], found.places[-1]) for view in found.views}
    with ThreadPoolExecutor(min(SIDE_BY_SIDE, host.all_threads())) as pool:

        def save(folder: Path, found: Found, real: Sequence[Array]) -> None:
            wiring = found.wiring.model_copy(update={"asts": tuple(maths[calls[p].ast] for p in found.places)})
            save_case(folder, found.wiring.outline, wiring, real, wiring.evaluate(real))

        saving = []
        for place, call in enumerate(calls):
            storages |= {
                view.storage: file.storage(view.storage) for view in call.views if view.storage not in storages
            }
            buffers = [view.of(storages[view.storage]) for view in call.views]
            for slot, output in evaluate(maths[call.ast], buffers, partial(Drifting, lean=0)).items():
                with np.errstate(all="ignore"):
                    buffers[slot][:] = output.expected
            for folder, found in (each for each in regions.items() if each[1].places[-1] == place):
                saving.append(pool.submit(save, folder, found, [v.of(storages[v.storage]).copy() for v in found.views]))
            storages = {storage: data for storage, data in storages.items() if last_use[storage] > place}
        for each in saving:
            each.result()
