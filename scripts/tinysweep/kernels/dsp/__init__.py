"""The Hexagon DSP's families. V65's vectors have no floats, so there are only those on bytes.

They pack their weights first. The hardware's runtime has one entry point for a library, so they build only for qemu.
"""

from tinysweep.kernels.dsp import depthwise, matmul

FAMILIES = ()
FUSED = {"byte_product": (depthwise.FAMILY, matmul.FAMILY)}
