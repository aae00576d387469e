"""The CPU's families: freestanding C over the compiler's portable vectors. Specialists come before generalists.

One source serves AVX2, AVX-512 and NEON, with sizes and strides compiled in. Most families are bound by their multiply-
adds, and each file says what else. Work is shared out evenly beforehand, so the slowest core sets the time. The
candidates' order was tuned on AVX2, and the prefetches of deep AVX-512 products on a Xeon.
"""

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

FAMILIES = (matvec.FAMILY, depthwise.FAMILY, conv.FAMILY, matmul.FAMILY, strassen.FAMILY)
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
