import os
import sys

import ml_dtypes
import numpy as np
import onnx
import pytest

from harness import use_tinygrad_here
from onnx_models import rng, write_onnx
from tinysweep.config.files import load_settings
from tinysweep.config.model_files import external_data, model_workload
from tinysweep.config.workloads import OnnxDef
from tinysweep.core.errors import UserError
from tinysweep.graph.model import ModelFile
from tinysweep.workloads.onnx import build

LOOK_UP = """(int64[batch, tokens] ids, float[batch, tokens, 1] scale) => (float[batch, tokens, 8] y) {
    rows = Gather(table, ids)
    y = Mul(rows, scale)
}"""
TABLE = {"table": rng.standard_normal((5, 8), np.float32)}


@pytest.fixture(autouse=True)
def _tinygrad():
    use_tinygrad_here()


def built(path, **fields):
    return build(OnnxDef(kind="onnx", path=path, **fields))


def agrees(model):
    pairs = zip(model.outputs, model.reference(), strict=True)
    return all(np.allclose(output.numpy(), expected, atol=1e-5) for output, expected in pairs)


def use(lab, path, **fields):
    return lab.configure(workloads=["net"], workload_defs={"net": {"kind": "onnx", "path": path, **fields}})


def test_a_model_is_verified_and_timed_against_onnx_runtime_on_its_own_file(lab):
    use(lab, write_onnx(lab.folder / "net.onnx", domains=["com.example.unused"], external=True))
    assert {row.status for row in lab.sweep()["default"].measurements} == {"ok"}
    timing = lab.time()
    assert timing.tuned.error < 1e-5
    assert (timing.peer.config, timing.peer.status) == ("ONNX Runtime", "ok")
    assert timing.peer.time_us > 0


def test_a_quantised_model_is_verified_kernel_by_kernel(lab):
    graph = """(float[1, 4, 6, 6] x) => (float[1, 4, 4, 4] y, int64[4] size) {
        q = QuantizeLinear(x, scale, zero)
        c = QLinearConv(q, scale, zero, w, scale, zero, wide, zero)
        a = com.microsoft.QLinearAdd(c, wide, zero, c, wide, zero, wide, zero)
        y = DequantizeLinear(a, wide, zero)
        size = Shape(y)
    }"""
    weights = {"scale": np.float32(0.02), "wide": np.float32(0.3), "zero": np.uint8(128)}
    weights["w"] = rng.integers(0, 256, (4, 4, 3, 3), np.uint8)
    use(lab, write_onnx(lab.folder / "net.onnx", graph, weights, ["com.microsoft"]))
    assert {row.status for row in lab.sweep()["default"].measurements} == {"ok"}
    assert ModelFile(lab.paths.model("cpu", "net")).outside(0).shape == (1, 4, 4, 4)


@pytest.mark.parametrize("shapes", [{"ids": [2, 3]}, {"batch": 2, "tokens": 3}, {"scale": "2x3x1"}])
def test_one_input_or_each_dimension_sizes_every_input(tmp_path, shapes):
    model = built(write_onnx(tmp_path / "net.onnx", LOOK_UP, TABLE), shapes=shapes)
    assert model.onnx_inputs["scale"].shape == (2, 3, 1)
    assert agrees(model)


def test_real_inputs_give_their_values_and_their_shapes(tmp_path):
    np.savez(tmp_path / "real.npz", ids=np.array([[4, 2]], np.int32))
    model = built(write_onnx(tmp_path / "net.onnx", LOOK_UP, TABLE), inputs=tmp_path / "real.npz")
    assert model.onnx_inputs["ids"].tolist() == [[4, 2]]
    assert agrees(model)


def test_unnamed_dimensions_and_scalar_inputs_work(tmp_path):
    path = write_onnx(tmp_path / "net.onnx", "(float[?, 3] x, float s) => (float[?, 3] y) { y = Mul(x, s) }", {})
    assert agrees(built(path, shapes={"x": [5, 3]}))


def test_a_model_is_never_opened_for_writing(tmp_path):
    path, opened = write_onnx(tmp_path / "net.onnx", external=True), set()

    def watch(event, arguments):
        if event == "open" and str(arguments[0]).startswith(str(tmp_path)):
            opened.add((os.path.basename(arguments[0]), arguments[2] & os.O_ACCMODE))

    sys.addaudithook(watch)
    assert agrees(built(path))
    assert opened == {("net.onnx", os.O_RDONLY), ("weights.bin", os.O_RDONLY)}


def test_indices_cover_their_smallest_table_and_no_mask_hides_a_whole_row(tmp_path):
    graph = """(int64[64, 2] ids, int32[64, 2] kinds, int64[64, 2] mask, int64[64, 2] shifted) => (float[64, 2] y) {
        flat = Cast <to = 6> (ids)
        a = Gather(large, ids)
        b = Gather(small, flat)
        c = Gather(three, kinds)
        moved = Add(shifted, one)
        d = Gather(three, moved)
        e = Gather(large, shifted)
        seen = Cast <to = 1> (mask)
        count = ReduceSum(seen, one)
        total = Sum(a, b, c, d, e)
        y = Div(total, count)
    }"""
    tables = {name: rng.standard_normal(n, np.float32) for name, n in (("large", 99), ("small", 9), ("three", 3))}
    model = built(write_onnx(tmp_path / "net.onnx", graph, {**tables, "one": [1]}))
    drawn = {name: set(values.ravel()) for name, values in model.onnx_inputs.items()}
    assert drawn == {"ids": set(range(9)), "kinds": {0, 1, 2}, "mask": {0, 1}, "shifted": {0, 1}}
    assert model.onnx_inputs["mask"].any(axis=1).all()
    assert agrees(model)


def test_a_bfloat16_input_is_drawn_checked_and_timed(lab):
    graph = (
        "(bfloat16[4, 8] x) => (bfloat16[4, 8] y) { w = Cast <to = 1> (x) \n s = Softmax(w) \n y = Cast <to = 16> (s) }"
    )
    path = write_onnx(lab.folder / "net.onnx", graph, {})
    assert built(path).onnx_inputs["x"].dtype == ml_dtypes.bfloat16
    assert {row.status for row in use(lab, path).sweep()["default"].measurements} == {"ok"}
    timing = lab.time()
    assert (timing.tuned.status, timing.peer.config, timing.peer.status) == ("ok", "ONNX Runtime", "ok")


@pytest.mark.parametrize("seed", ["", "<seed = 1>"])
def test_dropout_in_training_mode_is_not_held_to_another_runtimes_mask(lab, seed):
    graph = f"(float[8, 8] x) => (float[8, 8] y) {{ y = Dropout {seed} (x, ratio, training) }}"
    use(lab, write_onnx(lab.folder / "net.onnx", graph, {"ratio": np.float32(0.5), "training": True}))
    assert {row.status for row in lab.sweep()["default"].measurements} == {"ok"}
    timing = lab.time()
    assert (timing.tuned.status, timing.peer) == ("ok", None)


@pytest.mark.parametrize("data_is_linked", [True, False])
def test_external_data_is_found_beside_a_link_or_beside_its_target(tmp_path, data_is_linked):
    blobs, snapshot = tmp_path / "blobs", tmp_path / "snapshot"
    blobs.mkdir(), snapshot.mkdir()
    (snapshot / "model.onnx").symlink_to(write_onnx(blobs / "1a2b", external=True))
    if data_is_linked:
        (snapshot / "weights.bin").symlink_to((blobs / "weights.bin").rename(blobs / "3c4d"))
    definition = OnnxDef(**model_workload(str(snapshot / "model.onnx"))[1])
    assert [file.is_file() for file in definition.user_files] == [True, True]
    assert agrees(build(definition))


def test_only_tensors_name_external_data(tmp_path):
    model = onnx.load(path := write_onnx(tmp_path / "net.onnx"))
    decoy = onnx.TensorProto(external_data=[{"key": "location", "value": "other.bin"}])
    model.graph.initializer.append(
        onnx.helper.make_tensor("bytes", 2, [decoy.ByteSize()], decoy.SerializeToString(), True)
    )
    onnx.save(model, path)
    assert external_data(tmp_path / "net.onnx") == []


def test_a_model_that_onnx_runtime_refuses_goes_without_its_reference(tmp_path, capsys):
    assert built(write_onnx(tmp_path / "net.onnx", ir_version=99)).reference() == []
    assert "ONNX Runtime cannot run it" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({}, r"'ids' has the shape \[batch, tokens\].*shapes: {ids: \[1, 1\]}"),
        ({"shapes": {"idz": [1, 2]}}, "did you mean 'ids'"),
        ({"shapes": {"scale": [1, 2, 3]}}, "does not fit"),
        ({"shapes": {"ids": [2, 3], "batch": 4}}, "'batch' is given as both 4 and 2"),
        ({"shapes": {"batch": [1, 2]}}, "takes one number"),
        ({"inputs": {"id": [[1]]}}, "did you mean 'ids'"),
        ({"inputs": {"ids": [[0.5]]}}, "not int64"),
        ({"inputs": {"ids": [[1]]}, "shapes": {"ids": [1, 2]}}, "`inputs` has it as"),
    ],
)
def test_a_missing_or_wrong_shape_or_input_is_named(tmp_path, fields, message):
    if "inputs" in fields:
        np.savez(tmp_path / "real.npz", **fields["inputs"])
        fields = {**fields, "inputs": tmp_path / "real.npz"}
    with pytest.raises(UserError, match=message):
        built(write_onnx(tmp_path / "net.onnx", LOOK_UP, TABLE), **fields)


def test_every_unsupported_operator_is_named(tmp_path):
    graph = "(float[2, 2] x) => (float y) { r = com.example.Relu(x) \n y = Det(r) }"
    with pytest.raises(UserError, match=r"does not support: Det, com\.example\.Relu$"):
        built(write_onnx(tmp_path / "net.onnx", graph, {}, ["com.example"]))


def test_an_operator_that_fails_is_named(tmp_path):
    path = write_onnx(tmp_path / "net.onnx", "(float[2, 3] x) => (float[2, 3] y) { y = MatMul(x, x) }", {})
    with pytest.raises(UserError, match="the MatMul that makes 'y'"):
        built(path)


@pytest.mark.parametrize(
    ("name", "size", "message"), [("net.onnx", 0, "damaged"), ("net.onnx", 90, "damaged"), ("weights.bin", 90, "short")]
)
def test_a_file_that_was_cut_short_is_named(tmp_path, name, size, message):
    path = write_onnx(tmp_path / "net.onnx", external=True)
    os.truncate(tmp_path / name, size)
    with pytest.raises(UserError, match=f"{name} is.* {message}"):
        built(path)


def test_external_data_must_exist_and_an_edit_to_it_reruns_the_workload(lab):
    definition = OnnxDef(kind="onnx", path=write_onnx(lab.folder / "net.onnx", external=True))
    assert definition.user_files == (lab.folder / "net.onnx", lab.folder / "weights.bin")
    (lab.folder / "weights.bin").unlink()
    with pytest.raises(UserError, match=r"weights\.bin, and there is no such file"):
        load_settings([], use(lab, str(definition.path)).config)
