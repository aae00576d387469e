"""Reading and writing the format. Nothing here needs a device."""

import io
import json
import os
import struct
import tracemalloc
from contextlib import suppress
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from thneed.handmade import WEIGHTS, assemble, buffer, id_of, image, launch, port, raw, sample_header
from tinysweep import thneed
from tinysweep.core.errors import UserError
from tinysweep.thneed import Recording
from tinysweep.thneed.listing import describe

SAMPLE = Path(__file__).with_name("sample.thneed")


def loads(data):
    return Recording.read(io.BytesIO(data), "f.thneed")


def parts(data):
    [length] = struct.unpack_from("<I", data)
    return json.loads(data[4 : 4 + length].decode("latin-1")), data[4 + length :]


def test_the_stored_sample_still_reads_and_is_written_back_the_same():
    recording = Recording.load(SAMPLE)
    assert list(recording.data.values()) == [WEIGHTS.tobytes()]
    assert parts(recording.dumps()) == parts(SAMPLE.read_bytes()) == (sample_header(), WEIGHTS.tobytes())


def test_bytes_above_127_are_written_as_themselves_for_the_cpp_reader():
    assert b"\xff\xe9" in Recording.load(SAMPLE).dumps()


def test_info_lists_kernels_ports_and_objects():
    text = thneed.info(SAMPLE)
    for expected in ("2 kernels", "scale", "mirror", "input 'x': 64 bytes", "output 0", "0xe9ff22"):
        assert expected in text


@st.composite
def files(draw):
    numbers = draw(st.lists(st.integers(0, 2**64 - 1), min_size=1, max_size=4, unique=True))
    objects = [buffer(numbers[0], 512, draw(st.booleans()), "<image buffer>")]
    for number in numbers[1:]:
        loaded, more = draw(st.booleans()), draw(st.sampled_from([{}, {"float32": True}, {"float32": False}]))
        sizes, on = (draw(st.integers(1, 4)), draw(st.integers(1, 4))), draw(st.sampled_from([None, numbers[0]]))
        choices = [buffer(number, draw(st.integers(1, 40)), loaded), image(number, *sizes, 128, loaded, on, **more)]
        objects.append(draw(st.sampled_from(choices)))
    kernels = []
    for name in draw(st.lists(st.sampled_from("abc"), max_size=3)):
        grid = draw(st.lists(st.integers(1, 999), min_size=1, max_size=3))
        kernel = launch(name, grid, *draw(st.lists(st.sampled_from([0, *numbers, ("local", 8)]), max_size=3)))
        scalar = raw(draw(st.binary(min_size=2, max_size=2) | st.binary(min_size=4, max_size=4)))
        more = {"args": [*kernel["args"], scalar], "args_size": [*kernel["args_size"], len(scalar)]}
        kernels.append(kernel | more | {"num_args": kernel["num_args"] + 1})
    binaries = draw(st.dictionaries(st.sampled_from("abc"), st.binary(max_size=9)))
    latin = st.text(st.characters(max_codepoint=255), max_size=9)
    header = {
        "objects": objects,
        "programs": {name: draw(latin) for name in "abc" if name not in binaries or draw(st.booleans())},
        "binaries": [{"name": name, "length": len(data)} for name, data in binaries.items()],
        "kernels": kernels,
    }
    if draw(st.booleans()):
        header |= {"inputs": [port(numbers[0], 8, name=draw(latin))], "outputs": [port(numbers[-1], 1)]}
    noise = draw(st.randoms(use_true_random=True))
    return assemble(header, *(noise.randbytes(o["size"]) for o in objects if o["needs_load"]), *binaries.values())


@given(files())
def test_any_file_survives_a_round_trip(data):
    recording = loads(data)
    assert parts(recording.dumps()) == parts(data)
    assert loads(recording.dumps()) == recording


def test_text_beyond_latin_1_survives_a_round_trip():
    recording = Recording.load(SAMPLE)
    programs = recording.header.programs | {"more": "// \u2192 \U0001f600"}
    wide = Recording(recording.header.model_copy(update={"programs": programs}), recording.data)
    assert loads(wide.dumps()) == wide


def test_a_file_cut_anywhere_is_refused():
    data = SAMPLE.read_bytes()
    for length in range(len(data)):
        with pytest.raises(UserError, match=r"f\.thneed is cut short"):
            loads(data[:length])


@settings(max_examples=300)
@given(st.lists(st.tuples(st.integers(0, SAMPLE.stat().st_size), st.integers(0, 2), st.binary(max_size=3)), max_size=3))
def test_changed_bytes_are_read_or_refused_and_nothing_else(changes):
    data = bytearray(SAMPLE.read_bytes())
    for place, length, replacement in changes:
        data[place : place + length] = replacement
    with suppress(UserError):
        describe(loads(bytes(data)))


def places(value):
    for key in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        yield value, key
        yield from places(value[key])


def test_any_field_with_any_odd_value_is_read_or_refused_and_nothing_else():
    header = sample_header()
    header["objects"] += [buffer(8, 128), image(9, 2, 2, 64, on=8, float32=True)]
    for holder, key in list(places(header)):
        kept = holder[key]
        for holder[key] in (None, True, -1, 0, 2**70, 1.5, float("nan"), "", id_of(0), id_of(9), [], [[]], {}):
            with suppress(UserError):
                describe(loads(assemble(header, WEIGHTS)))
        holder[key] = kept


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda h: h["objects"][1].update(size=1 << 33), r"cut short: the data of objects\.1 has a length"),
        (lambda h: h["objects"][0].update(size=1 << 60), r"objects\.0\.size"),
        (lambda h: h["objects"][0].update(size=-4), r"objects\.0\.size"),
        (lambda h: h["objects"][1].update(size=60), "4 bytes follow"),
        (lambda h: h["objects"].append(buffer(2, 4)), "object 0x2 is listed twice"),
        (lambda h: h["objects"].append(image(9, 9, 2, 64)), "row_pitch is 64"),
        (lambda h: h["objects"].append(image(9, 2, 2, 64, size=64)), "row_pitch × height is 128"),
        (lambda h: h["objects"].append(image(9, 2, 2, 64, on=7)), "lies on object 0x7, an unknown id"),
        (lambda h: h["objects"].append(image(9, 2, 2, 64, on=3)), "whose size is 64, and needs 80"),
        (lambda h: h["binaries"].append({"name": "scale", "length": 9}), "the binary 'scale' has a length of 9"),
        (lambda h: h["kernels"].append(launch("scale", [1], 7)), r"kernel 2 \(scale\) takes object 0x7, an unknown id"),
        (lambda h: h["kernels"].append(launch("other", [1])), "other, which has neither a program nor a binary"),
        (lambda h: h["kernels"][0].update(work_dim=2), "work_dim is 2"),
        (lambda h: h["kernels"][0].update(num_args=9), "num_args is 9"),
        (lambda h: h["kernels"][0].update(global_work_size=[1 << 50]), "global_work_size"),
        (lambda h: h["kernels"][0]["args"].__setitem__(3, "abc"), "argument 3 has 3 bytes"),
        (lambda h: h["inputs"][0].update(size=65), "input 'x' has a size of 65"),
        (lambda h: h["outputs"].append(port(7, 4)), "output 1 is object 0x7, an unknown id"),
        (lambda h: h.pop("kernels"), "at kernels"),
    ],
)
def test_an_inconsistent_file_is_refused_by_name_before_any_large_allocation(tmp_path, change, message):
    change(header := sample_header())
    (path := tmp_path / "bad.thneed").write_bytes(assemble(header, WEIGHTS))
    tracemalloc.start()
    try:
        with pytest.raises(UserError, match=rf"bad\.thneed .*{message}"):
            Recording.load(path)
        assert tracemalloc.get_traced_memory()[1] < 1 << 24
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("text", [b"[" * 100_000, b"[]", b"9" * 5000, b""], ids=["deep", "list", "number", "empty"])
def test_a_header_that_is_no_json_object_is_refused(text):
    with pytest.raises(UserError, match="is not a thneed file"):
        loads(struct.pack("<I", len(text)) + text)


def test_a_failed_save_leaves_the_old_file(tmp_path, monkeypatch):
    def full(descriptor):
        raise OSError(28, "No space left on device")

    (path := tmp_path / "f.thneed").write_bytes(b"old")
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(UserError, match="No space left"):
        Recording.load(SAMPLE).save(path)
    assert [(file, file.read_bytes()) for file in tmp_path.iterdir()] == [(path, b"old")]
