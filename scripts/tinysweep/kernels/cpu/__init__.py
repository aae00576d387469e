"""The CPU's families: freestanding C over the compiler's portable vectors. Specialists come before generalists."""

from tinysweep.kernels.cpu import chain, conv, depthwise, matmul, matvec, strassen

FAMILIES = (matvec.FAMILY, matmul.FAMILY, depthwise.FAMILY, conv.FAMILY, strassen.FAMILY)
FUSED = (chain.FAMILY,)
