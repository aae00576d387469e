"""What each stage stores: versioned JSON with raw samples and provenance. Reading one evaluates nothing."""

import json
from contextlib import suppress
from pathlib import Path
from typing import Any, ClassVar, Literal, Self

from pydantic import ValidationError

from tinysweep.core.dtypes import FLOATS
from tinysweep.core.errors import Damaged, UserError
from tinysweep.core.files import read_stored, write_atomically, write_zipped
from tinysweep.core.fused import FusedProblem
from tinysweep.core.problem import Problem
from tinysweep.core.program import Arithmetic, Frozen, Limits, Program

Status = Literal["ok", "invalid", "compile_error", "wrong", "crashed", "timeout", "too_slow", "duplicate", "compiled"]
Flag = Literal["few_samples", "noisy", "throttled", "impossible_rate"]
Cache = Literal["warm", "cold"]
DEFAULT = "default"  # the strategy, and the config, of tinygrad's own heuristic
PARTS = "parts"  # stands in a region's entries for its kernels' own winners, one after another
NEAREST = "nearest equivalent"  # starts the detail of a peer that could not take the operands' types
ABSENT = "not installed"  # starts the detail of a peer that this machine lacks


class Record(Frozen):
    """A stored file. `spec` joins hashes of all that it depends on: its job's key, the machine and the inputs."""

    FORMAT: ClassVar[str]
    VERSION: ClassVar[int] = 1

    spec: str = ""

    @property
    def key(self) -> str:
        return self.spec.partition("_")[0]

    @property
    def machine(self) -> str:
        return f"{self.spec}_".split("_")[1]

    @classmethod
    def _opening(cls) -> str:
        return json.dumps({"format": cls.FORMAT, "version": cls.VERSION}, separators=(",", ":"))[:-1] + ","

    def dumps(self) -> bytes:
        return f"{self._opening()}{self.model_dump_json()[1:]}\n".encode()

    def save(self, path: Path) -> Self:
        write_atomically(path, self.dumps())
        return self

    def save_zipped(self, path: Path) -> None:
        write_zipped(path, self.dumps())

    @classmethod
    def migrate(cls, fields: dict[str, Any], version: int) -> None:
        """Makes a version's fields those of the next one. Fields that were only added need no more than a default."""

    @classmethod
    def loads(cls, data: bytes, origin: object) -> Self:
        if data.startswith(cls._opening().encode()):
            with suppress(ValidationError):  # the slower way words the error
                return cls.model_validate_json(data)
        try:
            fields = json.loads(data)
        except ValueError as error:
            raise Damaged(f"{origin} is damaged: it is not JSON ({error})") from None
        if not isinstance(fields, dict) or fields.get("format") != cls.FORMAT:
            raise Damaged(f"{origin} is not a {cls.FORMAT} file")
        if fields.get("version") not in range(1, cls.VERSION + 1):
            raise UserError(
                f"{origin} has version {fields.get('version')} of {cls.FORMAT}, and this tinysweep reads "
                f"versions up to {cls.VERSION}: upgrade tinysweep"
            )
        try:
            with suppress(TypeError, KeyError):  # validation names the damage
                for version in range(int(fields["version"]), cls.VERSION):
                    cls.migrate(fields, version)
            return cls.model_validate(fields)
        except ValidationError as error:
            first = error.errors()[0]
            raise Damaged(f"{origin} is damaged at {'.'.join(map(str, first['loc']))}: {first['msg']}") from None

    @classmethod
    def load(cls, path: Path) -> Self:
        return cls.loads(read_stored(path), path)


class Probe(Record):
    """One device: what it is, what built its kernels, and the ceilings that were measured on it."""

    FORMAT = "tinysweep.probe"

    device: str
    target: str
    hardware: str
    driver: str
    compiler: str
    versions: dict[str, str]  # Python and the packages that bear on kernels. A peer's row gives its own
    environment: dict[str, str]  # tinygrad's variables, as the workers got them
    date: str  # ISO 8601, UTC
    limits: Limits
    definition: dict[str, Any] = {}  # from `device_defs`
    unit: Literal["time", "instructions", "none"] = "time"
    peak_gflops: dict[str, float] = {}  # "float32", and "float16" where there are tensor cores
    bandwidth_gbps: float | None = None  # of main memory
    cache_gbps: float | None = None  # of the nearest cache, summed over the device: no warm kernel is faster
    empty_launch_us: float | None = None
    resolution: float = 0.02  # speed-ups within this fraction of 1 are ties

    def peak_name(self, dtype: str) -> str:
        """The key in `peak_gflops` that bounds it. Tensor cores take all 16-bit types at one rate."""
        if self.limits.language == "cuda" and dtype in FLOATS and FLOATS[dtype].tensor_cores:
            return "float16"
        return "float32" if "float" in dtype and dtype not in self.peak_gflops else dtype


class Kernel(Frozen):
    """One place in a workload's schedule."""

    index: int
    name: str
    key: str  # of its mathematics; the same on every device
    same_as: int  # the first selected kernel with this key, and the only one of them that is swept
    shape: tuple[int, ...]  # output axes, then reduce axes, as Opts see them
    axis_types: tuple[str, ...]
    operations: tuple[str, ...] = ()  # what it does to its data
    dtype: str  # of its operands, which picks the peak that it is held against
    flops: int
    bytes: int  # each element read or written, once
    problem: Problem | None = None
    unmatched: str = ""  # why there is no problem
    fused: FusedProblem | None = None  # what only the library computes: where there is none, or as well
    joins: tuple[int, ...] = ()  # if it only concatenates its inputs: their slots, in order
    symbolic: bool = False  # it was swept at one value of its several variables, so its winner cannot be deployed
    source: str = ""  # the model's own node, or file:line, that it came from

    @property
    def title(self) -> str:
        return f"{type(self).__name__.lower()} {self.index}"


class Schedule(Record):
    FORMAT = "tinysweep.schedule"
    VERSION = 2

    device: str
    workload: str
    kind: str
    definition: dict[str, Any] = {}  # from `workload_defs`
    total_kernels: int
    kernels: tuple[Kernel, ...]  # the selected ones
    series: str | None = None  # for one size of a workload that was given `sizes`: that workload's name
    size: int | None = None
    tokens: int | None = None  # that a step of a language model takes
    quoted_gflops: dict[str, float] = {}  # other people's figures from other hardware, by label

    @property
    def is_its_kernel(self) -> bool:
        """Whether timing one kernel is timing the whole. An ONNX or a PyTorch model has peers of its own."""
        return len(self.kernels) == 1 and self.kind not in ("onnx", "torch")


class Region(Kernel):
    """Kernels that one candidate may replace together. Its `index` counts on from the schedule's last kernel."""

    kernels: tuple[int, ...]
    slots: tuple[tuple[int, ...], ...]  # for each kernel's buffers: one of the region's, or an internal from -1 down


class Regions(Record):
    """Those that are worth a try. They overlap, and the plan chooses among them."""

    FORMAT = "tinysweep.regions"

    regions: tuple[Region, ...] = ()


class Measurement(Frozen):
    """One candidate, peer or whole model. Only `ok` has a time, and only its instruction count is shown."""

    kernel: int | None = None
    config: str
    status: Status
    detail: str = ""
    time_us: float | None = None
    ci_low_us: float | None = None
    ci_high_us: float | None = None
    samples_us: tuple[float, ...] = ()
    launches_per_sample: int | None = None
    cache: Cache = "warm"
    estimate_us: float | None = None  # of a candidate that was stopped early: guides searches, and is no result
    instructions: int | None = None
    image_launches: int | None = None  # how many of its launches take OpenCL images
    bridge_us: float | None = None  # copies between those images and their buffers, which `time_us` leaves out
    error: float | None = None  # max|err| / max|ref|, on the worst data set
    bound: float | None = None  # the largest tolerance on that data set, on the same scale
    checks: tuple[str, ...] = ()  # the data sets that it passed
    arithmetic: Arithmetic = "plain"
    flags: tuple[Flag, ...] = ()
    params: dict[str, int | float | str] = {}  # its place in a grid of parameters
    code: str = ""  # a hash of its binary and launches
    elapsed_s: float | None = None
    launches: int | None = None  # of a whole model
    setup_us: float | None = None  # what runs once, on the constants
    setup_bytes: int | None = None  # and what that keeps
    energy_uj: float | None = None  # the whole card's, for one run
    idle_w: float | None = None  # what the card draws with nothing to do, which `energy_uj` includes


def baseline(default: Measurement | None, stock: Measurement | None) -> Measurement | None:
    """What a gain is counted from. Threads that only slow tinygrad's kernels down must not flatter it."""
    return stock if default and stock and (default.time_us or 0) > (stock.time_us or float("inf")) else default


class Entry(Frozen):
    """A strategy's finalist, whole: nothing else is needed to build it again."""

    strategy: str
    measurement: Measurement
    program: Program


class Sweep(Record):
    """Everything that one strategy tried on one workload."""

    FORMAT = "tinysweep.sweep"
    VERSION = 2

    device: str
    workload: str
    strategy: str
    kind: str
    measurements: tuple[Measurement, ...]
    finalists: tuple[Entry, ...] = ()
    cut_short: tuple[int, ...] = ()  # kernels whose search was ended by its budget
    notes: tuple[str, ...] = ()  # for the user: why a kernel got no candidates, which rules matched
    budget: float | None = None  # the config's, for all strategies
    seconds: float = 0  # what this one took of it


class Peers(Record):
    """Each way that the vendors' libraries offer, checked and timed briefly. A row's `code` stands for its way."""

    FORMAT = "tinysweep.peers"

    device: str
    workload: str
    kernels: dict[int, tuple[Measurement, ...]]
    whole: tuple[Measurement, ...] = ()


class KernelTiming(Frozen):
    """One kernel's or region's finalists and peers, verified again and timed interleaved. Numbers index `entries`."""

    kernel: int
    entries: tuple[Entry, ...]  # the default comes first, unless it could not be built or run
    winner: int | None  # plain arithmetic; None where nothing is `ok`
    relaxed_winner: int | None  # any arithmetic
    unfrozen_winner: int | None = None  # plain, and with no set-up, for weights that may change
    ties: tuple[int, ...] = ()  # entries that cannot be told from the winner
    peers: tuple[Measurement, ...] = ()  # each way that was tried; `config` names it
    peer: Measurement | None = None  # the best of them, from the interleaved rounds
    cold: Measurement | None = None  # a memory-bound winner again, with a cold cache
    stock: Measurement | None = None  # CPUs only: the default on one thread, where threads may not pay

    def gain_us(self, place: int | None) -> float:
        """Of a region's entry, over its parts."""
        times = [self.entries[each].measurement.time_us for each in (0, place) if each is not None]
        return times[0] - times[1] if place and times[0] and times[1] else 0


class Rounds(Record):
    """The final rounds of each distinct kernel and region."""

    FORMAT = "tinysweep.rounds"

    strategies: tuple[str, ...]
    kernels: tuple[KernelTiming, ...]


class Timing(Record):
    """The published figures of one workload. From `tuned` on, they run all its selected kernels in order, as one."""

    FORMAT = "tinysweep.timing"
    VERSION = 2

    device: str
    workload: str
    kernels: tuple[KernelTiming, ...]  # one for each distinct kernel, then for each distinct region that was timed
    regions: tuple[Region, ...] = ()  # all that were tried
    fused: tuple[int, ...] = ()  # those of them that the plan has; every other kernel is a region of its own
    joined: tuple[int, ...] = ()  # but for these concatenations, whose parts the plan writes in place
    tuned: Measurement | None = None
    unfused: Measurement | None = None  # each kernel's own winner, where regions won
    relaxed: Measurement | None = None
    unfrozen: Measurement | None = None  # the winners that have no set-up, where others won
    call: Measurement | None = None  # the tuned plan through `tinysweep.load`, by the wall clock
    default: Measurement | None = None
    stock: Measurement | None = None  # CPUs only: the default kernels on one thread, as tinygrad runs them
    peer: Measurement | None = None
    peers: tuple[Measurement, ...] = ()  # each that was tried on the whole, and those that are absent
    by_strategy: dict[str, Measurement] = {}  # run whole too: each strategy's best, or else the default kernel
    by_position: dict[int, Measurement] = {}  # a language model's `tuned`, with that many tokens in its cache

    @classmethod
    def migrate(cls, fields: dict[str, Any], version: int) -> None:
        for kernel in fields["kernels"]:  # no program had a set-up
            kernel["unfrozen_winner"] = kernel["winner"]

    @property
    def baseline(self) -> Measurement | None:
        return baseline(self.default, self.stock)


class AblationStep(Frozen):
    """One technique, added to all those before it."""

    name: str
    measurement: Measurement | None = None
    replayed: Measurement | None = None  # the same kernels with native replay too
    absent: str = ""  # why it has no measurement
    note: str = ""


class Ablation(Record):
    FORMAT = "tinysweep.ablation"

    timing: str  # the `spec` of the record whose winners it ran
    steps: tuple[AblationStep, ...]


class Run(Record):
    """What a results folder holds. Records that it does not list are left over from other configs."""

    FORMAT = "tinysweep.run"

    config: dict[str, Any]
    sweeps: dict[str, dict[str, tuple[str, ...]]]  # device, workload, strategies; `default` comes first
    skipped: dict[str, str] = {}  # device, why
