"""The search for local sizes, on the real driver."""

import numpy as np
import pytest

from thneed.handmade import assemble, buffer, launch, port
from tinysweep import thneed
from tinysweep.devices.opencl import work_groups
from tinysweep.thneed import Player, Recording
from tinysweep.thneed.listing import describe_tuning

PLACE = "get_global_id(0) + get_global_size(0) * (get_global_id(1) + get_global_size(1) * get_global_id(2))"
HEAD = "(__global float *x)"
PROGRAMS = {
    "grow": f"// no barrier here\n__kernel void grow{HEAD} {{ x[{PLACE}] = 2 * x[{PLACE}] + 1; }}",
    "tied": f"__kernel void tied{HEAD} {{ x[get_group_id(0)] += 1; }}",
    "hidden": f"#define ID(a) get_lo##a(0)\n__kernel void hidden{HEAD} {{ x[get_global_id(0)] += ID(cal_size); }}",
}


def test_every_size_divides_the_grid_and_fits_the_limits():
    assert work_groups.dividing((6, 2), 6, (3, 8)) == [(1, 2), (2, 1), (2, 2), (3, 1), (3, 2)]


def test_the_original_search_tries_what_its_description_says():
    assert work_groups.original((512,), 256) == []
    assert work_groups.original((512, 3), 256) == [(256, 1)]
    assert set(work_groups.original((8, 16, 4), 256)) == {(4, 16, 4)}
    assert set(work_groups.original((8, 2, 4), 256)) == {(8, 2, 4), (4, 2, 4)}


@pytest.mark.needs("cl")
def test_tuning_searches_free_launches_leaves_the_rest_alone_and_keeps_the_outputs(tmp_path):
    kernels = [launch("grow", grid, 1) for grid in ([3], [3, 1], [1, 1, 3], [3])]
    kernels += [launch("tied", [3], 1), launch("hidden", [4], 1, local=[2])]
    ports = {"inputs": [port(1, 12, name="x")], "outputs": [port(1, 12)]}
    header = {"objects": [buffer(1, 16)], "programs": PROGRAMS, "kernels": kernels, **ports}
    (path := tmp_path / "f.thneed").write_bytes(assemble(header))
    rows = thneed.tune(path, tmp_path / "g.thneed", seconds=20)

    assert [row.left_alone for row in rows[4:]] == [
        "its code uses get_group_id",
        "its results change with its local size",
    ]
    assert [row.launch.group for row in rows[4:]] == [(1,), (2,)]
    assert [(row.left_alone, row.tried, row.cut_short) for row in rows[:4]] == [(None, 2, False)] * 4
    assert all(row.time_us <= row.original_us for row in rows[:4])
    assert "4 of 6 launches tuned" in describe_tuning(rows)
    tuned = Recording.load(tmp_path / "g.thneed")
    assert tuned.header.kernels == tuple(row.launch for row in rows)
    assert np.array_equal(Player(tuned).play({"x": [0.0, 1, 2]}).outputs[0], [18, 34, 50])
