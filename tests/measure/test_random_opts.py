"""No random Opt list that passes is wrong, by a judge that shares nothing with the verifier: NumPy on fresh data."""

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from harness import CL, CPU, CUDA
from tinysweep.bridge.targets import target_of
from tinysweep.core.candidate import Tiling
from tinysweep.core.opts import Opt
from tinysweep.graph.model import ModelFile
from tinysweep.measure.timing.checked import Conditions
from tinysweep.measure.verify.buffers import load
from tinysweep.measure.workers.builder import Binary
from tinysweep.measure.workers.process import Failure
from tinysweep.pipeline.jobs.device import workers_for

MODEL = "normal(6, 17).sum(1), normal(3, 5).sum(1).max(), normal(6, 7) @ normal(7, 12), normal(12, 3).max(0)"
BY_SHAPE = {
    (6, 17): lambda a: a.reshape(6, 17).sum(1),
    (5, 3): lambda a: a.reshape(3, 5).sum(1).max(keepdims=True),
    (6, 12, 7): lambda a, b: (a.reshape(6, 7) @ b.reshape(7, 12)).ravel(),
    (3, 12): lambda a: a.reshape(12, 3).max(0),
}


def opts_for(device):
    names = ["UPCAST", "UNROLL", "PADTO", "PADTO"] + (["THREAD"] if device == CPU else ["LOCAL", "GROUP"])
    numbers = st.tuples(st.sampled_from([0, 0, 1, 1, 2]), st.sampled_from([0, 2, 2, 3, 4, 8, -2]))
    return st.lists(st.builds(Opt, st.sampled_from(names), numbers), min_size=1, max_size=3).map(tuple)


@pytest.mark.parametrize("device", [CPU, CL, CUDA])
def test_no_ok_row_is_wrong(lab, device):
    kernels = lab.configure(devices=[device]).workload(MODEL).schedule().kernels
    config, seen = lab.jobs.settings, []
    launcher, rng = target_of(config.device_defs[device]).launcher(), np.random.default_rng(1)

    def independent_check(kernel, built):
        sizes = [size // 4 for size in sizes_of[kernel.index]]
        inputs = [(rng.standard_normal(size) - 1).astype(np.float32) for size in sizes[1:]]
        buffers = [launcher.allocate(4 * size) for size in sizes]
        for memory, data in zip(buffers, [np.full(sizes[0], np.nan, np.float32), *inputs], strict=True):
            launcher.write(memory, data.view(np.uint8))
        launcher.batch(load(launcher, built.program, built.binary).calls(buffers)).time()
        got = launcher.read(buffers[0]).view(np.float32)
        np.testing.assert_allclose(got, BY_SHAPE[kernel.shape](*inputs), rtol=1e-4, atol=1e-4)

    model = ModelFile(lab.paths.model(device, "w")).model
    sizes_of = [[view.buffer.bytes for view in call.views] for call in model.calls]
    with workers_for(lab.jobs.inputs()[0], config.timing, 8000) as workers:

        @settings(max_examples=40 if device == "cl" else 200)
        @example(kernels[1], (Opt("PADTO", (0, 4)),))  # it pads a maximum with zeros
        @given(st.sampled_from(kernels), opts_for(device))
        def check(kernel, opts):
            case = lab.paths.cases(device, "w") / str(kernel.index)
            [built] = workers.build([(case, Tiling(opts), frozenset())])
            if isinstance(built, Binary):
                try:
                    seen.append(workers.runner.call("measure", case, "", built, Conditions("warm")).status)
                except Failure as failure:  # a sweep makes a row of it
                    seen.append(failure.status)
                if seen[-1] == "ok":
                    independent_check(kernel, built)

        check()
    assert seen.count("ok") >= 5
    assert "wrong" in seen, "the lists never reached a miscompile, so this test proved nothing"
