"""Runs the `onnx` package's node and model cases through building and `load_onnx`.

Each must be right, or be refused with the name of an operator. It fails if any is neither.

    python scripts/benchmarks/onnx_suite.py [PATTERN]
"""

import io
import re
import sys
import tempfile
import warnings
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import redirect_stderr
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import onnx
from onnx.backend.test.loader import DATA_DIR, load_model_tests
from tinygrad import Context

from tinysweep import UserError, load_onnx
from tinysweep.bridge.patches import compiling
from tinysweep.bridge.tracing import schedule
from tinysweep.bridge.uops import dtype_name
from tinysweep.config.workloads import OnnxDef
from tinysweep.graph.evaluate import evaluate
from tinysweep.workloads.onnx import build

# The cases ask for a thousandth of each value, which is under a unit in the last place of these types.
COARSE = {"float16": 2e-3, "bfloat16": 2e-2}
NEAR_ZERO = 1e-6  # of the largest value, for sums that cancel
# These may miss by one rounding a term, and are counted apart: a value exactly between two steps, or log(1 + tiny).
ROUNDED = re.compile(r"test_(dynamic)?quantizelinear(_expanded)?|test_sce_small_loss_.*")


class Case(NamedTuple):
    name: str
    model: onnx.ModelProto
    inputs: Sequence[Any]
    outputs: Sequence[Any]
    rtol: float
    atol: float
    roundings: int = 0


def stored(folder: Path, pattern: str) -> list[Any]:
    return [onnx.load_tensor(file) for file in sorted(folder.glob(pattern))]


def cases() -> Iterator[Case]:
    for case in (*load_model_tests(kind="node"), *load_model_tests(kind="simple")):
        if case.model and case.data_sets:
            yield Case(case.name, case.model, *case.data_sets[0], case.rtol, case.atol)
        elif case.model_dir:
            model, data = onnx.load(Path(case.model_dir, "model.onnx")), Path(case.model_dir, "test_data_set_0")
            is_plain = all(value.type.HasField("tensor_type") for value in model.graph.output)
            outputs = stored(data, "output_*") if is_plain else []
            yield Case(case.name, model, stored(data, "input_*"), outputs, case.rtol, case.atol)
    for case in load_model_tests(kind="real"):
        folder, name = Path(DATA_DIR, "light"), f"light_{case.model_name}"
        ramp = np.linspace(0, 1, 3 * 224 * 224, endpoint=False, dtype=np.float32).reshape(1, 3, 224, 224)
        yield Case(name, onnx.load(folder / f"{name}.onnx"), [ramp], stored(folder, f"{name}_*"), case.rtol, case.atol)


def plain(value: Any) -> Any:
    return onnx.numpy_helper.to_array(value) if isinstance(value, onnx.TensorProto) else value


def compare(found: Any, expected: Any, case: Case) -> None:
    expected = np.asarray(expected)
    found = np.asarray(found).reshape(expected.shape)
    if expected.dtype.kind in "biu":
        if case.roundings:
            np.testing.assert_allclose(found.astype(int), expected, rtol=0, atol=case.roundings)
        else:
            np.testing.assert_array_equal(found, expected)
        return
    coarse, wide = COARSE.get(expected.dtype.name, 0), expected.astype(np.float64)
    atol = case.atol + max(coarse, NEAR_ZERO) * abs(wide[np.isfinite(wide)]).max(initial=0)
    atol += case.roundings and case.roundings * np.finfo(expected.dtype).eps
    np.testing.assert_allclose(found.astype(np.float64), wide, max(case.rtol, coarse), atol)


def through_load_onnx(case: Case, path: Path) -> None:
    runner = load_onnx(path)
    outputs = runner(dict(zip(runner.graph_inputs, map(plain, case.inputs), strict=False)))
    for output, expected in zip(outputs.values(), map(plain, case.outputs), strict=True):
        is_sequence = isinstance(expected, list)
        for found, wanted in zip(output, expected, strict=True) if is_sequence else [(output, np.asarray(expected))]:
            np.testing.assert_equal((found.shape, dtype_name(found.dtype)), (wanted.shape, wanted.dtype.name))
            compare(found.numpy(), wanted, case)


def through_building(case: Case, path: Path) -> None:
    """The kernels that a sweep would be given, evaluated in NumPy as it evaluates them."""
    weights = {tensor.name for tensor in case.model.graph.initializer}
    names = [value.name for value in case.model.graph.input if value.name not in weights]
    given = {name: plain(value) for name, value in zip(names, case.inputs, strict=False)}
    arrays: dict[str, Any] = {name: v for name, v in given.items() if isinstance(v, np.ndarray | np.generic)}
    np.savez(
        real := path.with_suffix(".npz"), **{n: v.astype("f") if v.dtype.kind == "V" else v for n, v in arrays.items()}
    )
    with Context(NO_MEMORY_PLANNER=1):
        built = build(OnnxDef(kind="onnx", path=path, inputs=real))
        trace, outputs = schedule(built.outputs)
    model, start = trace.model(list(outputs.values()), built.inputs), dict(trace.arrays())
    storages = [np.array(start.get(f"storage/{n}", np.zeros(size, np.uint8))) for n, size in enumerate(model.storages)]
    for call in model.calls:
        buffers = [view.of(storages[view.storage]) for view in call.views]
        for slot, output in evaluate(model.asts[call.ast], buffers).items():
            buffers[slot][:] = output.expected
    for place, view in zip(outputs, model.outputs, strict=True):
        compare(view.of(storages[view.storage]), plain(case.outputs[place]), case)


def verdict(case: Case, path: Path, route: Any) -> tuple[str, str]:
    try:
        with redirect_stderr(io.StringIO()):
            route(case, path)
    except UserError as error:
        operators = set(re.findall(r'op_type: "(\w+)"', str(case.model.graph)))
        return "refused" if operators & set(re.findall(r"\w+", str(error))) else "refused without a name", str(error)
    except AssertionError as error:
        may_round = ROUNDED.fullmatch(case.name) and not case.roundings
        terms = case.inputs[1].size if may_round and "_sum" in case.name else 1
        is_close = may_round and verdict(case._replace(roundings=terms), path, route)[0] == "right"
        return "rounded" if is_close else "wrong", str(error)
    except Exception as error:
        return "crashed", repr(error)
    return "right", ""


def main(pattern: str = "") -> int:
    warnings.simplefilter("ignore")
    counts = {through_load_onnx: Counter[str](), through_building: Counter[str]()}
    with tempfile.TemporaryDirectory() as folder, compiling(), Context(DEV="CPU"):
        for case in (case for case in cases() if re.search(pattern, case.name)):
            onnx.save(case.model, path := Path(folder, "model.onnx"))
            for route, counted in counts.items():
                word, detail = verdict(case, path, route)
                counted[word] += 1
                print(word, route.__name__, case.name, " ".join(detail.split())[:300], sep="\t", flush=True)
    for route, counted in counts.items():
        print(f"onnx {onnx.__version__}, {route.__name__}: {dict(counted)}")
    return any(set(counted) - {"right", "rounded", "refused"} for counted in counts.values())


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
