"""`kind: thneed`, on files that were put together by hand, and on the real driver."""

import io

import numpy as np
import pytest

from thneed.handmade import MIRROR, WEIGHTS, assemble, buffer, image, launch, port, sample_header
from tinysweep import thneed
from tinysweep.core.errors import UserError
from tinysweep.core.records import KernelTiming, Timing
from tinysweep.graph.model import ModelFile
from tinysweep.thneed import Player, Recording

# One program for several kernels, which the driver then compiles once.
SOURCE = """
__constant sampler_t exact = CLK_NORMALIZED_COORDS_FALSE | CLK_ADDRESS_CLAMP | CLK_FILTER_NEAREST;
__kernel void twice(write_only image2d_t out, read_only image2d_t x) {
  int2 at = (int2)(get_global_id(0), get_global_id(1));
  write_imagef(out, at, 2 * read_imagef(x, exact, at));
}
__kernel void add(__global float4 *sums, int first, read_only image1d_buffer_t x) {
  sums[first + get_global_id(0)] += read_imagef(x, (int)get_global_id(0));
}
#define ID(a) get_lo##a(0)
__kernel void hidden(__global int *out) { out[get_global_id(0)] = -(int)(ID(cal_size) + get_work_dim()); }
"""


def use(lab, header, *blobs, **fields):
    (path := lab.folder / "m.thneed").write_bytes(assemble(header, *blobs))
    definition = {"kind": "thneed", "path": str(path), **fields}
    return lab.configure(devices=["cl"], workloads=["m"], workload_defs={"m": definition})


def outcomes(sweep):
    return [(row.kernel, row.config.removeprefix("local_size: "), row.status) for row in sweep.measurements]


def binary_of(header, name):
    import pyopencl

    programs = Player(Recording.read(io.BytesIO(assemble(header, WEIGHTS)), "f")).programs
    return programs[name].get_info(pyopencl.program_info.BINARIES)[0]


@pytest.mark.needs("cl")
def test_every_variant_is_checked_timed_and_saved_with_its_winners(lab):
    header = sample_header()
    binary = binary_of(header, "scale")
    header["binaries"] = [{"name": "scale", "length": len(binary)}]
    header["programs"] = {"mirror": MIRROR, "twice": SOURCE, "add": SOURCE, "hidden": SOURCE}
    header["objects"] += [image(10, 3, 2, 64, loaded=True), buffer(11, 128), image(12, 3, 2, 64, on=11)]
    header["objects"] += [image(13, 2, 1, 64, on=11, kind="image1d_t"), buffer(14, 16)]
    header["kernels"] += [launch("twice", [1, 2], 12, 10, local=[1, 2]), launch("add", [2], 0x5C, np.int32(1), 13)]
    header["kernels"] += [launch("hidden", [4], 14, local=[4])]
    header["outputs"] += [port(11, 128), port(14, 16)]
    header["kernels"][0]["global_work_size"] = [2]
    np.savez(lab.folder / "in.npz", x=np.ones(16))
    use(lab, header, WEIGHTS, np.arange(64, dtype=np.float16), binary, inputs=str(lab.folder / "in.npz"))
    lab.strategy("mine", kind="opts", configs={"none": []})
    sweeps = lab.configure(strategy_defs={"local_sizes": {"seconds": 100}}).sweep()

    assert list(sweeps) == ["default", "local_sizes"]
    assert outcomes(sweeps["default"]) == [(kernel, "default", "ok") for kernel in range(5)]
    assert [row.image_launches for row in sweeps["default"].measurements] == [None, None, 1, 1, None]
    *tried, _drivers_choice, hidden = outcomes(sweeps["local_sizes"])
    assert tried == [(0, "[2, 1, 1]", "ok"), (2, "[1, 1, 1]", "ok"), (3, "[2, 1, 1]", "ok")]
    assert hidden == (4, "[2, 1, 1]", "wrong")
    assert "kernel 1: left alone: it takes local memory" in sweeps["local_sizes"].notes
    file = ModelFile(lab.paths.model("cl", "m"))
    assert file.array("result/0/0").view(np.float32)[:3].tolist() == [200, 197, 0]
    assert [0 in ast.inputs for ast in file.model.asts] == [False, False, False, True, False]
    whole = lab.time().by_strategy["local_sizes"]
    assert (whole.status, whole.error, whole.bound) == ("ok", 0, 0)

    # Which is faster is the machine's business, so the winners are named here.
    won = [
        KernelTiming(kernel=entry.measurement.kernel, entries=(entry,), winner=0, relaxed_winner=0, unfrozen_winner=0)
        for entry in sweeps["local_sizes"].finalists[:3]
    ]
    Timing(device="cl", workload="m", kernels=tuple(won)).save(lab.paths.timing("cl", "m"))
    lab.planned.run().save(lab.paths.run)
    notes = thneed.save(str(lab.folder / "m.thneed"), lab.folder / "tuned.thneed", out=lab.paths.out)
    assert "3 with a new local size" in notes[0]
    before, after = (Recording.load(lab.folder / name) for name in ("m.thneed", "tuned.thneed"))
    assert [each.group for each in after.header.kernels] == [(2,), (4,), (1, 1), (2,), (4,)]
    assert after.launching(before.header.kernels) == before


@pytest.mark.needs("cpu")
def test_a_device_that_is_not_opencl_gets_one_message(lab):
    with pytest.raises(UserError, match="m is a thneed file, which plays only on OpenCL, and not on cpu"):
        use(lab, sample_header(), WEIGHTS).configure(devices=["cpu"]).plan()
