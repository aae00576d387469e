import pickle
from pathlib import Path

import numpy as np
import pytest
from tinygrad import Context, Tensor, TinyJit, Variable, nn

import tinysweep
from harness import CPU, CUDA, use_tinygrad_here
from tinysweep.config.devices import DeviceDef
from tinysweep.config.workloads import JitDef
from tinysweep.core.errors import UserError
from tinysweep.graph.model import ModelFile
from tinysweep.measure.verify.outputs import ModelOutputs
from tinysweep.measure.verify.walk import walk
from tinysweep.workloads.jit import convert

SAMPLE = Path(__file__).with_name("capture_version_1.zip")  # of (x @ w).relu(), with arange(6) as 2×3 and 3×2
rng = np.random.default_rng(0)
pytestmark = pytest.mark.needs("cpu")  # they run tinygrad's own CPU device, which needs a C compiler


@pytest.fixture(autouse=True)
def _tinygrad():
    use_tinygrad_here()


def normal(*shape):
    return Tensor(rng.standard_normal(shape, np.float32)).realize()


def use(lab, path):
    return lab.configure(workloads=["step"], workload_defs={"step": {"kind": "jit", "path": str(path)}})


def walked(capture, folder):
    """Raises where the recorded kernels, run in NumPy, do not give the recorded outputs."""
    capture.save(folder / "step.pkl")
    file = ModelFile(folder / "step.pkl")
    walk(file, list(file.model.asts), {}, folder, None)
    return [each.values for each in ModelOutputs.load(folder).expected]


def pickled(path, function, *inputs):
    step = TinyJit(function)
    with Context(NO_MEMORY_PLANNER=0):
        step(*inputs), step(*inputs)
    path.write_bytes(pickle.dumps(step))
    return path


@pytest.mark.parametrize("device", [CPU, CUDA])
def test_a_capture_from_the_cpu_is_tuned_on_any_device_and_repeats_are_tuned_once(lab, device):
    weight = normal(16, 16)
    step = TinyJit(lambda x: ((x @ weight).relu().realize() @ weight).relu())
    tinysweep.capture(step, normal(8, 16)).save(lab.folder / "step.pkl")
    use(lab, lab.folder / "step.pkl").configure(devices=[device]).strategy("mine", kind="opts", configs={"none": []})
    assert [row.status for row in lab.sweep()["mine"].measurements] == ["ok"]
    assert [kernel.same_as for kernel in lab.scheduled.kernels] == [0, 0]


def test_capturing_leaves_a_tinyjit_as_it_was(tmp_path):
    class Net:
        @TinyJit
        def step(self, x):
            return x * 2

    net = Net()
    for _ in range(3):
        x = normal(4)
        assert np.array_equal(walked(tinysweep.capture(net.step, x=x), tmp_path)[0], x.numpy() * 2)
        assert np.array_equal(net.step(x=x).numpy(), x.numpy() * 2)


def test_making_weights_is_not_recorded_and_copies_are_not_kernels(tmp_path):
    weight = Tensor(np.ones(4, np.float32)).cumsum(0).contiguous()
    capture = tinysweep.capture(lambda x: x.to("CPU") * weight, Tensor(np.ones(4, np.float32), device="NPY"))
    assert len(capture.model.calls) == 1
    assert walked(capture, tmp_path)[0].tolist() == [1, 2, 3, 4]


def test_a_step_that_returns_nothing_is_recorded_from_the_state_that_it_met(tmp_path):
    state = Tensor([1.0, 2.0]).realize()

    def step():
        state.assign(state * 3).realize()

    assert walked(tinysweep.capture(step), tmp_path)[0].tolist() == state.tolist() == [9, 18]


def test_a_training_step_is_recorded(tmp_path):
    weight = normal(4, 2)
    optimiser = nn.optim.SGD([weight], lr=0.1, momentum=0.9)

    def step(x):
        optimiser.zero_grad()
        loss = (x @ weight).square().mean().backward()
        return loss.realize(*optimiser.schedule_step())

    with Context(TRAINING=1):
        assert len(walked(tinysweep.capture(step, normal(3, 4)), tmp_path)) == 1


def test_symbolic_sizes_are_recorded_with_their_values(tmp_path):
    capture = tinysweep.capture(lambda x, n: x[:n].sum(), Tensor([1.0, 2, 3, 4]), Variable("n", 1, 4).bind(3))
    assert walked(capture, tmp_path)[0].tolist() == [6]


def test_a_function_without_kernels_is_refused():
    with pytest.raises(UserError, match="ran no kernels"):
        tinysweep.capture(lambda x: x, normal(2))


def test_a_stored_capture_still_loads_and_has_todays_key(tmp_path):
    file, values = ModelFile(SAMPLE), np.arange(6, dtype=np.float32)
    walk(file, list(file.model.asts), {}, tmp_path, None)
    assert ModelOutputs.load(tmp_path).expected[0].values.tolist() == [10, 13, 28, 40]
    today = tinysweep.capture(lambda x, w: (x @ w).relu(), Tensor(values.reshape(2, 3)), Tensor(values.reshape(3, 2)))
    assert today.model.asts[0].key == file.model.asts[0].key


def test_a_pickled_tinyjit_is_checked_and_timed_but_not_tuned(lab):
    weight, cache = normal(16, 16), normal(4, 16)

    def step(x):
        hidden = (x.to("CPU") @ weight).relu().contiguous()
        cache[1:2].assign(hidden.sum(0, keepdim=True)).realize()
        return (cache @ weight).contiguous().sum(1)

    path = pickled(lab.folder / "step.pkl", step, Tensor(np.ones((8, 16), np.float32), device="NPY").realize())
    sweeps = use(lab, path).strategy("mine", kind="opts", configs={"none": []}).sweep()
    assert list(sweeps) == ["default"]
    assert [row.status for row in sweeps["default"].measurements] == ["ok"] * 4
    assert "tinysweep.capture" in sweeps["default"].notes[0]
    assert lab.time().tuned.error < 1e-6


def test_a_pickle_whose_source_is_not_its_binary_is_wrong(lab):
    path = pickled(lab.folder / "step.pkl", lambda x: x * 1234.5, normal(4))
    path.write_bytes(path.read_bytes().replace(b"1234.5f", b"1334.5f"))
    assert [row.status for row in use(lab, path).sweep()["default"].measurements] == ["wrong"]


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (lambda: b"", "neither a capture nor a pickle"),
        (lambda: pickle.dumps({}), "holds a dict, not a TinyJit"),
        (lambda: SAMPLE.read_bytes()[:-40], "is damaged"),
        (lambda: SAMPLE.read_bytes().replace(np.float32(5).tobytes(), np.float32(6).tobytes()), "is damaged"),
    ],
)
def test_a_file_that_is_no_jit_is_refused(tmp_path, data, message):
    (tmp_path / "step.pkl").write_bytes(data())
    with pytest.raises(UserError, match=message):
        convert(JitDef(kind="jit", path=tmp_path / "step.pkl"), DeviceDef(target="CPU"), tmp_path / "model.zip")
    assert not (tmp_path / "model.zip").exists()


def test_a_pickle_with_symbolic_sizes_is_told_to_capture(tmp_path):
    path = pickled(tmp_path / "step.pkl", lambda x, n: x[:n].sum(), normal(4), Variable("n", 1, 4).bind(3))
    with pytest.raises(UserError, match=r"symbolic sizes.*tinysweep\.capture"):
        convert(JitDef(kind="jit", path=path), DeviceDef(target="CPU"), tmp_path / "model.zip")
