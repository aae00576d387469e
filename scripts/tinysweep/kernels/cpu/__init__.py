"""The CPU's families: freestanding C over the compiler's portable vectors. Specialists come before generalists."""

from tinysweep.kernels.cpu import (
    attention,
    byte_depthwise,
    byte_map,
    byte_matmul,
    chain,
    conv,
    depthwise,
    indexed,
    matmul,
    matvec,
    rows,
    scatter,
    strassen,
)

FAMILIES = (matvec.FAMILY, matmul.FAMILY, depthwise.FAMILY, conv.FAMILY, strassen.FAMILY)
FUSED = {
    "chain": (chain.FAMILY,),
    "rows": (rows.FAMILY,),
    "attention": (attention.FAMILY,),
    "byte_product": (byte_depthwise.FAMILY, byte_matmul.FAMILY),
    "byte_map": (byte_map.FAMILY,),
    "indexed": (indexed.FAMILY,),
    "scatter": (scatter.FAMILY,),
}
