"""Workloads, recorded and played on new inputs. tests/backend/test_images.py has the recording of images."""

from dataclasses import replace

import numpy as np
import pytest
import yaml

from analysis.factories import timed
from tinysweep import thneed
from tinysweep.core.errors import UserError
from tinysweep.core.paths import Paths
from tinysweep.core.program import Launch, Program
from tinysweep.core.records import Entry, Kernel, KernelTiming, Region, Schedule, Timing
from tinysweep.pipeline.recording import _winners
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
    won = KernelTiming(kernel=1, entries=(mine,), winner=0, relaxed_winner=0, unfrozen_winner=0)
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


def test_a_recording_takes_no_winner_that_is_fused_or_has_a_set_up(tmp_path):
    launches, names = (Launch(entry="k", args=(0,)),), {"device": "cl", "workload": "w"}
    plain, packing = Program(source="", launches=launches), Program(source="", launches=launches, setup=launches)
    entries = [
        Entry(strategy="s", measurement=timed("", 3 - n), program=p) for n, p in enumerate((plain, plain, packing))
    ]
    fields = {"name": "r", "shape": (), "axis_types": (), "dtype": "float32", "flops": 1, "bytes": 1}
    kernels = [Kernel(index=index, key="kernel", same_as=0, **fields) for index in range(2)]
    region = Region(index=2, key="region", same_as=2, kernels=(0, 1), slots=(), **fields)
    won = [KernelTiming(kernel=k, entries=entries, winner=2, relaxed_winner=2, unfrozen_winner=1) for k in (0, 2)]
    Schedule(**names, kind="python", total_kernels=2, kernels=kernels).save(Paths(tmp_path).schedule("cl", "w"))
    Timing(**names, kernels=won, regions=[region], fused=[2]).save(Paths(tmp_path).timing("cl", "w"))
    assert _winners(Paths(tmp_path), "cl", "w") == {"kernel": plain}


def test_only_an_opencl_device_can_be_recorded(tmp_path):
    with pytest.raises(UserError, match="'cpu' is not an OpenCL device"):
        thneed.save("fastvit_stage1", tmp_path / "f.thneed", "cpu")
