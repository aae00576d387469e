"""`kind: source`: a user's own kernel, once for each combination of its params."""

from collections.abc import Mapping, Sequence
from itertools import product
from typing import Literal

from tinysweep.config.arithmetic import calculate
from tinysweep.config.strategies import SourceDef
from tinysweep.core.candidate import Candidate, Invalid
from tinysweep.core.program import Image, Launch, Program, Size, on_threads
from tinysweep.graph.ast import Ast
from tinysweep.kernels.family import specialise
from tinysweep.measure.sweeper import Sweeper
from tinysweep.measure.verify.cases import load_case

Params = Mapping[str, int | float | str]
LARGEST_SIZE = 2**31 - 1


def _whole(text: int | str, params: Params, least: int) -> int:
    try:
        value = calculate(text, params)
    except (ValueError, ZeroDivisionError) as error:
        raise Invalid(f"the size {text!r} has no value: {error}") from None
    if value.denominator != 1 or not least <= value <= LARGEST_SIZE:
        raise Invalid(f"the size {text!r} is {value}, and must be a whole number from {least} to {LARGEST_SIZE}")
    return int(value)


def _size(texts: Sequence[int | str], params: Params) -> Size:
    x, y, z = (_whole(text, params, 1) for text in (*texts, 1, 1)[:3])
    return x, y, z


def _image(slot: int, extent: Sequence[int | str], params: Params, ast: Ast) -> Image:
    if slot >= len(ast.buffers):
        raise Invalid(f"`images` has buffer {slot}, and the kernel's buffers are 0 to {len(ast.buffers) - 1}")
    buffer, (height, width) = ast.buffers[slot], (_whole(text, params, 1) for text in extent)
    if buffer.dtype not in ("float16", "float32") or buffer.size != 4 * height * width:
        held = f"buffer {slot} has {buffer.size:,} {buffer.dtype} elements"
        raise Invalid(f"a {height}×{width} image has {4 * height * width:,} float16 or float32 elements, and {held}")
    dtype: Literal["float16", "float32"] = "float16" if buffer.dtype == "float16" else "float32"
    return Image(arg=slot, height=height, width=width, dtype=dtype, written=slot in ast.outputs)


def _launch(definition: SourceDef, sweeper: Sweeper, params: Params, ast: Ast) -> Launch:
    entry, args = definition.entry, tuple(range(len(ast.buffers)))
    if definition.images and sweeper.limits.language != "opencl":
        raise Invalid("only an OpenCL kernel can take images")
    if sweeper.limits.language in ("c", "hexagon"):
        if definition.threaded:
            return on_threads(entry, args, sweeper.limits.units)
        return Launch(entry=entry, args=args)
    if definition.global_size is None or definition.local_size is None:
        raise Invalid("on this device a source kernel needs global_size and local_size")
    return Launch(
        entry=entry,
        args=args,
        global_size=_size(definition.global_size, params),
        local_size=_size(definition.local_size, params),
        shared_bytes=_whole(definition.shared_bytes, params, 0),
        images=tuple(_image(slot, extent, params, ast) for slot, extent in sorted(definition.images.items())),
    )


def run(definition: SourceDef, sweeper: Sweeper) -> None:
    ast = load_case(sweeper.setting.case).ast

    def candidate(values: Sequence[int | float | str]) -> Candidate:
        params = dict(zip(definition.params, values, strict=True))
        config = " ".join(f"{name}={value}" for name, value in params.items()) or definition.entry
        try:
            launch = _launch(definition, sweeper, params, ast)
        except Invalid as error:
            return Candidate(config, error, params)
        source = specialise(definition.path, {name: str(value) for name, value in params.items()})
        return Candidate(config, Program(source=source, launches=(launch,), arithmetic=definition.arithmetic), params)

    sweeper.measure(map(candidate, product(*definition.params.values())))
