"""An ONNX model with a range of lengths runs padded with zeros. This proves that padding changes no output."""

import hashlib
from collections.abc import Mapping

import numpy as np

from tinysweep.config.workloads import OnnxDef
from tinysweep.core.errors import UserError
from tinysweep.core.plan import Stretch
from tinysweep.graph.ast import float_info, is_float
from tinysweep.graph.bounded import Array, magnitude
from tinysweep.peers.onnx_file import reference_outputs
from tinysweep.peers.tail import Unsuited

ULPS, LEAST_TOLERANCE = 16, 1e-4  # of the largest value: sums of another length are taken in another order


def _padded(values: Array, axis: int, length: int) -> Array:
    return np.pad(values, [(0, length - size if place == axis else 0) for place, size in enumerate(values.shape)])


def _axis(name: str, short: Array, padded: Array, lengths: tuple[int, int]) -> int | None:
    """The one along which an output has the length."""
    pairs = list(zip(short.shape, padded.shape, strict=False))
    if [pair for pair in pairs if pair[0] != pair[1]] not in ([], [lengths]) or short.ndim != padded.ndim:
        raise Unsuited(f"the output {name!r} has the shapes {list(short.shape)} and {list(padded.shape)}")
    return pairs.index(lengths) if lengths in pairs else None


def _agree(short: Array, cut: Array) -> bool:
    if not is_float(short.dtype.name):
        return np.array_equal(short, cut)
    tolerance, short = max(LEAST_TOLERANCE, ULPS * float(float_info(short.dtype.name).eps)), short.astype(float)
    return np.allclose(short, cut.astype(float), 0, tolerance * magnitude(short).max(initial=0), equal_nan=True)


def proved_stretch(definition: OnnxDef, inputs: Mapping[str, Array], axes: dict[str, int], names: list[str]) -> Stretch:
    """By ONNX Runtime, with the most padding and with the least. `axes` are the inputs', and `names` the outputs'."""
    assert definition.ranged
    least, most = definition.stretch or definition.stretches[0]
    found: dict[str, int] = {}
    for length in {least, most - 1}:
        short = {**inputs, **{name: inputs[name].take(range(length), axis) for name, axis in axes.items()}}
        padded = short | {name: _padded(short[name], axis, most) for name, axis in axes.items()}
        try:
            outputs = (reference_outputs(definition.path, each) for each in (short, padded))
            for name, wanted, got in zip(names, *outputs, strict=True):
                if (axis := _axis(name, wanted, got, (length, most))) is not None:
                    found[name], got = axis, got.take(range(length), axis)
                if not _agree(wanted, got):
                    raise Unsuited(f"the output {name!r} changes, as it does in a model with no attention mask")
        except Unsuited as reason:
            raise UserError(
                f"a range for {definition.ranged[0]!r} needs padding with zeros to be exact, and from {length} to "
                f"{most} it is not: {reason}. Give a mask of floats in `--inputs`, or tune each length alone"
            ) from None
    return Stretch(least=least, most=most, inputs=axes, outputs=found)


def origin_of(definition: OnnxDef) -> str:
    """The same for all its stretches, and for no other model."""
    digest = hashlib.sha256(repr(definition.stretches).encode())
    for path in definition.user_files:
        with path.open("rb") as file:
            digest.update(hashlib.file_digest(file, "sha256").digest())
    return digest.hexdigest()[:20]
