"""Steps through a model in NumPy, to give each kernel the inputs that it really gets, and the model its bound.

Beside the float64 reference go two runs in the model's own precision, which lean opposite ways at every rounding.

An output's tolerance adds up four times their largest drift, its last kernel's own tolerance and, for floats, the
typical relative error that the loosest kernel is allowed.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path

import numpy as np

from tinysweep.core.errors import UserError
from tinysweep.graph.ast import Ast, is_float
from tinysweep.graph.bounded import Array, magnitude
from tinysweep.graph.drift import Drifting
from tinysweep.graph.evaluate import Evaluation, Output, evaluate
from tinysweep.graph.forks import aside
from tinysweep.graph.model import Model, ModelFile, View
from tinysweep.graph.regions import Found, Wiring
from tinysweep.measure.verify.cases import Expected, save_case, tolerance_of
from tinysweep.measure.verify.comparison import Wrong
from tinysweep.measure.verify.outputs import ModelOutputs, stray_count

MARGIN = 4  # times the drift that was seen
CANCELLING = 1e-3  # beyond this share of its values, a kernel's error is that of a difference near zero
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


def _steps(file: ModelFile, storages: dict[int, Array]) -> Iterator[tuple[int, list[Array]]]:
    """Each call's place and buffers. `storages` has only those that are still needed."""
    calls = file.model.calls
    last_use = {view.storage: place for place, call in enumerate(calls) for view in call.views}
    last_use |= {view.storage: len(calls) for view in file.model.outputs}
    for place, call in enumerate(calls):
        yield place, [_buffer(file, storages, view) for view in call.views]
        for view in call.views:
            if last_use[view.storage] == place:
                storages.pop(view.storage, None)


def _buffer(file: ModelFile, storages: dict[int, Array], view: View) -> Array:
    if view.storage not in storages:
        storages[view.storage] = file.storage(view.storage)
    return view.of(storages[view.storage])


def _store(buffer: Array, values: Array) -> None:
    with np.errstate(all="ignore"):
        buffer[:] = values


def _leaning(file: ModelFile, maths: Sequence[Ast], lean: int) -> list[Array]:
    """The model's outputs, in its own precision."""
    model, storages, jumps = file.model, dict[int, Array](), [_jumps(ast) for ast in maths]
    for place, buffers in _steps(file, storages):
        number = model.calls[place].ast
        kind = Evaluation if jumps[number] else partial(Drifting, lean=lean)
        for slot, output in evaluate(maths[number], buffers, kind).items():
            with np.errstate(all="ignore"):
                buffers[slot][:] = _pushed(output, lean) if jumps[number] else output.expected
    return [_buffer(file, storages, view) for view in model.outputs]


def _expected(values: Array, dtype: str, own: Array, leaning: Sequence[Array], loosest: float, strays: int) -> Expected:
    """`own` is the tolerance of the kernel that wrote it."""
    kept = np.float32 if is_float(dtype) and dtype != "float64" else np.float64
    values, tolerance = values.astype(kept, copy=False) if is_float(dtype) else values, own
    with np.errstate(all="ignore"):
        if others := [each.astype(np.float64) for each in leaning]:
            same = [(other == values) | (np.isnan(other) & np.isnan(values)) for other in others]
            drift = np.where(same, 0, np.abs(np.array(others) - values)).max(axis=0)
            spread = np.partition(magnitude(drift), -1 - strays)[-1 - strays]
            floor = loosest * (magnitude(values) + _typical(values)) if is_float(dtype) else 0
            tolerance = np.where(np.isfinite(drift), own + MARGIN * spread + floor, np.inf)
        return Expected(values, tolerance.astype(kept), None)


def walk(file: ModelFile, maths: list[Ast], swept: Mapping[int, int | None], folder: Path, rtol: float | None) -> None:
    """Saves the model's outputs, and a case for each swept kernel, which comes with its `Case.rounded`."""
    model, storages, jumps = file.model, dict[int, Array](), any(map(_jumps, maths))
    sizes = [Wiring.of(model.asts[call.ast]).elements for call in model.calls]
    leans = (1, -1) if len(model.calls) > 1 else ()  # one kernel's own bound is already the model's
    leaning = [aside(partial(_leaning, file, maths, lean), sum(sizes), max(sizes)) for lean in leans]
    own: dict[View, Array] = {}
    loosest = 0.0  # the largest share of its values by which any one kernel may typically be off
    saving: list[Callable[[], None]] = []
    for place, buffers in _steps(file, storages):
        call = model.calls[place]
        ast, bounded = maths[call.ast], place in swept or not set(call.views).isdisjoint(model.outputs)
        results = evaluate(ast, buffers, Evaluation if bounded else partial(Drifting, lean=0))
        if place in swept:
            case = folder / str(place), model.asts[call.ast], Wiring.of(ast), buffers, results, rtol, swept[place]
            saving.append(aside(partial(save_case, *case), sizes[place]))
        for slot, result in results.items():
            if (view := call.views[slot]) in model.outputs:
                own[view] = tolerance_of(result, view.buffer.dtype, None) + own.get(view, 0)
            if leans and bounded and is_float(view.buffer.dtype):
                share = _typical(result.error) / (_typical(result.expected) or np.inf)
                loosest = max(loosest, share * (share <= CANCELLING))
            _store(buffers[slot], result.expected)
    for wait in saving:
        wait()
    values = [_buffer(file, storages, view) for view in model.outputs]
    strays = [stray_count(each) if jumps else 0 for each in values]
    expected = [
        _expected(each, view.buffer.dtype, own.get(view, np.zeros(len(each))), others, loosest, count)
        for view, each, count, *others in zip(model.outputs, values, strays, *(run() for run in leaning), strict=True)
    ]
    outputs = ModelOutputs(expected, strays, jumps)
    outside = [array for number in range(len(values)) if (array := file.outside(number)) is not None]
    try:
        if outside and len(outside) == len(values):
            outputs.for_other_formulas().check(outside)
    except Wrong as wrong:
        raise UserError(f"its reference is not what tinygrad schedules: {wrong}") from None
    outputs.save(folder)


def _feeding(model: Model, regions: Sequence[Found]) -> set[int]:
    """The places of the calls on whose results the regions' inputs depend."""
    places, read = set[int](), set[int]()
    for place, call in reversed(list(enumerate(model.calls))):
        later = (found for found in regions if place < found.places[-1] and place not in found.places)
        wanted = read | {view.storage for found in later for view in found.views}
        if any(call.views[slot].storage in wanted for slot in model.asts[call.ast].outputs):
            places.add(place)
            read |= {view.storage for view in call.views}
    return places


def save_regions(file: ModelFile, maths: Sequence[Ast], regions: Mapping[Path, Found]) -> None:
    """Saves a case for each region, on the inputs that it really gets."""
    model, storages, saving = file.model, dict[int, Array](), list[Callable[[], None]]()
    feeding, last_use = _feeding(model, list(regions.values())), dict[int, int]()
    for place in feeding:
        last_use |= {view.storage: max(place, last_use.get(view.storage, 0)) for view in model.calls[place].views}
    for found in regions.values():
        last_use |= {view.storage: max(found.places[-1], last_use.get(view.storage, 0)) for view in found.views}
    for place, call in enumerate(model.calls):
        if place in feeding:
            buffers = [_buffer(file, storages, view) for view in call.views]
            for slot, output in evaluate(maths[call.ast], buffers, partial(Drifting, lean=0)).items():
                _store(buffers[slot], output.expected)
        for folder, found in (each for each in regions.items() if each[1].places[-1] == place):
            wiring = found.wiring.model_copy(update={"asts": tuple(maths[model.calls[p].ast] for p in found.places)})
            real = [_buffer(file, storages, view) for view in found.views]
            saving.append(aside(partial(save_case, folder, found.wiring.outline, wiring, real), wiring.elements))
        storages = {storage: data for storage, data in storages.items() if last_use[storage] > place}
    for wait in saving:
        wait()
