"""The JSON at the start of a thneed file. Fields have the format's names.

The format has no magic number and no version. A file is a 4-byte little-endian length, that many bytes of JSON in
Latin-1, the data of each object with `needs_load` in order, and then each binary in order.

  - Ids and arguments are strings with one character for each byte. An argument of 0 bytes is local memory of
    `args_size`, of 2 or 4 an integer, and of 8 an id. Eight zeros are NULL, unless an object has that id.
  - `global_work_size` counts work-items. A local size of all ones stands for none.
  - Images are RGBA, with rows padded to 64 bytes. One on a loaded buffer starts as a copy of it, and one on an unloaded
    buffer shares its contents.
  - openpilot's C++ writer leaves out `inputs` and `outputs`. The outputs are then what no later kernel reads.
"""

from collections import Counter
from math import prod
from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Field, PlainSerializer, StrictInt, model_validator

from tinysweep.core.program import Frozen

NULL = bytes(8)
MOST_BYTES = 1 << 34  # in one object: far more than a phone has
MOST_LOCAL_BYTES = 1 << 24
MOST_WORK_ITEMS = 1 << 40


def _raw(value: object) -> bytes:
    if isinstance(value, bytes):
        return value
    if not isinstance(value, str) or max(value, default="") > "\xff":
        raise ValueError("it should be a string with one character for each byte")
    return value.encode("latin-1")


def _id(value: object) -> bytes:
    if len(raw := _raw(value)) != len(NULL):
        raise ValueError(f"an id has {len(NULL)} bytes, and this has {len(raw)}")
    return raw


_as_text = PlainSerializer(lambda raw: raw.decode("latin-1"))
Raw = Annotated[bytes, BeforeValidator(_raw), _as_text]
Id = Annotated[bytes, BeforeValidator(_id), _as_text]
Amount = Annotated[StrictInt, Field(ge=0, le=MOST_BYTES)]
KernelName = Annotated[str, Field(pattern=r"^[A-Za-z_][A-Za-z0-9_]*$")]


def label(id: bytes) -> str:
    return f"object {int.from_bytes(id, 'little'):#x}"


class Object(Frozen):
    """A buffer, or an RGBA image."""

    id: Id
    arg_type: Literal["float*", "image2d_t", "image1d_t", "<image buffer>"]
    needs_load: bool
    size: Amount
    width: Amount | None = None
    height: Amount | None = None
    row_pitch: Amount | None = None
    float32: bool | None = None  # None leaves it to the player
    buffer_id: Id | None = None

    @property
    def is_image(self) -> bool:
        return self.arg_type.startswith("image")

    @property
    def extent(self) -> tuple[int, int]:
        """An image's width and height. Drivers give a 1-D image a height of 0."""
        return self.width or 0, self.height or 1

    def dtype(self, float32: bool = False) -> str:
        """Of an image's channels. `float32` is the player's setting."""
        return "float32" if (float32 if self.float32 is None else self.float32) else "float16"

    def row_bytes(self, float32: bool = False) -> int:
        """Without the padding."""
        return self.extent[0] * (16 if self.dtype(float32) == "float32" else 8)

    @model_validator(mode="after")
    def _sized(self) -> Self:
        if not self.is_image:
            if not self.size:
                raise ValueError("its size is 0")
            return self
        flat = self.arg_type == "image1d_t"
        if not self.width or not self.row_pitch or not (self.height or flat):
            raise ValueError("an image needs a width, a height and a row_pitch above 0")
        if flat and self.extent[1] > 1:
            raise ValueError(f"a 1-D image has a height of {self.height}")
        if self.row_pitch < self.row_bytes():
            raise ValueError(f"its row_pitch is {self.row_pitch}, and {self.width} pixels take {self.row_bytes()}")
        if self.size != self.row_pitch * self.extent[1] and (self.size or self.height or self.needs_load):
            raise ValueError(f"its size is {self.size}, and row_pitch × height is {self.row_pitch * self.extent[1]}")
        return self


class StoredBinary(Frozen):
    name: str
    length: Amount


class RecordedLaunch(Frozen):
    name: KernelName
    work_dim: Annotated[StrictInt, Field(ge=1, le=3)]
    global_work_size: tuple[StrictInt, ...]  # beyond `work_dim`, any value may stand
    local_work_size: tuple[StrictInt, ...]
    num_args: Amount
    args: tuple[Raw, ...]
    args_size: tuple[Amount, ...]

    @property
    def grid(self) -> tuple[int, ...]:
        return self.global_work_size[: self.work_dim]

    @property
    def group(self) -> tuple[int, ...]:
        return self.local_work_size[: self.work_dim]

    @property
    def ids(self) -> list[bytes]:
        return [arg for arg in self.args if len(arg) == len(NULL)]

    def in_groups_of(self, group: tuple[int, ...] | None) -> Self:
        sizes = (*(group or (1,) * self.work_dim), *self.local_work_size[self.work_dim :])
        return self.model_copy(update={"local_work_size": sizes})

    @model_validator(mode="after")
    def _launchable(self) -> Self:
        for key, sizes in (("global_work_size", self.grid), ("local_work_size", self.group)):
            if len(sizes) < self.work_dim:
                raise ValueError(f"work_dim is {self.work_dim}, and {key} has {len(sizes)} sizes")
            if min(sizes) < 1 or prod(sizes) > MOST_WORK_ITEMS:
                raise ValueError(f"its {key} is not between 1 and {MOST_WORK_ITEMS:,} work-items")
        if not self.num_args == len(self.args) == len(self.args_size):
            counts = f"{len(self.args)} args and {len(self.args_size)} args_size"
            raise ValueError(f"num_args is {self.num_args}, and there are {counts}")
        for place, (arg, size) in enumerate(zip(self.args, self.args_size, strict=True)):
            if len(arg) not in (0, 2, 4, 8):
                raise ValueError(f"argument {place} has {len(arg)} bytes, and an argument has 0, 2, 4 or 8")
            if not arg and not 0 < size <= MOST_LOCAL_BYTES:
                raise ValueError(f"argument {place} asks for a size of {size} bytes of local memory")
        return self


class OutputPort(Frozen):
    buffer_id: Id
    size: Amount


class InputPort(OutputPort):
    name: str


class Header(Frozen):
    objects: tuple[Object, ...]
    programs: dict[str, str] = {}
    binaries: tuple[StoredBinary, ...] = ()
    kernels: tuple[RecordedLaunch, ...]
    inputs: tuple[InputPort, ...] | None = None
    outputs: tuple[OutputPort, ...] | None = None

    @model_validator(mode="after")
    def _connected(self) -> Self:
        objects = {each.id: each for each in self.objects}
        for names in (
            [label(each.id) for each in self.objects],
            [f"the binary {each.name!r}" for each in self.binaries],
            [f"the input {each.name!r}" for each in self.inputs or ()],
        ):
            if repeated := [name for name, count in Counter(names).items() if count > 1]:
                raise ValueError(f"{repeated[0]} is listed twice")
        for image in (each for each in self.objects if each.is_image and each.buffer_id is not None):
            _check_backing(image, objects)
        coded = {*self.programs, *(binary.name for binary in self.binaries)}
        for place, launch in enumerate(self.kernels):
            if launch.name not in coded:
                raise ValueError(f"kernel {place} is {launch.name}, which has neither a program nor a binary")
            if unknown := [id for id in launch.ids if id not in objects and id != NULL]:
                raise ValueError(f"kernel {place} ({launch.name}) takes {label(unknown[0])}, an unknown id")
        ports: dict[str, OutputPort] = {f"input {port.name!r}": port for port in self.inputs or ()}
        for name, port in (ports | {f"output {place}": port for place, port in enumerate(self.outputs or ())}).items():
            if (held := objects.get(port.buffer_id)) is None:
                raise ValueError(f"{name} is {label(port.buffer_id)}, an unknown id")
            room = held.size or held.row_pitch or 0
            if not 0 < port.size <= room:
                raise ValueError(f"{name} has a size of {port.size}, and {label(held.id)} has {room}")
        return self


def _check_backing(image: Object, objects: dict[bytes, Object]) -> None:
    assert image.buffer_id is not None
    buffer = objects.get(image.buffer_id)
    if image.buffer_id == NULL and (buffer is None or buffer.is_image):
        return
    place = f"the image {label(image.id)} lies on {label(image.buffer_id)}"
    if buffer is None or buffer.is_image:
        raise ValueError(f"{place}, {'an unknown id' if buffer is None else 'which is not a buffer'}")
    if buffer.size < (needed := (image.row_pitch or 0) * (image.extent[1] - 1) + image.row_bytes()):
        raise ValueError(f"{place}, whose size is {buffer.size}, and needs {needed}")
