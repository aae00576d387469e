"""A thneed file in memory, and its reading and writing."""

import json
import os
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import BinaryIO, Self

from pydantic import ValidationError

from tinysweep.core.errors import UserError, trying_to
from tinysweep.core.files import write_atomically
from tinysweep.core.program import Value
from tinysweep.thneed.header import NULL, Header, InputPort, Object, OutputPort, RecordedLaunch

LENGTH_BYTES = 4
MOST_HEADER_BYTES = 1 << 28
# The format has no place for element types, so those of inputs and outputs are noted in comments in a source.
TYPE_NOTE = re.compile(r"^// object ([0-9a-f]{16}) holds (bool|u?int(?:8|16|32|64)|float(?:16|64))$", re.MULTILINE)
COMMENT = re.compile(r"//[^\n]*|/\*.*?(?:\*/|\Z)", re.DOTALL)
GROUP_WORDS = re.compile(
    r"\b(get_(?:enqueued_)?local_\w+|get_group_id|get_num_groups|barrier|(?:__)?local|\w*(?:work|sub)_group\w*)\b"
)


def type_note(id: bytes, dtype: str) -> str:
    return f"// object {id.hex()} holds {dtype}\n"


@dataclass(frozen=True)
class Recording:
    header: Header
    data: Mapping[bytes, bytes] = field(default_factory=dict)  # by id, for each object with `needs_load`
    binaries: Mapping[str, bytes] = field(default_factory=dict)  # by kernel name

    @cached_property
    def objects(self) -> dict[bytes, Object]:
        return {each.id: each for each in self.header.objects}

    def behind(self, image: Object) -> Object | None:
        buffer = self.objects.get(image.buffer_id or b"") if image.is_image else None
        return buffer if buffer and not buffer.is_image else None

    def taken_by(self, launch: RecordedLaunch) -> list[bytes]:
        """Its objects, without NULLs. By convention it writes the first."""
        return [id for id in launch.ids if id in self.objects]

    @cached_property
    def outputs(self) -> tuple[OutputPort, ...]:
        """Where the file lists none: what a kernel writes, and no later one reads."""
        if self.header.outputs is not None:
            return self.header.outputs
        unread: dict[bytes, Object] = {}
        for launch in self.header.kernels:
            taken = [self.objects[id] for id in self.taken_by(launch)]
            for each in taken[1:]:
                unread.pop((self.behind(each) or each).id, None)
            unread |= {(self.behind(each) or each).id: each for each in taken[:1]}
        return tuple(OutputPort(buffer_id=each.id, size=each.size or each.row_bytes()) for each in unread.values())

    @property
    def inputs(self) -> tuple[InputPort, ...]:
        """Where the file lists none: what has no data, and no kernel writes."""
        if self.header.inputs is not None:
            return self.header.inputs
        taken = list(map(self.taken_by, self.header.kernels))
        roots = {id: self.behind(each) or each for id, each in self.objects.items()}
        filled = {roots[ids[0]].id for ids in taken if ids} | {roots[id].id for id in self.data}
        read = dict.fromkeys(id for ids in taken for id in ids if roots[id].id not in filled)
        return tuple(InputPort(name="", buffer_id=id, size=self.objects[id].size) for id in read)

    @cached_property
    def noted_types(self) -> dict[bytes, str]:
        notes = (note for source in self.header.programs.values() for note in TYPE_NOTE.findall(source))
        return {bytes.fromhex(id): dtype for id, dtype in notes}

    def source(self, name: str) -> str | None:
        """Without lone surrogates, which JSON can hold and a compiler cannot be given."""
        text = self.header.programs.get(name)
        return None if text is None else text.encode(errors="replace").decode()

    def values(self, launch: RecordedLaunch) -> tuple[Value, ...]:
        """Its arguments that are not objects."""
        return tuple(
            Value(place=place, scalar="" if arg == NULL else arg.hex(), local_bytes=0 if arg else size)
            for place, (arg, size) in enumerate(zip(launch.args, launch.args_size, strict=True))
            if arg not in self.objects
        )

    def launching(self, kernels: Iterable[RecordedLaunch]) -> Self:
        return replace(self, header=self.header.model_copy(update={"kernels": tuple(kernels)}))

    def tie_to_group(self, launch: RecordedLaunch) -> str | None:
        """Why its results may depend on its local size, as far as its arguments and its source show."""
        if b"" in launch.args:
            return "it takes local memory"
        word = GROUP_WORDS.search(COMMENT.sub(" ", self.header.programs.get(launch.name, "")))
        return f"its code uses {word[1]}" if word else None

    def dumps(self) -> bytes:
        fields = self.header.model_dump(exclude_none=True)
        blobs = [self.data[each.id] for each in self.header.objects if each.needs_load]
        blobs += [self.binaries[each.name] for each in self.header.binaries]
        if list(map(len, blobs)) != _lengths(self.header):
            raise ValueError("the data does not have the sizes that the header gives")
        # The C++ reader would turn an escaped byte above 127 into two, so only what Latin-1 lacks is escaped.
        text = re.sub(r"[^\x00-\xff]", lambda wide: json.dumps(wide[0])[1:-1], json.dumps(fields, ensure_ascii=False))
        return b"".join([len(text).to_bytes(LENGTH_BYTES, "little"), text.encode("latin-1"), *blobs])

    def save(self, path: Path) -> None:
        with trying_to(f"write {path}"):
            write_atomically(path, self.dumps())

    @classmethod
    def read(cls, file: BinaryIO, origin: object) -> Self:
        """Reads no data until the header has been checked, against itself and against the file's length."""
        header = read_header(file, origin)
        data = {each.id: file.read(each.size) for each in header.objects if each.needs_load}
        return cls(header, data, {each.name: file.read(each.length) for each in header.binaries})

    @classmethod
    def load(cls, path: Path) -> Self:
        with trying_to(f"read {path}"), path.open("rb") as file:
            return cls.read(file, path)


def _lengths(header: Header) -> list[int]:
    return [each.size for each in header.objects if each.needs_load] + [each.length for each in header.binaries]


def _parse(text: bytes, origin: object) -> Header:
    try:
        fields = json.loads(text.decode("latin-1"), strict=False)
    except (ValueError, RecursionError) as error:
        raise UserError(f"{origin} is not a thneed file: its header is not JSON ({error})") from None
    if not isinstance(fields, dict):
        raise UserError(f"{origin} is not a thneed file: its header is not a JSON object")
    try:
        return Header.model_validate(fields)
    except ValidationError as error:
        first = error.errors(include_input=False)[0]
        place = f" at {'.'.join(map(str, first['loc']))}" if first["loc"] else ""
        cause = first["msg"].removeprefix("Value error, ").replace("Input should", "it should")
        raise UserError(f"{origin} is inconsistent{place}: {cause}") from None


def read_header(file: BinaryIO, origin: object) -> Header:
    left = file.seek(0, os.SEEK_END) - LENGTH_BYTES
    file.seek(0)
    if left < 0:
        raise UserError(f"{origin} is cut short, or not a thneed file: it ends before its header's length")
    length = int.from_bytes(file.read(LENGTH_BYTES), "little")
    if length > left:
        cause = f"its header's length is {length:,} bytes, and {left:,} follow"
        raise UserError(f"{origin} is cut short, or not a thneed file: {cause}")
    if length > MOST_HEADER_BYTES:
        raise UserError(f"{origin} is not a thneed file: its header's length is {length:,} bytes")
    header = _parse(file.read(length), origin)
    left -= length
    names = [f"the data of objects.{place}" for place, each in enumerate(header.objects) if each.needs_load]
    for name, size in zip(names + [f"the binary {b.name!r}" for b in header.binaries], _lengths(header), strict=True):
        if size > left:
            raise UserError(f"{origin} is cut short: {name} has a length of {size:,} bytes, and {left:,} are left")
        left -= size
    if left:
        raise UserError(f"{origin} is inconsistent: {left:,} bytes follow the last that its header lists")
    return header
