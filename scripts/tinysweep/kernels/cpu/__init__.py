"""The CPU's families: freestanding C over the compiler's portable vectors. Specialists come before generalists."""

from tinysweep.kernels.cpu import (
    attention,
    byte_depthwise,
    byte_map,
    byte_matmul,
    chain,
    conv,
    decode,
    depthwise,
    indexed,
    linear,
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
    "attention": (decode.FAMILY, attention.FAMILY),
    "linear": (linear.FAMILY,),
    "byte_product": (byte_depthwise.FAMILY, byte_matmul.FAMILY),
    "byte_map": (byte_map.FAMILY,),
    "indexed": (indexed.FAMILY,),
    "scatter": (scatter.FAMILY,),
}
