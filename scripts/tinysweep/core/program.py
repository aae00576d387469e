"""The one form that every candidate takes before it is verified and timed: source text and its launches.

A stored thneed kernel's key hashes a Program's dump, so the fields that only such a launch uses have to stay here.
"""

from typing import Literal

from pydantic import BaseModel, ConfigDict

from tinysweep.core.dtypes import FloatName

Size = tuple[int, int, int]
Arithmetic = Literal["plain", "strassen", "split", "int8_activations"]
Language = Literal["c", "cuda", "opencl", "hexagon", "amdgpu", "other"]
SWIZZLES = (0, 32, 64, 128)  # in the order that the CUDA driver numbers them


class Frozen(BaseModel):
    """Immutable plain data. Infinities survive the trip through JSON."""

    model_config = ConfigDict(frozen=True, ser_json_inf_nan="strings", defer_build=True)


class TensorMap(Frozen):
    """A descriptor for Hopper's bulk tensor copies, passed by value as a 128-byte `__grid_constant__` argument."""

    buffer: int
    dtype: FloatName
    sizes: tuple[int, ...]  # in elements, innermost first
    strides: tuple[int, ...]  # in bytes, for every axis but the innermost
    box: tuple[int, ...]
    swizzle: Literal[0, 32, 64, 128] = 0
    steps: tuple[int, ...] = ()  # a box takes every so many of the elements that it spans; by default all


class Image(Frozen):
    """An OpenCL argument that is an RGBA image. It shows the start of its buffer."""

    arg: int  # its place in the launch's `args`
    height: int
    width: int
    dtype: Literal["float16", "float32"]
    written: bool
    padding: int = 0  # bytes between its rows in the buffer
    kind: str = "image2d_t"  # with one row, it may be image1d_t or image1d_buffer_t

    @property
    def row_bytes(self) -> int:
        return self.width * (8 if self.dtype == "float16" else 16)

    @property
    def bytes(self) -> int:
        return self.height * (self.row_bytes + self.padding) - self.padding


class Value(Frozen):
    """An argument of a recorded OpenCL launch that is no buffer: a scalar, local memory, or else NULL."""

    place: int  # among all the kernel's arguments; `args` fill the other places in order
    scalar: str = ""  # its bytes, in hexadecimal
    local_bytes: int = 0


class Launch(Frozen):
    """One call of one function. A launch ends before the next one starts.

    `args` number the region's buffers first, then the program's scratch buffers.
    On the CPU, `global_size[0]` calls are shared among the threads, in any order, and `call` says what follows the
    buffers: nothing, `int thread`, or `int thread, int threads`.
    """

    entry: str
    args: tuple[int | TensorMap, ...]
    global_size: Size = (1, 1, 1)  # in work-groups; in work-items where `local_size` is None
    local_size: Size | None = (1, 1, 1)
    shared_bytes: int = 0  # CUDA's dynamic shared memory
    call: Literal["once", "thread", "thread_and_count"] = "once"
    images: tuple[Image, ...] = ()
    values: tuple[Value, ...] = ()
    grid: tuple[int, ...] = ()  # a recorded launch's work-items in 1 to 3 dimensions, in place of `global_size`
    overlaps: bool = False  # CUDA: it may start early, since it waits by itself before it touches more than `early`
    early: tuple[int, ...] = ()  # the places in `args` of the weights that it reads before that wait

    @property
    def numbers(self) -> list[int]:
        return [arg if isinstance(arg, int) else arg.buffer for arg in self.args]


def on_threads(entry: str, args: tuple[int, ...], threads: int) -> Launch:
    return Launch(entry=entry, args=args, global_size=(threads, 1, 1), call="thread_and_count")


class Program(Frozen):
    """Computes one region. Scratch holds garbage at every start, but for that which `setup` has prepared."""

    source: str
    launches: tuple[Launch, ...]
    scratch: tuple[int, ...] = ()  # sizes in bytes
    arithmetic: Arithmetic = "plain"
    binary: str = ""  # in base 64: an OpenCL driver's, for a recorded kernel that has no source
    setup: tuple[Launch, ...] = ()  # these run once, and take only constants and the scratch that they prepare
    layout: str = ""  # of what `setup` prepares, where other programs prepare the same from the same constants

    @property
    def prepared(self) -> set[int]:
        """The arguments of `setup`, which later launches only read."""
        return {number for launch in self.setup for number in launch.numbers}


class Limits(Frozen):
    """What a device offers, as far as the choice of candidates depends on it."""

    language: Language
    arch: str = ""  # "x86_64", "aarch64", "sm_90", ...
    units: int = 1  # CPU threads, multiprocessors or compute units
    memory_bytes: int = 0
    cache_bytes: tuple[int, ...] = ()  # data caches, the nearest first
    vector_bytes: int = 0  # CPUs: the widest vector register
    vector_registers: int = 0
    has_byte_tiles: bool = False  # AMX
    local_threads: int = 0  # GPUs: the largest work-group
    local_bytes: int = 0  # GPUs: the most local memory that one work-group can have
