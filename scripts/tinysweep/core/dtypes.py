"""The element types that library kernels read and write. This needs no NumPy, so that planning can use it."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

FloatName = Literal["float32", "float16", "bfloat16"]
DtypeName = FloatName | Literal["bool", "int8", "uint8", "int16", "uint16", "int32", "uint32", "int64", "uint64"]
RoundingOp = Literal["half", "bfloat"]


@dataclass(frozen=True)
class Dtype:
    name: DtypeName
    bytes: int
    element: str  # its name in each language's header, and in the tensor cores' instructions
    aliases: tuple[str, ...] = ()  # other spellings in a config
    rounding: RoundingOp | None = None  # the step that rounds a float32 to it
    tensor_cores: int | None = None  # the first CUDA generation whose tensor cores we multiply it on
    peer_tolerance: float = 0  # over the largest reference value
    span: tuple[int, int] | None = None  # an integer's least and greatest values


def _integer(name: DtypeName, bits: int) -> Dtype:
    least = 0 if name.startswith("u") else -(2 ** (bits - 1))
    return Dtype(name, bits // 8, f"{name[0]}{bits}", span=(least, least + 2**bits - 1))


_ROWS = (
    # Winograd convolutions stay within float32's tolerance, and TF32 does not.
    Dtype("float32", 4, "f32", ("fp32", "f32", "float", "single"), peer_tolerance=1e-4),
    Dtype("float16", 2, "f16", ("fp16", "f16", "half"), rounding="half", tensor_cores=75, peer_tolerance=1e-2),
    Dtype("bfloat16", 2, "bf16", ("bf16",), rounding="bfloat", tensor_cores=80, peer_tolerance=8e-2),
    # Epilogues and expressions read these as float32. Only the integer problems multiply or store any.
    Dtype("bool", 1, "u8", span=(0, 1)),
    _integer("int8", 8),
    _integer("uint8", 8),
    _integer("int16", 16),
    _integer("uint16", 16),
    _integer("int32", 32),
    _integer("uint32", 32),
    _integer("int64", 64),
    _integer("uint64", 64),
)
DTYPES: Mapping[str, Dtype] = {row.name: row for row in _ROWS}
FLOATS: Mapping[str, Dtype] = {row.name: row for row in _ROWS if row.span is None}
BYTES = frozenset({"int8", "uint8"})
ROUNDINGS = frozenset(row.rounding for row in _ROWS if row.rounding)
