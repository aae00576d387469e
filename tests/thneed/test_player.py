"""Files that were put together by hand, on the real driver."""

import io
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from thneed.handmade import WEIGHTS, assemble, buffer, image, launch, port, sample_header, sample_result
from tinysweep import cli, thneed
from tinysweep.core.errors import UserError
from tinysweep.thneed import Player, Recording, Setup

pytestmark = pytest.mark.needs("cl")
SAMPLE = Path(__file__).with_name("sample.thneed")
X = np.linspace(-2, 5.5, 16, dtype=np.float32)
PIXELS = np.arange(24).reshape(2, 3, 4)
# One program for all the image tests, which the driver then compiles once.
IMAGES = """
__constant sampler_t exact = CLK_NORMALIZED_COORDS_FALSE | CLK_ADDRESS_CLAMP | CLK_FILTER_NEAREST;
__kernel void twice(write_only image2d_t out, read_only image2d_t x) {
  int2 at = (int2)(get_global_id(0), get_global_id(1));
  write_imagef(out, at, 2 * read_imagef(x, exact, at));
}
__kernel void flat(__global float4 *out, read_only image1d_buffer_t x) {
  out[get_global_id(0)] = read_imagef(x, (int)get_global_id(0));
}
"""


def player(header, *blobs, **setup):
    return Player(Recording.read(io.BytesIO(assemble(header, *blobs)), "f.thneed"), Setup(**setup))


def padded(dtype):
    return np.pad(PIXELS.astype(dtype).reshape(2, -1), ((0, 0), (0, 64 // np.dtype(dtype).itemsize - 12)), "edge")


def doubling(objects, **ports):
    return {"objects": objects, "programs": {"twice": IMAGES}, "kernels": [launch("twice", [3, 2], 0, 1)], **ports}


def test_the_command_plays_a_file_and_profiles_it(tmp_path, capsys):
    np.savez(tmp_path / "in.npz", x=X.astype(np.float64).reshape(4, 4))
    files = ["--inputs", f"{tmp_path}/in.npz", "--outputs", f"{tmp_path}/out.npz"]
    assert cli.main(["thneed", "run", str(SAMPLE), "--profile", *files]) == 0
    assert np.array_equal(np.load(tmp_path / "out.npz")["arr_0"], sample_result(X))
    printed = capsys.readouterr().out
    assert all(word in printed for word in ("scale", "mirror", "sum µs", "submitted in", "total"))
    # Only `scale` has no local size, and the driver is given none.
    assert [line.split()[3] for line in printed.splitlines()[1:3]] == ["driver's", "4"]


def test_playing_and_tuning_need_no_tinygrad():
    code = "import sys, tinysweep.cli.thneed; sys.exit('tinygrad' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


def test_binaries_alone_play_and_one_that_does_not_fit_gives_way_to_its_source():
    import pyopencl

    header = sample_header()
    programs = player(header, WEIGHTS).programs
    built = {name: program.get_info(pyopencl.program_info.BINARIES)[0] for name, program in programs.items()}
    listed = [{"name": name, "length": len(binary)} for name, binary in built.items()]
    played = player(header | {"programs": {}, "binaries": listed}, WEIGHTS, *built.values()).play({"x": X})
    assert np.array_equal(played.outputs[0], sample_result(X))

    foreign = header | {"binaries": [{"name": "scale", "length": 64}]}
    played = player(foreign, WEIGHTS, b"not this driver!" * 4).play({"x": X})
    assert np.array_equal(played.outputs[0], sample_result(X))
    assert "built from source" in played.notes[0]
    del foreign["programs"]["scale"]
    with pytest.raises(UserError, match=r"the binary of scale does not fit .* no source"):
        player(foreign, WEIGHTS, b"not this driver!" * 4)


def test_a_file_from_the_cpp_writer_plays_and_its_outputs_are_what_no_kernel_reads():
    header = sample_header()
    del header["inputs"], header["outputs"]
    for kernel in header["kernels"]:
        kernel["global_work_size"] += [0, 77]
        kernel["local_work_size"] += [0, 5]
    [output] = player(header, WEIGHTS).play().outputs
    assert np.array_equal(output, sample_result(0 * X))


@pytest.mark.parametrize(
    ("stored", "setting", "dtype"),
    [({}, False, "float16"), ({}, True, "float32"), ({"float32": True}, False, "float32")],
)
def test_padded_images_have_the_files_precision_or_else_the_players(stored, setting, dtype):
    header = doubling([image(0, 3, 2, 64, **stored), image(1, 3, 2, 64, loaded=True, **stored)])
    [output] = player(header, padded(dtype), float32=setting).play().outputs
    assert output.dtype == dtype
    assert np.array_equal(output, 2 * PIXELS)


def test_an_image_on_a_loaded_buffer_starts_as_a_copy_of_it():
    header = doubling([image(0, 3, 2, 64), buffer(5, 128, True, "<image buffer>"), image(1, 3, 2, 64, on=5)])
    assert np.array_equal(player(header, padded("float16")).play().outputs[0], 2 * PIXELS)


def test_images_on_unloaded_buffers_share_their_contents():
    objects = [buffer(4, 128), buffer(5, 128), image(0, 3, 2, 64, on=4), image(1, 3, 2, 64, on=5)]
    header = doubling(objects, inputs=[port(5, 128, name="x")], outputs=[port(4, 128)])
    [output] = player(header).play({"x": padded("float16")}).outputs
    assert np.array_equal(output.view(np.float16).reshape(2, -1)[:, :12], 2 * PIXELS.reshape(2, -1))


@pytest.mark.parametrize("kind", ["image1d_t", "image2d_t"])
def test_an_image_of_one_row_on_an_unloaded_buffer_lies_over_it(kind):
    header = {
        "objects": [buffer(0, 64), buffer(5, 64), image(1, 4, 1, 64, on=5, kind=kind, float32=True)],
        "programs": {"flat": IMAGES},
        "kernels": [launch("flat", [4], 0, 1)],
        "inputs": [port(5, 64, name="x")],
    }
    assert np.array_equal(player(header).play({"x": X}).outputs[0], X)


def test_a_wrong_input_is_named_and_a_missing_one_is_noted():
    playing = player(sample_header(), WEIGHTS)
    with pytest.raises(UserError, match="no input 'xx': did you mean 'x'"):
        playing.play({"xx": X})
    with pytest.raises(UserError, match="'x' takes 16 float32 values"):
        playing.play({"x": np.zeros(8)})
    assert playing.play().notes == ("the input 'x' was not given, so it is zeros",)


def test_a_file_that_is_no_npz_is_one_message(capsys):
    assert cli.main(["thneed", "run", str(SAMPLE), "--inputs", str(SAMPLE)]) == 2
    assert "is not an .npz file" in capsys.readouterr().err


def test_a_kernel_that_does_not_compile_is_named(tmp_path):
    header = sample_header()
    header["programs"]["scale"] = "__kernel void scale() { nonsense }"
    (path := tmp_path / "f.thneed").write_bytes(assemble(header, WEIGHTS))
    with pytest.raises(UserError, match=r"f\.thneed: scale does not compile: .*nonsense"):
        thneed.run(path)
