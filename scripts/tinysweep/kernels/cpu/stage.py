"""The layout that stage.h gives a convolution's image."""

from dataclasses import dataclass

from tinysweep.core.problem import Conv
from tinysweep.core.program import Limits
from tinysweep.kernels.cpu.source import lanes
from tinysweep.kernels.family import Defines
from tinysweep.kernels.rounding import round_up


@dataclass(frozen=True)
class Staging:
    phases: int
    pitch: int

    @classmethod
    def of(cls, conv: Conv, limits: Limits) -> "Staging":
        reach = (conv.window[1] - 1) * conv.dilation[1]
        return cls(min(conv.stride[1], reach + 1), round_up(conv.out_size[1] + reach // conv.stride[1], lanes(limits)))

    @property
    def row(self) -> int:
        return self.phases * self.pitch

    @property
    def defines(self) -> Defines:
        return {"PHASES": self.phases, "PITCH": self.pitch}
