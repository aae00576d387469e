"""The Hexagon DSP's families. V65's vectors have no floats, so there are only those on bytes."""

from tinysweep.kernels.dsp import depthwise, matmul

FAMILIES = ()
FUSED = {"byte_product": (depthwise.FAMILY, matmul.FAMILY)}
