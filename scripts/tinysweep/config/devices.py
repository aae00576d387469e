"""The `device_defs:` and `timing:` sections."""

from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, field_validator, model_validator

from tinysweep.config.cluster import SlurmDef
from tinysweep.config.section import Amount, Count, Index, Section, lower, nearest

TARGETS = ["CPU", "CUDA", "CL", "METAL", "AMD", "NV", "QCOM", "HIP", "WEBGPU", "DSP", "PYTHON"]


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
    auto: bool = True  # whether `devices: auto` may pick it
    slurm: SlurmDef | None = None

    @field_validator("threads", mode="before")
    @classmethod
    def _all_threads(cls, value: object) -> object:
        return None if lower(value) == "all" else value

    @field_validator("target")
    @classmethod
    def _known_target(cls, target: str) -> str:
        if _device_of(target) not in TARGETS:
            raise ValueError(f"tinygrad runs no such target: {nearest(target, [name.lower() for name in TARGETS])}")
        return target.upper() if target.upper() in TARGETS else target

    @model_validator(mode="after")
    def _opencl_settings(self) -> Self:
        for name in ("image", "half", "no_locals"):
            if getattr(self, name) and self.target != "CL":
                raise ValueError(f"`{name}` needs `target: CL`")
        if self.half and not self.image:
            raise ValueError("`half` is the precision of images, so it needs `image: true`")
        return self

    @property
    def family(self) -> str:
        """tinygrad's name for the device, without a renderer or an architecture."""
        return _device_of(self.target)


class TimingSettings(Section):
    timeout_s: Amount = 120  # one candidate's compile, or one launch
    cache: Annotated[Literal["warm", "cold"], BeforeValidator(lower)] = "warm"
    final_seconds: Amount = 2  # for the interleaved rounds of one kernel, once each contender has its fewest samples
    memory_gb: Amount | None = None  # for one worker process; None is half of the machine's
