"""Workloads, recorded and played on new inputs. tests/backend/test_images.py has the recording of images."""

from dataclasses import replace

import numpy as np
import pytest
import yaml

from tinysweep import thneed
from tinysweep.core.errors import UserError
from tinysweep.core.records import KernelTiming, Timing
from tinysweep.thneed import Player, Recording

MODEL = """
inputs = {}
def build():
    x = inputs["x"] = normal(8)
    total = given(np.zeros(8))
    total.assign(total + x * given(np.arange(8)))
    return total, (total > 0).cast(dtypes.int32)
"""
MINE = """#define OWN
__kernel void k(__global int *out, __global float *total) { out[get_global_id(0)] = total[get_global_id(0)] > 0; }
"""


@pytest.mark.needs("cl")
def test_a_recording_has_the_winners_the_weights_and_the_state_and_takes_new_inputs(lab):
    sizes = {"global_size": [2], "local_size": [4], "only": {"kernels": [1]}}
    lab.configure(devices=["cl"]).workload(MODEL)
    [mine] = (
        lab.strategy("mine", kind="source", path=lab.write("k.cl", MINE), entry="k", **sizes).sweep()["mine"].finalists
    )
    won = KernelTiming(kernel=1, entries=(mine,), winner=0, relaxed_winner=0)
    Timing(device="cl", workload="w", kernels=(won,)).save(lab.paths.timing("cl", "w"))
    notes = thneed.save("w", lab.folder / "w.thneed", configfiles=[lab.write("c.yaml", yaml.safe_dump(lab.config))])
    assert "1 winners, 1 defaults" in notes[0]

    recording = Recording.load(lab.folder / "w.thneed")
    header = recording.header
    assert set(recording.binaries) == set(header.programs)
    assert "#define OWN" in header.programs[header.kernels[1].name]
    assert [port.buffer_id in recording.data for port in header.inputs] == [False]
    x = np.linspace(-4, 3, 8, dtype=np.float32)
    for playable in (recording, replace(recording, binaries={})):
        player = Player(playable)
        player.play({"x": x})
        total, positive = player.play({"x": x}).outputs
        assert np.array_equal(total, 2 * x * np.arange(8))
        assert positive.dtype == np.int32
        assert np.array_equal(positive, total > 0)


def test_only_an_opencl_device_can_be_recorded(tmp_path):
    with pytest.raises(UserError, match="'cpu' is not an OpenCL device"):
        thneed.save("fastvit_stage1", tmp_path / "f.thneed", "cpu")
