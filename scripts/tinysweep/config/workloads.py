"""The `workload_defs:` section."""

import re
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from tinysweep.config.model_files import external_data, is_capture
from tinysweep.config.section import Amount, Count, Definition, File, Index, Many, Only, lower
from tinysweep.core.dtypes import FLOATS, FloatName
from tinysweep.core.plan import PROMPT

DTYPE_NAMES = {alias: name for name, dtype in FLOATS.items() for alias in dtype.aliases}
ITEM_BYTES = {name: dtype.bytes for name, dtype in FLOATS.items()}
CHUNK_TOKENS, PROMPT_TOKENS, CACHED_TOKENS = 64, 512, 256
RANGE = r"^ *([0-9]+) *\.\. *([0-9]+) *$"


def _pair(value: object) -> object:
    return value if isinstance(value, list | tuple) else (value, value)


Dtype = Annotated[FloatName, BeforeValidator(lambda name: DTYPE_NAMES.get(n := str(lower(name)), n))]
Counts = Annotated[tuple[Count, Count], BeforeValidator(_pair)]
Shape = Annotated[Many[Count], Field(min_length=4, max_length=4)]


class Workload(Definition):
    RECORDED: ClassVar[bool] = False  # as OpenCL launches, of which only the local sizes can change

    kernels: Many[Index] | None = None
    only: Only = Field(default_factory=Only)
    rtol: Amount | None = None  # candidates must also match the reference this closely on U(0,1) inputs
    quoted_gflops: dict[str, Amount] = Field(default_factory=dict)

    @property
    def bytes(self) -> int:
        """Of its inputs and outputs, where the definition tells."""
        return 0

    @property
    def tunable(self) -> bool:
        """Whether it has ASTs, which most strategies need."""
        return True

    @property
    def packages(self) -> tuple[str, ...]:
        """The optional ones that build it."""
        return ()

    @property
    def missing_extra(self) -> str | None:
        """The extra that would bring those of them that are not installed."""
        missing = {name for name in self.packages if find_spec(name) is None}
        return "models" if missing and {"timm", "transformers"} & {*self.packages} else "torch" if missing else None

    @property
    def parts(self) -> dict[str, dict[str, object]]:
        """The workloads that are deployed as one with it: what each adds to its name, and changes in its definition."""
        return {}

    def takes(self, strategy_kind: str) -> bool:
        """Whether a strategy other than `default` can work on it."""
        return self.tunable or (self.RECORDED and strategy_kind == "local_sizes")


class MatmulDef(Workload):
    kind: Literal["matmul"]
    m: Count | None = None
    n: Count | None = None
    k: Count | None = None
    sizes: Many[Count] | None = None  # one workload for each, which fills whichever of m, n and k are left out
    batch: Count = 1
    dtype: Dtype = "float32"
    b_dtype: Dtype | None = None
    transpose_a: bool = False  # the operand is stored transposed
    transpose_b: bool = False
    size: Count | None = None  # this one's place among `sizes`

    @model_validator(mode="after")
    def _sized(self) -> Self:
        missing = [name for name in "mnk" if getattr(self, name) is None]
        if missing and not self.sizes and not self.size:
            raise ValueError(f"a matmul needs {', '.join(missing)}")
        if self.sizes and not missing:
            raise ValueError("`sizes` fills whichever of m, n and k are left out, and all three are given")
        return self

    @property
    def mnk(self) -> tuple[int, int, int]:
        size = self.size or max(self.sizes or (0,))
        return self.m or size, self.n or size, self.k or size

    @property
    def bytes(self) -> int:
        m, n, k = self.mnk
        return self.batch * ((m * k + m * n) * ITEM_BYTES[self.dtype] + k * n * ITEM_BYTES[self.b_dtype or self.dtype])


class ConvDef(Workload):
    kind: Literal["conv2d"]
    input: Shape  # NCHW
    weight: Shape  # OIHW
    stride: Counts = (1, 1)
    padding: Annotated[tuple[Index, Index], BeforeValidator(_pair)] = (0, 0)
    dilation: Counts = (1, 1)
    groups: Count = 1
    output_layout: Annotated[Literal["nchw", "nhwc"], BeforeValidator(lower)] = "nchw"
    dtype: Dtype = "float32"

    @property
    def out_size(self) -> tuple[int, ...]:
        axes = zip(self.input[2:], self.weight[2:], self.stride, self.padding, self.dilation, strict=True)
        return tuple((size + 2 * pad - gap * (taps - 1) - 1) // step + 1 for size, taps, step, pad, gap in axes)

    @model_validator(mode="after")
    def _possible(self) -> Self:
        if self.input[1] != self.weight[1] * self.groups:
            raise ValueError(
                f"input has {self.input[1]} channels, but weight takes {self.weight[1]} in each of {self.groups} groups"
            )
        if self.weight[0] % self.groups:
            raise ValueError(f"groups ({self.groups}) does not divide weight's {self.weight[0]} output channels")
        if min(self.out_size) < 1:
            raise ValueError(f"weight's window {list(self.weight[2:])} is larger than the input {list(self.input[2:])}")
        return self

    @property
    def bytes(self) -> int:
        shapes = (self.input, self.weight, (self.input[0], self.weight[0], *self.out_size))
        return sum(n * c * h * w for n, c, h, w in shapes) * ITEM_BYTES[self.dtype]


class AttentionDef(Workload):
    kind: Literal["attention"]
    batch: Count = 1
    heads: Count
    kv_heads: Count | None = None  # fewer than `heads`, for grouped queries
    length: Count
    head_size: Count
    causal: bool = False
    dtype: Dtype = "float32"

    @model_validator(mode="after")
    def _grouped(self) -> Self:
        if self.heads % (self.kv_heads or 1):
            raise ValueError(f"kv_heads ({self.kv_heads}) does not divide heads ({self.heads})")
        return self

    @property
    def shapes(self) -> dict[str, tuple[int, ...]]:
        counts = {"query": self.heads, **dict.fromkeys(("key", "value"), self.kv_heads or self.heads)}
        return {name: (self.batch, heads, self.length, self.head_size) for name, heads in counts.items()}

    @property
    def bytes(self) -> int:
        """With the scores, which tinygrad stores."""
        per_token = 2 * (self.heads + (self.kv_heads or self.heads)) * self.head_size + self.heads * self.length
        return self.batch * self.length * per_token * ITEM_BYTES[self.dtype]


class FastvitDef(Workload):
    kind: Literal["fastvit"]
    part: Literal["stage", "block"]


class MobilenetDef(Workload):
    kind: Literal["mobilenet"]


class PythonDef(Workload):
    kind: Literal["python"]
    path: File
    function: str = "build"
    reference: str | None = None  # a function that returns the expected outputs as NumPy arrays
    files: Many[File] = ()  # whatever else it reads, so that an edit to them reruns it


def _sizes(value: object) -> object:
    return re.split("[x,]", value.strip("[]() ")) if isinstance(value, str) else value


class OnnxDef(Workload):
    kind: Literal["onnx"]
    path: File
    # An input's whole shape, or one symbolic dimension's size, by name.
    shapes: dict[str, Annotated[Many[Index], BeforeValidator(_sizes)]] = Field(default_factory=dict)
    inputs: File | None = None  # an .npz of real inputs, by name
    ranged: tuple[str, Count, Count] | None = None  # the dimension that `shapes` gives as 1..512, and those ends
    lengths: Many[Count] | None = None  # of that range: where a plan of its own ends. By default at 16, 32, 64, ...
    stretch: tuple[Count, Count] | None = None  # this one's share of the range

    @model_validator(mode="before")
    @classmethod
    def _range_apart(cls, fields: Any) -> Any:
        if not (isinstance(fields, dict) and isinstance(shapes := fields.get("shapes"), dict)):
            return fields
        if not (ranges := {name: str(text) for name, text in shapes.items() if ".." in str(text)}):
            return fields
        (name, text), *others = ranges.items()
        if others or not (ends := re.fullmatch(RANGE, text)):
            raise ValueError("one dimension may have a range, by its own name, as in sequence=1..512")
        rest = {key: sizes for key, sizes in shapes.items() if key != name}
        return fields | {"shapes": rest, "ranged": (str(name), *map(int, ends.groups()))}

    @model_validator(mode="after")
    def _stretches_have_room(self) -> Self:
        """Padding is proved at a length below each stretch's greatest."""
        if self.lengths and not self.ranged:
            raise ValueError("`lengths` needs a range in `shapes`, such as sequence: 1..512")
        if any(least >= most for least, most in self.stretches):
            raise ValueError("a range's ends should rise, and its `lengths` should lie inside it, at least 2 apart")
        return self

    @property
    def stretches(self) -> list[tuple[int, int]]:
        """The longest first."""
        if not self.ranged:
            return []
        _, least, most = self.ranged
        doubling = (size for power in range(4, most.bit_length()) if least < (size := 2**power) < 0.8 * most)
        ends = sorted({*(doubling if self.lengths is None else self.lengths)} - {most})
        return list(zip([least, *(end + 1 for end in ends)], [*ends, most], strict=True))[::-1]

    @property
    def parts(self) -> dict[str, dict[str, object]]:
        return {} if self.stretch else {f".{each[1]}": {"stretch": each} for each in self.stretches[1:]}

    @property
    def user_files(self) -> tuple[Path, ...]:
        return (*super().user_files, *external_data(self.path))


class TorchDef(Workload):
    kind: Literal["torch"]
    path: File | None = None  # a .pt2 from `torch.export.save`, or a .py
    function: str = "build"  # of a .py: it returns a module and its example inputs
    files: Many[File] = ()  # whatever else a .py reads, so that an edit to them reruns it
    model: Literal["minilm", "bert_base", "vit_b16", "fastvit_t8", "resnet50"] | None = None  # or a built-in
    dtype: Dtype = "float32"  # of a built-in
    batch: Count = 1  # of a built-in

    @model_validator(mode="after")
    def _one_model(self) -> Self:
        if (self.path is None) == (self.model is None):
            raise ValueError("a torch workload needs either a `path` or a built-in `model`")
        if self.path and self.path.suffix.lower() not in (".pt2", ".py"):
            raise ValueError(f"{self.path.name} should be a .py file, or a .pt2 file from `torch.export.save`")
        if self.path and (self.dtype, self.batch) != ("float32", 1):
            raise ValueError("`dtype` or `batch` is for a built-in `model`: a file's model keeps its own")
        return self

    @property
    def is_exported(self) -> bool:
        return self.path is not None and self.path.suffix.lower() == ".pt2"

    @property
    def packages(self) -> tuple[str, ...]:
        if self.model is None:
            return "torch", "onnxscript"
        return "torch", "transformers" if self.model in ("minilm", "bert_base") else "timm"


class GgufDef(Workload):
    kind: Literal["gguf"]
    path: File | None = None
    context: Annotated[int, Field(ge=16)] = 1024  # positions in the cache; never more than the model was trained for
    model: Literal["llama_135m", "llama_1b"] | None = None  # or a built-in
    type: Literal["F16", "BF16", "Q8_0", "Q4_0"] = "F16"  # of a built-in's weights
    is_prompt: bool = False  # each such workload gets a twin that has this, named NAME.prompt

    @model_validator(mode="after")
    def _one_model(self) -> Self:
        if (self.path is None) == (self.model is None):
            raise ValueError("a gguf workload needs either a `path` or a built-in `model`")
        if self.path and self.type != "F16":
            raise ValueError("`type` is for a built-in `model`: a file's weights keep their own")
        return self

    @property
    def parts(self) -> dict[str, dict[str, object]]:
        return {} if self.is_prompt else {PROMPT: {"is_prompt": True}}

    def step(self, context: int) -> tuple[int, int]:
        """How many tokens it takes, and the position that is timed. A prompt's is its middle chunk's."""
        chunk = min(CHUNK_TOKENS, context // 4)
        return (
            (chunk, (min(PROMPT_TOKENS, context) - chunk) // 2)
            if self.is_prompt
            else (1, min(CACHED_TOKENS, context // 2))
        )


class JitDef(Workload):
    kind: Literal["jit"]
    path: File  # from `tinysweep.capture`, or a pickled TinyJit

    @property
    def tunable(self) -> bool:
        return is_capture(self.path)


class ThneedDef(Workload):
    RECORDED: ClassVar[bool] = True

    kind: Literal["thneed"]
    path: File
    inputs: File | None = None  # an .npz of real inputs, by name
    float32: bool = False  # for images whose precision the file leaves open

    @property
    def tunable(self) -> bool:
        return False


WorkloadDef = Annotated[
    MatmulDef
    | ConvDef
    | AttentionDef
    | FastvitDef
    | MobilenetDef
    | PythonDef
    | OnnxDef
    | TorchDef
    | GgufDef
    | JitDef
    | ThneedDef,
    Field(discriminator="kind"),
]
