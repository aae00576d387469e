"""A kernel's data sets, each with what must come out. They are made once, and workers map them from disk.

Inputs that index, divide or shift keep their real values, and so do boolean ones, and unsigned ones outside `extreme`.
A data set that gives over twice as many NaN, infinite or undefined results as the real one is dropped.
"""

import shutil
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from tinysweep.core.dtypes import BYTES
from tinysweep.core.program import Frozen
from tinysweep.graph.ast import Ast, is_float, numpy_dtype
from tinysweep.graph.bounded import Array, epsilon, largest, magnitude
from tinysweep.graph.evaluate import Output
from tinysweep.graph.forks import aside
from tinysweep.graph.regions import Wiring
from tinysweep.graph.variables import checked_values

REAL, ROUNDED = "real", ", rounded"
# Algebra that a compiler may do, such as x / (1 + x) to 1 - 1 / (1 + x), keeps only absolute accuracy.
FLOOR_ULPS = 2
POOL = 1 << 16  # values, from which a large buffer's are picked at random: that is ten times as fast as a draw
POSITIONAL = ("FLOORDIV", "FLOORMOD", "CDIV", "CMOD", "SHL", "SHR", "POW")


class Case(Frozen):
    ast: Ast
    data_sets: tuple[str, ...]
    maths: Wiring | None = None  # the form that is evaluated; a kernel that is known only as code has none
    rounded: int | None = None  # the buffer that `int8_activations` rounds; each data set then has a twin for that


@dataclass(frozen=True)
class Expected:
    values: Array
    tolerance: Array | None  # None where it must be exact
    written: Array | None  # None where every element is


@dataclass(frozen=True)
class DataSet:
    name: str
    start: dict[int, Array]  # bytes, for each buffer that is read or only partly written
    expected: dict[int, Expected]


def _index_inputs(ast: Ast) -> set[int]:
    """Buffers that choose where or how, not what: other values would leave the kernel's domain."""
    choices = [ast.nodes[place].src[1] for place in ast.find("INDEX")]
    for node in ast.nodes:
        on_integers = bool(node.src) and not is_float(ast.nodes[node.src[0]].dtype)
        if on_integers and node.op in POSITIONAL:
            choices.append(node.src[1])
        elif on_integers and node.op in ("CMPNE", "CMPEQ", "CMPLT") and ast.nodes[node.src[0]].dtype != "bool":
            reached = [{ast.nodes[p].op for p in ast.upstream([s], through_addresses=False)} for s in node.src]
            choices += node.src if any("RANGE" in ops for ops in reached) else ()
    loaded = {ast.slot(place) for place in ast.upstream(choices) if ast.nodes[place].op == "INDEX"}
    return loaded | {len(ast.buffers) - 1} if ast.variable else loaded


def _multiplied_bytes(ast: Ast) -> set[int]:
    """The factors of an integer sum of products. Scalars, such as zero points, are left out."""
    terms = [ast.product(place) for place in ast.find("REDUCE") if not is_float(ast.nodes[place].dtype)]
    reached = ast.upstream((term for term in terms if term is not None), through_addresses=False)
    slots = {ast.slot(place) for place in reached if ast.nodes[place].op == "INDEX"} - _index_inputs(ast)
    return {slot for slot in slots if ast.buffers[slot].dtype in BYTES and ast.buffers[slot].size > 1}


def _extreme(rng: np.random.Generator, like: Array) -> Array:
    """Two products of such bytes overflow the 16 bits in which some instructions add them."""
    limits = np.iinfo(like.dtype)
    return rng.choice(np.array([limits.min, limits.max], like.dtype), like.shape)


def _draw(name: str, rng: np.random.Generator, size: int, dtype: str) -> Array:
    if size > POOL and name != "uniform":
        pool, picked = _draw(name, rng, POOL, dtype), np.empty(size, numpy_dtype(dtype))
        for part in np.split(picked, range(POOL, size, POOL)):
            pool.take(rng.bit_generator.random_raw(POOL // 4).view(np.uint16)[: len(part)], out=part, mode="wrap")
        return picked
    if name == "uniform":
        values = rng.random(size, np.float32)
    elif name == "signs":
        values = rng.integers(0, 2, size, np.int8) * np.float32(2) - 1
    else:
        values = -np.abs(rng.standard_normal(size, np.float32)) - np.float32(2**-6)
    return (values if is_float(dtype) else np.floor(values * (1 if name == "signs" else 8))).astype(numpy_dtype(dtype))


def _variations(maths: Wiring, real: Sequence[Array], rtol: float | None) -> Iterator[tuple[str, list[Array]]]:
    ast = maths.outline
    signed = [s for s in ast.inputs if ast.buffers[s].dtype != "bool" and not ast.buffers[s].dtype.startswith("uint")]
    free = [slot for slot in signed if slot not in maths.gathered(_index_inputs)]
    rng, drawn = np.random.default_rng(0), list(real)
    for name in ["negative", "signs", *(["uniform"] if rtol else [])] if free else []:
        drawn = [_draw(name, rng, *ast.buffers[s]) if s in free else data for s, data in enumerate(real)]
        yield name, drawn
    if maths.variable:  # real data ends at the real value, and drawn data does not
        slot, *ends = maths.variable
        for value in checked_values(maths.asts, *ends):
            yield (
                f"variable={value}",
                [np.full_like(data, value) if s == slot else data for s, data in enumerate(drawn)],
            )
    if multiplied := maths.gathered(_multiplied_bytes):
        yield "extreme", [_extreme(rng, data) if s in multiplied else data for s, data in enumerate(real)]


def _out_of_domain(outputs: dict[int, Output]) -> int:
    finite = (np.isfinite(out.expected) & np.isfinite(out.error) for out in outputs.values())
    return sum(each.size - int(np.count_nonzero(each)) for each in finite)


def tolerance_of(output: Output, dtype: str, rtol: float | None) -> Array:
    if not is_float(dtype):
        return output.error
    kept = epsilon("float64" if dtype == "float64" else "float32")  # the precision that the reference is stored in
    if output.written.all():
        tolerance = output.error + FLOOR_ULPS * kept * largest(output.expected)
    else:
        floor = FLOOR_ULPS * kept * largest(output.expected[output.written])
        tolerance = np.where(output.written, output.error + floor, 0)
    return tolerance if rtol is None else np.minimum(tolerance, rtol * magnitude(output.expected))


def expected_of(output: Output, dtype: str, rtol: float | None = None) -> Expected:
    values, tolerance = output.expected, tolerance_of(output, dtype, rtol)
    if is_float(dtype) and dtype != "float64":
        with np.errstate(over="ignore"):
            values, tolerance = values.astype(np.float32), tolerance.astype(np.float32)
    return Expected(values, tolerance if tolerance.any() else None, None if output.written.all() else output.written)


def save_data_set(
    folder: Path, ast: Ast, buffers: Sequence[Array], outputs: dict[int, Output], rtol: float | None
) -> None:
    folder.mkdir(parents=True)
    in_part = [slot for slot, output in outputs.items() if not output.written.all()]
    for slot in {*ast.inputs, *in_part} if buffers else ():
        np.save(folder / f"start{slot}.npy", buffers[slot].view(np.uint8))
    for slot, output in outputs.items():
        expected = expected_of(output, ast.buffers[slot].dtype, rtol)
        for kind, array in (
            ("expected", expected.values),
            ("tolerance", expected.tolerance),
            ("written", expected.written),
        ):
            if array is not None:
                np.save(folder / f"{kind}{slot}.npy", array)


def save_case(
    folder: Path,
    ast: Ast,
    maths: Wiring,
    real: Sequence[Array],
    outputs: dict[int, Output] | None = None,
    rtol: float | None = None,
    rounded: int | None = None,
) -> None:
    """`maths` is the form of `ast` that is evaluated, and `outputs` is its result on the real inputs, if known."""

    def save(name: str, buffers: Sequence[Array], known: dict[int, Output] | None = None) -> int:
        results = known or maths.evaluate(buffers)
        save_data_set(folder / name, maths.outline, buffers, results, rtol if name == "uniform" else None)
        if rounded is not None:
            save_data_set(folder / (name + ROUNDED), maths.outline, (), maths.evaluate(buffers, rounded), None)
        return _out_of_domain(results)

    varied = {name: aside(partial(save, name, data), maths.elements) for name, data in _variations(maths, real, rtol)}
    # A drawn mask hides about as much as a real one, and chance should not decide whether its data set is kept.
    names, allowed = [REAL], 2 * save(REAL, real, outputs)
    for name, out_of_domain in varied.items():
        if out_of_domain() <= allowed:
            names.append(name)
        else:
            for each in (name, name + ROUNDED):
                shutil.rmtree(folder / each, ignore_errors=True)
    case = Case(ast=ast, data_sets=tuple(names), maths=maths, rounded=rounded)
    (folder / "case.json").write_text(case.model_dump_json())


def load_case(folder: Path) -> Case:
    return Case.model_validate_json((folder / "case.json").read_bytes())


def load_data_set(folder: Path, name: str) -> DataSet:
    def arrays(kind: str) -> dict[int, Array]:
        files = (folder / name).glob(f"{kind}*.npy")
        return {int(file.stem.removeprefix(kind)): np.asarray(np.load(file, mmap_mode="r")) for file in files}

    tolerance, written = arrays("tolerance"), arrays("written")
    expected = {s: Expected(values, tolerance.get(s), written.get(s)) for s, values in arrays("expected").items()}
    return DataSet(name, arrays("start"), expected)
