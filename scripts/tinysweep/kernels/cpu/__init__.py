"""The CPU's families: freestanding C over the compiler's portable vectors."""

from tinysweep.kernels.cpu import conv, matmul, strassen

FAMILIES = (matmul.FAMILY, conv.FAMILY, strassen.FAMILY)
