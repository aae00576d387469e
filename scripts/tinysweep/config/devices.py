"""The `device_defs:` and `timing:` sections."""

import re
from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, field_validator, model_validator

from tinysweep.config.cluster import SlurmDef
from tinysweep.config.section import Amount, Count, Index, Section, lower, nearest

TARGETS = ["CPU", "CUDA", "CL", "METAL", "AMD", "NV", "QCOM", "HIP", "WEBGPU", "DSP", "PYTHON"]
ARCHS = {"AMD": (r"gfx[0-9a-f]+", "gfx1100"), "CUDA": (r"sm_\d+", "sm_90")}


def _device_of(target: str) -> str:
    return target.rpartition("+")[2].partition(":")[0].upper()


class DeviceDef(Section):
    target: str  # a tinygrad DEV string
    threads: Count | None = None  # the CPU's; None is `all`
    cc: str | None = None
    platform: str | None = None  # OpenCL: a part of the platform's name
    image: bool = False  # OpenCL: convolutions and matrix products read and write RGBA images
    half: bool = False  # those images hold float16
    no_locals: bool = False  # OpenCL: generated kernels leave their local size open, and it is swept
    index: Index = 0  # which card, where there are several
    simulate: bool = False  # DSP: run under qemu, and count instructions
    compile_only: bool = False  # build every candidate, and run none
    arch: str | None = None  # what a `compile_only` GPU is built for; None is gfx1100 or sm_90
    auto: bool = True  # whether `devices: auto` may pick it
    slurm: SlurmDef | None = None

    @field_validator("threads", mode="before")
    @classmethod
    def _all_threads(cls, value: object) -> object:
        return None if lower(value) == "all" else value

    @field_validator("arch")
    @classmethod
    def _plain_arch(cls, arch: str | None) -> str | None:
        """Kernels are always built for the `a` target where there is one, and it has all that `f` has."""
        return arch and re.sub(r"^(sm_\d+)[af]$", r"\1", arch)

    @field_validator("target")
    @classmethod
    def _known_target(cls, target: str) -> str:
        if _device_of(target) not in TARGETS:
            raise ValueError(f"tinygrad runs no such target: {nearest(target, [name.lower() for name in TARGETS])}")
        return target.upper() if target.upper() in TARGETS else target

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        for name in ("image", "half", "no_locals"):
            if getattr(self, name) and self.target != "CL":
                raise ValueError(f"`{name}` needs `target: CL`")
        if self.half and not self.image:
            raise ValueError("`half` is the precision of images, so it needs `image: true`")
        if self.simulate and (self.target != "DSP" or self.compile_only):
            raise ValueError("`simulate` needs `target: DSP`, and no `compile_only`")
        if self.compile_only and self.target not in (*ARCHS, "DSP"):
            raise ValueError("`compile_only` needs the `target` AMD, CUDA or DSP; name an architecture in `arch`")
        if self.arch is not None:
            if not self.compile_only or self.target not in ARCHS:
                raise ValueError("`arch` is for a `compile_only` AMD or CUDA device: a real one says what it is")
            pattern, example = ARCHS[self.target]
            if not re.fullmatch(pattern, self.arch):
                raise ValueError(f"`arch` is {self.arch!r}, and should look like {example}")
        return self

    @property
    def unit(self) -> Literal["time", "instructions", "none"]:
        """What its candidates are measured in."""
        return "none" if self.compile_only else "instructions" if self.simulate else "time"

    @property
    def family(self) -> str:
        """tinygrad's name for the device, without a renderer or an architecture."""
        return _device_of(self.target)


class TimingSettings(Section):
    timeout_s: Amount = 120  # one candidate's compile, or one launch
    cache: Annotated[Literal["warm", "cold"], BeforeValidator(lower)] = "warm"
    final_seconds: Amount = 1  # for the interleaved rounds of one kernel, once each contender has its fewest samples
    memory_gb: Amount | None = None  # for the whole run; None is 80% of the machine's
