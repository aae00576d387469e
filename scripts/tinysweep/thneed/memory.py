"""A recording's buffers and images on a device."""

from collections import Counter
from typing import Any

import numpy as np

from tinysweep.core.errors import UserError
from tinysweep.core.program import Image
from tinysweep.devices.launcher import Bytes
from tinysweep.devices.opencl.driver import OVER_BUFFER, copy_places, pyopencl, rgba
from tinysweep.thneed.header import Object, label
from tinysweep.thneed.recording import Recording


def _rows(data: bytes | Bytes, image: Object, row_bytes: int) -> Bytes:
    """Without their padding, which the last row may lack."""
    rows = np.ndarray((image.extent[1], row_bytes), np.uint8, data, strides=(image.row_pitch or 0, 1))
    return rows.copy().ravel()


class PlayerMemory:
    """Few drivers can lay a 2-D image over a buffer. So where a buffer without data is seen in another way too,
    it stays the master, and `bridge` gives the copies that keep its image in step."""

    def __init__(self, recording: Recording, queue: Any, float32: bool) -> None:
        self._cl, self._queue, self._recording, self._float32 = pyopencl(), queue, recording, float32
        header = recording.header
        self._check_room(queue.device)
        self._held: dict[tuple[bytes, str], Any] = {}
        used = {id for launch in header.kernels for id in launch.ids}
        used |= {port.buffer_id for port in (*(header.inputs or ()), *recording.outputs)}
        behind = {each.id: buffer for each in header.objects if (buffer := recording.behind(each))}
        users = Counter(buffer.id for buffer in behind.values()) + Counter(used)
        self._masters = {
            id: buffer
            for id, buffer in behind.items()
            if not (buffer.needs_load or recording.objects[id].needs_load)
            and (users[buffer.id] > 1 or recording.objects[id].extent[1] == 1)
        }

    def _check_room(self, device: Any) -> None:
        objects = self._recording.header.objects
        for each in objects:
            if each.size > device.max_mem_alloc_size:
                most = f"the device allocates at most {device.max_mem_alloc_size:,}"
                raise UserError(f"{label(each.id)} has a size of {each.size:,} bytes, and {most}")
            if each.is_image and not device.image_support:
                raise UserError(f"it has images, and {device.name.strip()} supports none")
            if each.is_image and each.row_bytes(self._float32) > (each.row_pitch or 0):
                raise UserError(f"the rows of {label(each.id)} are too short for float32 pixels")
        if (total := sum(each.size for each in objects)) > device.global_mem_size:
            raise UserError(
                f"its objects have a size of {total:,} bytes, and the device has {device.global_mem_size:,}"
            )

    def _start(self, each: Object) -> Bytes:
        source = each if each.needs_load else self._recording.behind(each) or each
        data = self._recording.data.get(source.id)
        if not each.is_image:
            return np.zeros(each.size, np.uint8) if data is None else np.frombuffer(data, np.uint8)
        row_bytes = each.row_bytes(self._float32)
        if data is not None and len(data) < (each.row_pitch or 0) * (each.extent[1] - 1) + row_bytes:
            raise UserError(f"the buffer behind {label(each.id)} is too short for float32 pixels")
        return np.zeros(row_bytes * each.extent[1], np.uint8) if data is None else _rows(data, each, row_bytes)

    def _create(self, each: Object, kind: str) -> Any:
        cl, context = self._cl, self._queue.context
        flags = cl.mem_flags.READ_WRITE | cl.mem_flags.COPY_HOST_PTR
        if not each.is_image:
            return cl.Buffer(context, flags, hostbuf=self._start(each))
        pixel = rgba(each.dtype(self._float32))
        if kind != OVER_BUFFER:
            shape = each.extent if kind == "image2d_t" else each.extent[:1]
            return cl.create_image(context, flags, pixel, shape, hostbuf=self._start(each))
        master = self._masters.get(each.id)
        buffer = self.handle(master.id) if master else cl.Buffer(context, flags, hostbuf=self._start(each))
        self._held[each.id, "its buffer"] = buffer
        return cl.create_image(context, cl.mem_flags.READ_WRITE, pixel, each.extent[:1], buffer=buffer)

    def _kind(self, each: Object, declared: str) -> str:
        if not each.is_image:
            return "buffer"
        if each.extent[1] > 1:
            return "image2d_t"
        if each.id not in self._masters:  # it has no second copy, so its first use decides
            kinds = [kind for kind in (OVER_BUFFER, "image1d_t", "image2d_t") if (each.id, kind) in self._held]
            declared = next(iter(kinds), declared)
        if declared in (OVER_BUFFER, "image1d_t", "image2d_t"):
            return declared
        return OVER_BUFFER if each.id in self._masters else each.arg_type

    def handle(self, id: bytes, declared: str = "") -> Any:
        """An image of one row takes the type that the kernel has `declared`, since writers disagree about it."""
        each = self._recording.objects[id]
        if (key := (id, self._kind(each, declared))) not in self._held:
            try:
                self._held[key] = self._create(each, key[1])
            except self._cl.Error as error:
                raise UserError(f"the driver cannot make {label(id)}: {error}") from None
        return self._held[key]

    def owner(self, id: bytes) -> bytes:
        """The object that holds this one's contents: itself, or the buffer behind it."""
        return self._masters[id].id if id in self._masters else id

    def as_argument(self, id: bytes, declared: str, arg: int, written: bool) -> Image:
        """An image as a kernel sees it, laid over what `read` gives for its owner."""
        each = self._recording.objects[id]
        padding = (each.row_pitch or 0) - each.row_bytes(self._float32) if id in self._masters else 0
        fields = {"dtype": each.dtype(self._float32), "padding": padding, "kind": self._kind(each, declared)}
        width, height = each.extent
        return Image.model_validate({"arg": arg, "written": written, "width": width, "height": height, **fields})

    def bridge(self, id: bytes, image: Image) -> list[tuple[Any, Any, dict[str, Any]]]:
        """The image, the buffer and the place of each copy between them."""
        if id not in self._masters or image.kind == OVER_BUFFER:
            return []
        return [(self.handle(id, image.kind), self.handle(self.owner(id)), place) for place in copy_places(image)]

    def read(self, id: bytes) -> Bytes:
        """An image's rows come without their padding."""
        each = self._recording.objects[id]
        if id in self._masters:
            return _rows(self.read(self._masters[id].id), each, each.row_bytes(self._float32))
        data = np.empty(each.row_bytes(self._float32) * each.extent[1] if each.is_image else each.size, np.uint8)
        place = {"origin": (0, 0), "region": each.extent} if each.is_image else {}
        self._cl.enqueue_copy(self._queue, data, self.handle(id), **place)
        return data

    def write(self, id: bytes, data: Bytes) -> None:
        """Takes what `read` gives, or the start of a buffer."""
        each = self._recording.objects[id]
        if id in self._masters:
            whole, rows = self.read(self._masters[id].id), data.reshape(each.extent[1], -1)
            np.ndarray(rows.shape, np.uint8, whole, strides=(each.row_pitch or 0, 1))[:] = rows
            self.write(self._masters[id].id, whole)
        else:
            place = {"origin": (0, 0), "region": each.extent} if each.is_image else {}
            self._cl.enqueue_copy(self._queue, self.handle(id), np.ascontiguousarray(data), **place)
