"""Checks a program that no sweep has verified against tinygrad's own kernels, on drawn data.

Integers must be equal. Floats must agree to 4 units in the last place of the coarsest type, or to 1e-4, of the value
plus the output's mean size.
"""

from collections.abc import Sequence
from typing import cast

import numpy as np
from tinygrad import dtypes
from tinygrad.device import Buffer as Memory
from tinygrad.engine.realize import get_call_arg_uops, run_linear
from tinygrad.uop.ops import Ops, UOp

from tinysweep.bridge.substitution.programs import WinnerPrograms, calls_of
from tinysweep.core.program import Program
from tinysweep.graph.ast import Buffer, float_info, is_float, numpy_dtype
from tinysweep.graph.blocks import FINITE
from tinysweep.graph.bounded import Array
from tinysweep.graph.regions import Wiring
from tinysweep.graph.variables import checked_values

ULPS, LEAST_TOLERANCE = 4, 1e-4  # of a value and of the output's usual size: sums are taken in another order
SPREAD = 0.25  # long sums stay within float16


def _signed(rng: np.random.Generator, buffer: Buffer) -> Array:
    if is_float(buffer.dtype):
        values = rng.standard_normal(buffer.size, np.float32)
        return (values + np.sign(values) / 4) * np.float32(SPREAD)  # a tiny divisor would drown the other rows
    return rng.integers(0, 2 if buffer.dtype == "bool" else 256 if buffer.bytes == buffer.size else 8, buffer.size)


def _positive(rng: np.random.Generator, buffer: Buffer) -> Array:
    """For roots and logarithms, and for masks of 0 and 1."""
    return np.abs(_signed(rng, buffer)) if is_float(buffer.dtype) else rng.integers(0, 2, buffer.size)


def _filled(device: str, like: UOp, values: Array) -> UOp:
    uop: UOp = UOp.new_buffer(device, values.size, like.dtype)
    source = Memory("PYTHON", values.size, like.dtype, opaque=values.view(np.uint8).data)
    cast(Memory, uop.buffer).ensure_allocated().copy_from(source)
    return uop


def _read(uop: UOp, like: Array) -> Array:
    return np.frombuffer(cast(Memory, uop.buffer).as_memoryview(), like.dtype)


def _differs(ours: Array, theirs: Array, tolerance: float) -> bool:
    if not is_float(ours.dtype.name):
        return bool((ours != theirs).any())
    ours, theirs = ours.astype(np.float64), theirs.astype(np.float64)
    usual = np.abs(finite).mean() if (finite := theirs[np.isfinite(theirs)]).size else 0
    return not np.isclose(ours, theirs, tolerance, tolerance * usual, equal_nan=True).all()


def fault_of(program: Program, loaded: WinnerPrograms, wiring: Wiring, calls: Sequence[UOp], device: str) -> str:
    """`calls` are the kernels that it would replace. Gives nothing if it is right."""
    likes = {
        slot: uop
        for call, slots in zip(calls, wiring.slots, strict=True)
        for slot, uop in zip(slots, (*get_call_arg_uops(call), UOp.const(0, dtypes.int32)), strict=False)
    }
    names = {variable.expr for call in calls for variable in call.src[0].variables()}
    values = checked_values(wiring.asts, *wiring.variable[1:]) if wiring.variable else [0]
    has_scales = any(ast.nodes[place].dtype == "float16" for ast in wiring.asts for place in ast.find("BITCAST"))
    buffers, outputs = dict(enumerate(wiring.buffers)) | wiring.internals, wiring.outline.outputs
    floats = {
        node.dtype for ast in wiring.asts for node in ast.nodes if is_float(node.dtype) and node.dtype != "weakfloat"
    }
    tolerance, is_telling = max([LEAST_TOLERANCE, *(ULPS * float(float_info(name).eps) for name in floats)]), False
    for draw, value in ((_signed, values[len(values) // 2]), (_positive, values[-1])):
        rng = np.random.default_rng(0)
        data = {slot: draw(rng, buffer).astype(numpy_dtype(buffer.dtype)) for slot, buffer in buffers.items()}
        # Bytes of 0 and 1 would be floats so small that their sums underflow.
        blocks = (slot for slot, each in data.items() if has_scales and each.dtype == np.uint8)
        data |= {slot: _signed(rng, buffers[slot]).astype(np.uint8) & FINITE for slot in blocks}
        data |= {wiring.variable[0]: np.array([value], np.int32)} if wiring.variable else {}
        theirs = {slot: _filled(device, likes[slot], each) for slot, each in data.items()}
        ours = theirs | {slot: _filled(device, likes[slot], data[slot]) for slot in outputs}
        scratch = [UOp.new_buffer(device, max(size, 1), dtypes.uint8) for size in program.scratch]
        own = (
            call.replace(src=(call.src[0], *map(theirs.get, slots[: len(get_call_arg_uops(call))])))
            for call, slots in zip(calls, wiring.slots, strict=True)
        )
        tried = calls_of(
            (*loaded.setup, *loaded.launches), [*(ours[slot] for slot in range(len(wiring.buffers))), *scratch]
        )
        run_linear(UOp(Ops.LINEAR, src=(*own, *tried)), dict.fromkeys(names, value), update_stats=False)
        for slot in outputs:
            got, wanted = _read(ours[slot], data[slot]), _read(theirs[slot], data[slot])
            if _differs(got, wanted, tolerance):
                return "the library's first choice disagreed with tinygrad's own kernel"
            is_telling |= bool((np.isfinite(wanted) & (wanted != data[slot]) & (wanted != 0)).any())
    return "" if is_telling else "drawn data gives no result by which to check the library's first choice"
