"""Image devices, on one small convolution with padded images."""

from pathlib import Path

import numpy as np
import pytest
import yaml

from harness import Lab
from tinysweep import thneed
from tinysweep.config.files import load_settings
from tinysweep.core.errors import UserError
from tinysweep.thneed import Player, Recording

MODEL = """
inputs = {}
def build():
    x = inputs["x"] = normal(1, 8, 4, 8)
    return x.conv2d(given(np.arange(32).reshape(4, 8, 1, 1) / 8))
"""
CONVOLUTION = 2  # after the two kernels that lay out its images
OWN = """__kernel void k(write_only image2d_t out, __global float *x) {
  int position = get_global_id(1), quad = get_global_id(0);
  __global float *from = x + quad * 128 + position;
  if (position < COUNT) write_imagef(out, (int2)(quad, position), (float4)(from[0], from[32], from[64], from[96]));
}"""


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    lab = Lab(tmp_path_factory.mktemp("images")).workload(MODEL)
    local_sizes = {"local_size": [2, 1, 1], "only": {"kernels": [CONVOLUTION]}}
    lab.configure(devices=["cl_image"], strategy_defs={"local_sizes": local_sizes})
    own = {"path": lab.write("k.cl", OWN), "entry": "k", "global_size": [1, 1], "local_size": [2, 32]}
    params = {"COUNT": [32, 31], "WIDTH": [3, 4]}
    lab.strategy("own", kind="source", **own, params=params, images={0: [32, "WIDTH"]}, only={"kernels": [0]})
    lab.sweeps = lab.sweep()
    return lab


@pytest.mark.needs("cl")
def test_default_kernels_use_half_images_and_their_copies_are_reported_apart(lab):
    rows = lab.sweeps["default"].measurements
    assert [(row.status, row.image_launches, row.bridge_us > 0) for row in rows] == [("ok", 1, True)] * 3
    [launch] = lab.sweeps["default"].finalists[CONVOLUTION].program.launches
    assert launch.local_size is None
    assert [image.dtype for image in launch.images if not image.written] == ["float16"] * 2


@pytest.mark.needs("cl")
def test_local_sizes_are_swept_without_being_asked_for(lab):
    [row] = lab.sweeps["local_sizes"].measurements
    assert (row.config, row.status) == ("local_size: [2, 1, 1]", "ok")


@pytest.mark.needs("cl")
def test_a_source_kernel_takes_images_and_a_missed_pixel_shows(lab):
    rows = {row.config: row for row in lab.sweeps["own"].measurements}
    assert [rows[f"COUNT={count} WIDTH=3"].status for count in (32, 31)] == ["ok", "wrong"]
    assert rows["COUNT=32 WIDTH=4"].status == "invalid"
    assert "a 32×4 image has 512" in rows["COUNT=32 WIDTH=4"].detail


@pytest.mark.needs("cl")
def test_a_recording_with_half_images_plays_on_new_inputs(lab):
    thneed.save("w", lab.folder / "w.thneed", configfiles=[lab.write("c.yaml", yaml.safe_dump(lab.config))])
    recording = Recording.load(lab.folder / "w.thneed")
    images = [each for each in recording.header.objects if each.is_image]
    assert any(not image.float32 for image in images)
    assert not any(image.row_pitch % 64 for image in images)
    x = np.random.default_rng(1).standard_normal((8, 32))
    expected = np.arange(32).reshape(4, 8) / 8 @ x
    [output] = Player(recording).play({"x": x}).outputs
    assert np.abs(output - expected.ravel()).max() < 2e-3 * np.abs(expected).max()


def test_the_shipped_example_is_a_valid_config():
    settings = load_settings([Path(__file__).parents[2] / "docs/examples/images.yaml"], {})
    assert settings.strategy_defs["pointwise"].images[0] == (32, 1024)


@pytest.mark.parametrize(
    ("device", "message"),
    [
        ({"target": "CPU", "image": True}, "`image` needs `target: CL`"),
        ({"target": "CL", "half": True}, "needs `image"),
    ],
)
def test_image_settings_that_would_do_nothing_are_refused(device, message):
    with pytest.raises(UserError, match=message):
        load_settings([], {"device_defs": {"mine": device}})
