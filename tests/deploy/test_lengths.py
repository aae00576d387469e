"""An ONNX model with a range of lengths: tuned once, and right at each, loaded and in C."""

import shutil

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import numpy_helper

import tinysweep
from deploy.test_export import make, run
from harness import CPU, CUDA, Lab
from tinysweep.config.workloads import OnnxDef
from tinysweep.core.errors import UserError
from tinysweep.core.plan import Plan
from tinysweep.graph.onnx_inputs import given_inputs
from tinysweep.workloads.padding import proved_stretch

# The scale comes from a shape, as PyTorch exports it, so each stretch has a constant of its own.
ENCODER = """
<ir_version: 9, opset_import: ["" : 17]>
encoder (int64[2, sequence] ids, int64[2, sequence] mask) => (float[2, sequence, 16] states, float[2, 16] pooled)
<int64[1] one = {1}, int64[1] two = {2}, int64[1] three = {3}, float unit = {1}, float low = {-10000}> {
  rows = Gather(table, ids)
  x = MatMul(rows, weight)
  shape = Shape(x)
  size = Slice(shape, two, three)
  real = Cast<to = 1>(size)
  scale = Sqrt(real)
  keys = Transpose<perm = [0, 2, 1]>(x)
  products = MatMul(x, keys)
  scores = Div(products, scale)
  seen = Cast<to = 1>(mask)
  hidden = Sub(unit, seen)
  lowered = Mul(hidden, low)
  bias = Unsqueeze(lowered, one)
  masked = Add(scores, bias)
  shares = Softmax(masked)
  states = MatMul(shares, x)
  kept = Unsqueeze(seen, two)
  counted = Mul(states, kept)
  pooled = ReduceSum<keepdims = 0>(counted, one)
}
"""


def save_encoder(path, *changes):
    text, rng = ENCODER, np.random.default_rng(0)
    for old, new in changes:
        text = text.replace(old, new)
    model = onnx.parser.parse_model(text)
    for name, rows in (("table", 30), ("weight", 16)):
        model.graph.initializer.append(numpy_helper.from_array(rng.standard_normal((rows, 16), np.float32) / 2, name))
    onnx.save(model, path)
    return path


def drawn(length):
    rng = np.random.default_rng(length)
    mask = (rng.random((2, length)) < 0.8) | (np.arange(length) == 0)
    return {"ids": rng.integers(0, 30, (2, length)), "mask": mask.astype(np.int64)}


def assert_right(got, session, given):
    for array, wanted in zip(got, session.run(None, given), strict=True):
        np.testing.assert_allclose(array, wanted, atol=1e-4, strict=True)


@pytest.mark.parametrize("device", [CPU, CUDA])
def test_one_run_serves_every_length(tmp_path, device):
    lab, path = Lab(tmp_path).configure(devices=[device], strategies=["library"]), save_encoder(tmp_path / "e.onnx")
    session = onnxruntime.InferenceSession(path)
    assert "tinysweep.load(" in lab.run(path, "--shape", "sequence=2..24", "--budget", "0.001", "all", "export")
    assert [row["workload"] for row in lab.table("summary")] == ["e", "e.16"]
    written = lab.paths.timing(device, "e").stat().st_mtime_ns
    lab.run(path, "--shape", "sequence=2..24", "--budget", "0.001", "winners")
    assert lab.paths.timing(device, "e").stat().st_mtime_ns == written
    shutil.rmtree(lab.paths.work)
    folder = shutil.move(lab.paths.program(device, "e"), tmp_path / "export")
    assert Plan.load(folder / "plan.json").words
    for model in map(tinysweep.load, (lab.paths.out, folder)):
        for length in (24, 16, *np.random.default_rng(0).permutation(model.lengths).tolist()):
            assert_right(model(**drawn(length)).values(), session, drawn(length))
    for given, cause in [
        (drawn(25), r"\[2, 25\], and was tuned for \[2, 2..24\]"),
        (drawn(1), r"\[2, 1\], and was tuned for \[2, 2..24\]"),
        (drawn(5) | {"mask": drawn(6)["mask"]}, r"'mask' has the shape \[2, 6\]"),
    ]:
        with pytest.raises(UserError, match=cause):
            model(**given)

    assert make(folder, "CFLAGS=-O1 -Wall") == ""
    assert "right" in run("./example", "--check", cwd=folder)
    for length, status in ((7, 0), (19, 0), (1, 1), (25, 1)):
        for name, values in drawn(length).items():
            values.tofile(folder / name)
        said = run("./example", "ids", "mask", "states", "pooled", cwd=folder, status=status)
        assert ("outside the range" in said) == bool(status)
        if not status:
            states, pooled = (np.fromfile(folder / name, np.float32) for name in ("states", "pooled"))
            assert_right([states.reshape(2, -1, 16), pooled.reshape(2, 16)], session, drawn(length))


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (("Add(scores, bias)", "Identity(scores)"), "'states' changes"),
        (
            ("ReduceSum<keepdims = 0>(counted, one)", "ReduceMean<keepdims = 0, axes = [1]>(counted)"),
            "'pooled' changes",
        ),
        (("ReduceSum<keepdims = 0>(counted, one)", "Flatten(counted)"), r"'pooled' has the shapes \[2, "),
    ],
)
def test_a_model_that_padding_changes_is_refused(tmp_path, change, cause):
    path = save_encoder(tmp_path / "e.onnx", change, ("float[2, 16] pooled", "float[2, ?] pooled"))
    definition = OnnxDef(kind="onnx", path=path, shapes={"sequence": "1..8"})
    with pytest.raises(UserError, match=cause):
        proved_stretch(definition, drawn(8), {"ids": 1, "mask": 1}, ["states", "pooled"])


@pytest.mark.parametrize(
    ("fields", "ends"),
    [
        ({"shapes": {"sequence": "1..512"}}, [512, 256, 128, 64, 32, 16]),
        ({"shapes": {"sequence": " 32 .. 130"}}, [130, 64]),
        ({"shapes": {"sequence": "1..512"}, "lengths": "100,16,512"}, [512, 100, 16]),
    ],
)
def test_stretches_cover_the_range(tmp_path, fields, ends):
    definition = OnnxDef(kind="onnx", path=save_encoder(tmp_path / "e.onnx"), **fields)
    assert [most for _, most in definition.stretches] == ends
    covered = [length for least, most in definition.stretches[::-1] for length in range(least, most + 1)]
    assert covered == list(range(definition.ranged[1], ends[0] + 1))


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"shapes": {"sequence": "9..3"}}, "ends should rise"),
        ({"shapes": {"sequence": "0..3"}}, "greater than 0"),
        ({"shapes": {"ids": "2x1..8"}}, "by its own name"),
        ({"shapes": {"sequence": "1..8", "batch": "1..2"}}, "one dimension may have a range"),
        ({"shapes": {"sequence": "1..8"}, "lengths": 20}, "should lie inside it"),
        ({"shapes": {"sequence": 8}, "lengths": 4}, "needs a range"),
        ({"shapes": {"sequnce": "1..8"}}, "'sequnce' is not one.*sequence"),
    ],
)
def test_a_bad_range_is_named(tmp_path, fields, cause):
    with pytest.raises((ValueError, UserError), match=cause):
        given_inputs(OnnxDef(kind="onnx", path=save_encoder(tmp_path / "e.onnx"), **fields), {})
