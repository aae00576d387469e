"""The layout that stage.h gives a convolution's image."""

from dataclasses import dataclass

from tinysweep.core.problem import Conv
from tinysweep.core.program import Limits
from tinysweep.kernels.cpu.source import lanes
from tinysweep.kernels.family import Defines, operand_defines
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


def conv_defines(conv: Conv) -> Defines:
    pairs = {
        ("IN_HEIGHT", "IN_WIDTH"): conv.in_size,
        ("OUT_HEIGHT", "OUT_WIDTH"): conv.out_size,
        ("WINDOW_Y", "WINDOW_X"): conv.window,
        ("STRIDE_Y", "STRIDE_X"): conv.stride,
        ("DILATION_Y", "DILATION_X"): conv.dilation,
        ("PAD_Y", "PAD_X"): conv.padding,
        ("IN_CHANNELS", "OUT_CHANNELS"): (conv.in_channels, conv.out_channels),
        ("BATCH", "GROUPS"): (conv.batch, conv.groups),
    }
    return {
        **{name: value for names, values in pairs.items() for name, value in zip(names, values, strict=True)},
        **operand_defines("IMAGE", conv.image, "NGCYX"),
        **operand_defines("WEIGHT", conv.weight, "GOCYX"),
    }
