"""The kernel families for NVIDIA GPUs. docs/kernels-cuda.md says what each one covers."""

from tinysweep.kernels.cuda import (
    attention,
    direct,
    linear,
    matvec,
    mma,
    planes,
    rows,
    siblings,
    split,
    strips,
    tiled,
    wgmma,
)
from tinysweep.kernels.cuda.overlap import spread

# The specialists come first: where one applies it usually wins, and `tiled` takes everything.
FAMILIES = spread(matvec.FAMILY, direct.FAMILY, wgmma.FAMILY, mma.FAMILY, tiled.FAMILY, split.FAMILY)
FUSED = {
    "chain": spread(planes.FAMILY, strips.FAMILY),
    "siblings": spread(*siblings.FAMILIES),
    "linear": spread(linear.FAMILY),
    "rows": spread(rows.FAMILY),
    "attention": spread(*attention.FAMILIES),
}
