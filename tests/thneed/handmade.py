"""Thneed files put together from the format's description alone, with none of the package's code."""

import json
import struct

import numpy as np


def raw(data):
    return data.decode("latin-1")


def id_of(number):
    return raw(struct.pack("<Q", number))


def buffer(number, size, loaded=False, kind="float*"):
    return {"id": id_of(number), "arg_type": kind, "needs_load": loaded, "size": size}


def image(number, width, height, pitch, loaded=False, on=None, kind="image2d_t", **more):
    behind = {} if on is None else {"buffer_id": id_of(on)}
    sizes = {"width": width, "height": height, "row_pitch": pitch}
    return buffer(number, pitch * height, loaded, kind) | sizes | behind | more


def launch(name, grid, *args, local=None):
    """An argument is an object's number, a NumPy scalar, or ("local", bytes)."""
    texts = ["" if type(a) is tuple else id_of(a) if type(a) is int else raw(a.tobytes()) for a in args]
    return {
        "name": name,
        "work_dim": len(grid),
        "global_work_size": list(grid),
        "local_work_size": list(local or [1] * len(grid)),
        "num_args": len(args),
        "args": texts,
        "args_size": [len(text) or arg[1] for text, arg in zip(texts, args, strict=True)],
    }


def port(number, size, **name):
    return {"buffer_id": id_of(number), "size": size, **name}


def assemble(header, *blobs):
    text = json.dumps(header, ensure_ascii=False).encode("latin-1")
    return struct.pack("<I", len(text)) + text + b"".join(map(bytes, blobs))


WEIGHTS = np.arange(16, dtype=np.float32)
SCALE = """__kernel void scale(__global float *out, __global float *x, __global float *w, short times, int plus) {
  int i = get_global_id(0);
  out[i] = x[i] * w[i] * times + plus;
}"""
MIRROR = """__kernel void mirror(__global float *out, __global float *x, __local float *held, __global float *unused) {
  held[get_local_id(0)] = x[get_global_id(0)];
  barrier(CLK_LOCAL_MEM_FENCE);
  out[get_global_id(0)] = held[get_local_size(0) - 1 - get_local_id(0)] + (unused != 0);
}"""


def sample_header():
    """Scalars, local memory, a NULL and ids with bytes above 127. sample.thneed is this, with WEIGHTS."""
    return {
        "objects": [buffer(0xE9FF22, 64), buffer(2, 64, loaded=True), buffer(3, 64), buffer(0x5C, 64)],
        "programs": {"scale": SCALE, "mirror": MIRROR},
        "binaries": [],
        "kernels": [
            launch("scale", [16], 3, 0xE9FF22, 2, np.int16(-3), np.int32(200)),
            launch("mirror", [16], 0x5C, 3, ("local", 16), 0, local=[4]),
        ],
        "inputs": [port(0xE9FF22, 64, name="x")],
        "outputs": [port(0x5C, 64)],
    }


def sample_result(x):
    return (x * WEIGHTS * -3 + 200).reshape(4, 4)[:, ::-1].ravel()
