"""Plays a recording through pyopencl, in this process.

A launch with no local size gets the driver's choice where its source shows that the results cannot depend on it, and
otherwise groups of one work-item.
"""

import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from tinysweep.config.section import nearest
from tinysweep.core.errors import UserError
from tinysweep.core.program import Image
from tinysweep.devices import CompileError
from tinysweep.devices.launcher import Bytes, LaunchError
from tinysweep.devices.opencl import driver as opencl
from tinysweep.graph.bounded import Array
from tinysweep.measure.workers.builder import brief
from tinysweep.measure.workers.worker import announce, deadline
from tinysweep.thneed.header import OutputPort, RecordedLaunch
from tinysweep.thneed.memory import PlayerMemory
from tinysweep.thneed.recording import Recording

Group = tuple[int, ...] | None  # a local size; None leaves it to the driver
LOADING_BINARY = "binary"  # the subject of a worker that is handing one to the driver


@dataclass(frozen=True)
class Setup:
    platform: str | None = None  # a part of the OpenCL platform's name
    index: int = 0  # which device, GPUs first
    float32: bool = False  # for images whose precision the file leaves open
    binaries: bool = True  # False builds every kernel that has a source from it
    timeout_s: float = 120  # for one build or launch


class Played(NamedTuple):
    outputs: list[Array]
    submit_us: float
    total_us: float
    launches: tuple[RecordedLaunch, ...]
    groups: tuple[Group, ...]  # the local size that each was really given
    kernel_us: tuple[float, ...]  # each launch's time on the device
    bridge_us: float  # on the device, in copies that stand in for an image laid over a buffer
    notes: tuple[str, ...]


@dataclass(frozen=True)
class Bound:
    """A launch with its arguments set."""

    launch: RecordedLaunch
    kernel: Any
    group: Group
    images: Sequence[Image]  # their places are among the launch's objects
    before: Sequence[tuple[Any, Any, dict[str, Any]]]
    after: Sequence[tuple[Any, Any, dict[str, Any]]]


class Player:
    """Buffers keep their contents from one play to the next, so a model may carry state."""

    def __init__(self, recording: Recording, setup: Setup | None = None) -> None:
        self.recording, self._setup, self._cl = recording, setup or Setup(), opencl.pyopencl()
        self.device = opencl.find_device(self._setup.platform, self._setup.index)
        profiling = self._cl.command_queue_properties.PROFILING_ENABLE
        self.queue = self._cl.CommandQueue(self._cl.Context([self.device]), properties=profiling)
        self.memory = PlayerMemory(recording, self.queue, self._setup.float32)
        self._rebuilt: list[str] = []
        self._given: set[str] = set()
        names = dict.fromkeys(launch.name for launch in recording.header.kernels)
        self.programs = {name: self._program(name) for name in names}
        try:
            self.bound = [self._bind(launch) for launch in recording.header.kernels]
        except (CompileError, LaunchError) as error:
            raise UserError(str(error)) from None

    def _program(self, name: str) -> Any:
        source, binary = self.recording.source(name), self.recording.binaries.get(name)
        if binary and (self._setup.binaries or source is None):
            announce(LOADING_BINARY)
            with suppress(self._cl.Error, CompileError), deadline(f"loading {name}"):
                program = opencl.load_binary(self.queue.context, binary)
                self._cl.Kernel(program, name)
                announce(None)
                return program
            announce(None)
        if source is None:
            raise UserError(f"the binary of {name} does not fit {self.device.name.strip()}, and it has no source")
        self._rebuilt += [name] * (binary is not None)
        try:
            with deadline(f"building {name}"):
                return opencl.build(self.queue.context, source, "-cl-kernel-arg-info")
        except CompileError as error:
            raise UserError(f"{name} does not compile: {brief(error)}") from None

    def _declared(self, kernel: Any, place: int) -> tuple[str, bool | None]:
        """An argument's type, and whether the kernel may write to it, where the driver has kept them."""
        info, access = self._cl.kernel_arg_info, self._cl.kernel_arg_access_qualifier
        try:
            written = kernel.get_arg_info(place, info.ACCESS_QUALIFIER) != access.READ_ONLY
            return kernel.get_arg_info(place, info.TYPE_NAME).strip("\0"), written
        except self._cl.Error:
            return "", None

    def _bind(self, launch: RecordedLaunch) -> Bound:
        kernel = opencl.kernel_of(self.programs[launch.name], launch.name, launch.num_args)
        values = {value.place: opencl.argument(value) for value in self.recording.values(launch)}
        images, before, after = [], [], []
        owners: list[bytes] = []
        for place, arg in enumerate(launch.args):
            if held := self.recording.objects.get(arg):
                declared, written = self._declared(kernel, place)
                if declared.endswith("*") if held.is_image else declared.startswith("image"):
                    raise UserError(f"argument {place} of {launch.name} is {declared}, and is given {held.arg_type}")
                values[place], owner = self.memory.handle(arg, declared), self.memory.owner(arg)
                if held.is_image:
                    # Where the driver does not say, a second view of the same data must not undo the first's writes.
                    written = owner not in owners if written is None else written
                    images.append(self.memory.as_argument(arg, declared, len(owners), written))
                    before += (copies := self.memory.bridge(arg, images[-1]))
                    after += copies if written else []
                owners.append(owner)
        opencl.set_arguments(kernel, [values[place] for place in range(launch.num_args)])
        # All ones may mean "none was chosen" or just that, and only the source tells whether it matters.
        free = launch.name in self.recording.header.programs and not self.recording.tie_to_group(launch)
        return Bound(launch, kernel, None if free and max(launch.group) == 1 else launch.group, images, before, after)

    def tie(self, bound: Bound) -> str | None:
        """Why its local size must be left alone."""
        launch = bound.launch
        if reason := self.recording.tie_to_group(launch):
            return reason
        if launch.name not in self.recording.header.programs:
            if max(launch.group) > 1:
                return "it has a local size, and no source to show that another would do"
            required = any(opencl.kernel_limit(bound.kernel, "COMPILE_WORK_GROUP_SIZE"))
            # A driver may count a word of its own.
            if required or opencl.kernel_limit(bound.kernel, "LOCAL_MEM_SIZE") > 4:
                return "its binary is built for a work-group"
        return None

    def enqueue(self, bound: Bound, group: Group) -> tuple[Any, list[Any]]:
        """The launch's event, and its copies' events."""
        cl, queue, grid = self._cl, self.queue, bound.launch.grid
        try:
            copies = [cl.enqueue_copy(queue, image, buffer, **place) for image, buffer, place in bound.before]
            event = cl.enqueue_nd_range_kernel(queue, bound.kernel, grid, group)
            copies += [cl.enqueue_copy(queue, buffer, image, **place) for image, buffer, place in bound.after]
        except cl.Error as error:
            raise UserError(f"the driver refuses {bound.launch.name} on {grid} in groups of {group}: {error}") from None
        return event, copies

    def layout(self, port: OutputPort) -> tuple[np.dtype[Any], tuple[int, ...]]:
        """The type and shape of an input or output, as far as the file tells."""
        held = self.recording.objects[port.buffer_id]
        if held.is_image:
            return np.dtype(held.dtype(self._setup.float32)), (*reversed(held.extent), 4)
        dtype = np.dtype(self.recording.noted_types.get(held.id, "float32"))
        dtype = np.dtype(np.uint8) if port.size % dtype.itemsize else dtype
        return dtype, (port.size // dtype.itemsize,)

    def _input_bytes(self, name: str, port: OutputPort, given: Array) -> Bytes:
        dtype, shape = self.layout(port)
        held, count = self.recording.objects[port.buffer_id], int(np.prod(shape))
        if given.dtype.kind not in "biuf":
            raise UserError(f"the input {name!r} should hold numbers, not {given.dtype}")
        # A `float*` may really hold 32-bit integers, which only the caller knows.
        opaque = not held.is_image and held.id not in self.recording.noted_types and given.nbytes == port.size
        if given.size == count and not (opaque and given.dtype.kind in "iu"):
            return np.ascontiguousarray(given, dtype).ravel().view(np.uint8)
        if given.nbytes == (held.size if held.is_image else port.size) and given.itemsize <= 4:
            raw = np.ascontiguousarray(given, given.dtype.newbyteorder("=")).ravel().view(np.uint8)
            return raw.reshape(shape[0], -1)[:, : shape[1] * 4 * dtype.itemsize].ravel() if held.is_image else raw
        wanted = f"{count:,} {dtype} values ({port.size:,} bytes)"
        raise UserError(f"the input {name!r} takes {wanted}, and is given {given.size:,} of {given.dtype}")

    def feed(self, inputs: Mapping[str, ArrayLike]) -> None:
        ports = {port.name: port for port in self.recording.header.inputs or ()}
        for name, values in inputs.items():
            if name not in ports:
                hint = nearest(name, list(ports)) if ports else "the file names none"
                raise UserError(f"there is no input {name!r}: {hint}")
            self.memory.write(ports[name].buffer_id, self._input_bytes(name, ports[name], np.asarray(values)))
            self._given.add(name)

    def _output(self, port: OutputPort) -> Array:
        dtype, shape = self.layout(port)
        return self.memory.read(port.buffer_id)[: int(np.prod(shape)) * dtype.itemsize].view(dtype).reshape(shape)

    def _notes(self) -> tuple[str, ...]:
        ports = self.recording.header.inputs or ()
        blank = [p.name for p in ports if p.name not in self._given and p.buffer_id not in self.recording.data]
        notes = [f"the input {name!r} was not given, so it is zeros" for name in blank]
        if self._rebuilt:
            notes.append(f"built from source, for want of a binary that fits this driver: {', '.join(self._rebuilt)}")
        return tuple(notes)

    def play(self, inputs: Mapping[str, ArrayLike] | None = None) -> Played:
        self.feed(inputs or {})
        with deadline("running", len(self.bound)):
            started = time.perf_counter()
            events = [self.enqueue(bound, bound.group) for bound in self.bound]
            submitted = time.perf_counter()
            self.queue.finish()
            ended = time.perf_counter()
        return Played(
            outputs=list(map(self._output, self.recording.outputs)),
            submit_us=(submitted - started) * 1e6,
            total_us=(ended - started) * 1e6,
            launches=self.recording.header.kernels,
            groups=tuple(bound.group for bound in self.bound),
            kernel_us=tuple(opencl.device_us(event) for event, _ in events),
            bridge_us=sum(opencl.device_us(copy) for _, copies in events for copy in copies),
            notes=self._notes(),
        )


def seeded_player(recording: Recording, setup: Setup, inputs: Mapping[str, ArrayLike]) -> Player:
    """Zeros would hide a wrong result, so floating inputs that were not given are seeded N(0,1)."""
    player, rng = Player(recording, setup), np.random.default_rng(0)
    for port in recording.inputs:
        dtype, shape = player.layout(port)
        if dtype.kind == "f" and port.buffer_id not in recording.data:
            player.memory.write(port.buffer_id, rng.standard_normal(shape).astype(dtype).ravel().view(np.uint8))
    player.feed(inputs)
    return player
